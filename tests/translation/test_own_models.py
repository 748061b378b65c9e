"""One model class, written for either framework: what counts as a setting, and what as bookkeeping."""

import subprocess
import sys
import textwrap

import pytest

IMPORTS = """
import collections, contextvars, dataclasses, itertools, logging, threading, types, typing
from pydantic import Field, PrivateAttr
"""

FRAMEWORKS = {
    "langchain": """
from langchain_core.language_models import SimpleChatModel
from langchain_semcache import SemanticQdrantCache

class Base(SimpleChatModel):
    _llm_type = "own"
    def _call(self, messages, stop=None, run_manager=None, **kwargs):
        return f"The answer is {self.answer(messages[-1].text)}."

def ask(model, core, question):
    model.cache = SemanticQdrantCache(core)
    return model.invoke(question).response_metadata["semcache"]["layer"]
""",
    "llamaindex": """
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.llms.callbacks import llm_completion_callback
from llamaindex_semcache import CachedLLM

class Base(CustomLLM):
    metadata = property(lambda self: LLMMetadata())
    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=f"The answer is {self.answer(prompt)}.")
    def stream_complete(self, prompt, formatted=False, **kwargs):
        raise NotImplementedError

def ask(model, core, question):
    return CachedLLM(model, core).complete(question).additional_kwargs["semcache"]["layer"]
""",
}

TEMPLATE = """
{outside}
def define():
    {closure}
    class Own(Base):
        {inside}
        def answer(self, q):
            {answer}
    return Own
Own = define()
"""

TRACKER = """
@dataclasses.dataclass
class Tracker:
    seen: int = 0
    def note(self):
        self.seen += 1
"""


def source(answer, inside="pass", closure="pass", outside=""):
    return TEMPLATE.format(answer=answer, inside=inside, closure=closure, outside=textwrap.dedent(outside))


BOOKKEEPERS = {
    "field": source("self.n += 1; return self.n", "n: int = 0"),
    "field, spelt out": source("self.n = self.n + 1; return self.n", "n: int = 0"),
    "set by name": source("object.__setattr__(self, 'n', self.n + 1); return self.n", "n: int = 0"),
    "private": source("self._n += 1; return self._n", "_n: int = PrivateAttr(0)"),
    "log": source("self.log.append(q); return len(self.log)", "log: list = []"),
    "last prompt": source("self.last = q", "last: str = ''"),
    "last prompt, by key": source("k = 'q'; self.d[k] = q", "d: dict = {}"),
    "log in a loop": source("[self.log.append((a, b)) for a, b in zip(q, q)]", "log: list = []"),
    "dict": source("self.d['n'] += 1; return self.d['n'], self.d['w']", "d: dict = {'n': 0, 'w': 'a'}"),
    "log in a dict": source(
        "self.d['log'].append(q); return self.d['w'], self.d.get('v')", "d: dict = {'log': [], 'w': 'a'}"
    ),
    "counter in a printed dict": source("self.d['n'] += 1; return self.d", "d: dict = {'n': 0}"),
    "class counter": source("Own.n += 1; return Own.n", "n: typing.ClassVar[int] = 0"),
    "type(self)": source("type(self).n += 1; return self.n", "n: typing.ClassVar[int] = 0"),
    "class log": source("self.log.append(q)", "log: typing.ClassVar[list] = []"),
    "global counter": source("global n; n += 1; return n", outside="n = 0"),
    "global log": source("log.append(q); return len(log)", outside="log = []"),
    "global dict": source("d['n'] = d.get('n', 0) + 1; return d['n']", outside="d = {}"),
    "by prompt": source("d[q] += 1; return d[q]", outside="d = collections.Counter()"),
    "helper": source("bump(); return n", outside="n = 0\ndef bump():\n    global n\n    n += 1"),
    "lock and logger": source(
        "with lock: log.info(q)", outside="lock, log = threading.Lock(), logging.getLogger()"
    ),
    "closure counter": source("nonlocal n; n += 1; return n", closure="n = 0"),
    "closure cell": source("n[0] += 1; return n[0]", closure="n = [0]"),
    "closure log": source("log.append(q); return len(log)", closure="log = []"),
    "namespace": source(
        "s.n += 1; s.log.append(q); return s.n", closure="s = types.SimpleNamespace(n=0, log=[])"
    ),
    "hook": source("self.hook(q)", "hook: typing.Any = Field(lambda q: log.append(q))", outside="log = []"),
}

IN_THIS_PROCESS = {
    "iterator": source("return next(numbers)", outside="numbers = itertools.count()"),
    "object": source("tracker.note()", outside=TRACKER + "tracker = Tracker()"),
    "held object": source("self.t.note()", "t: typing.Any = Field(default_factory=Tracker)", outside=TRACKER),
}

CONFIG = """
@dataclasses.dataclass
class Config:
    word: str = "a"
    def render(self):
        return self.word
"""

CHAT = """
@dataclasses.dataclass
class Chat:
    said: list = dataclasses.field(default_factory=list)
    def render(self):
        return " ".join(self.said)
"""

MEMORIES = {
    "global": source("log.append(q); return log", outside="log = []"),
    "in a dict": source("self.d['said'].append(q); return self.d", "d: dict = {'said': []}"),
    "in a dict's values": source("d.setdefault('u', []).append(q); return d.values()", outside="d = {}"),
    "in a record": source("c.said.append(q); return c.render()", outside=CHAT + "c = Chat()"),
}

CHANGES = {
    "global": (source("return WORD", outside="WORD = 'a'"), "WORD = 'b'"),
    "inside a global": (source("return d['w']", outside="d = {'w': 'a'}"), "d['w'] = 'b'"),
    "helper": (source("return word()", outside="def word(): return 'a'"), "def word(): return 'b'"),
    "class attribute": (source("return self.w", "w: typing.ClassVar[str] = 'a'"), "Own.w = 'b'"),
    "patched method": (source("return 'a'"), "Own.answer = lambda self, q: 'b'"),
    "closure": (
        source("return d['w']", closure="d = shared", outside="shared = {'w': 'a'}"),
        "shared['w'] = 'b'",
    ),
    "dataclass": (source("return c.render()", outside=CONFIG + "c = Config()"), "c.word = 'b'"),
    "held dataclass": (
        source("return self.c.render()", "c: typing.Any = Field(default_factory=Config)", outside=CONFIG),
        "model.c.word = 'b'",
    ),
    "context variable": (source("return v.get(0)", outside="v = contextvars.ContextVar('v')"), "v.set(1)"),
    "thread-local": (source("return vars(t)", outside="t = threading.local()"), "t.key = 'b'"),
    "beside a counter": (
        source("self.d['n'] += 1; return self.d['limit']", "d: dict = {'n': 0, 'limit': 1}"),
        "model.d['limit'] = 2",
    ),
    "named like a local's key": (
        source("body = {'limit': 0}; body['limit'] += self.limit; return body", "limit: int = 1"),
        "model.limit = 2",
    ),
    "named like a captured local's key": (
        source("d = {'limit': 0}; d['limit'] += self.limit; return (lambda: d)()", "limit: int = 1"),
        "model.limit = 2",
    ),
    "named like a local's attribute": (
        source("s = types.SimpleNamespace(); s.word = q; return self.model_dump()", "word: str = 'a'"),
        "model.word = 'b'",
    ),
    "copied to another object": (
        source(
            "s.limit = self.limit + 1; return s.limit", "limit: int = 1", "s = types.SimpleNamespace(limit=2)"
        ),
        "model.limit = 2",
    ),
}


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return IMPORTS + FRAMEWORKS[request.param]


@pytest.fixture
def exact(make_core):
    return make_core(embedder=None)


def start(script, module="program"):
    exec(script + "\nmodel = Own()", program := {"__name__": module})
    return program


def layers(program, core, *questions):
    return [program["ask"](program["model"], core, question) for question in questions]


def test_a_model_that_keeps_books_hits(framework, exact):
    for name, code in (BOOKKEEPERS | IN_THIS_PROCESS).items():
        seen = layers(start(framework + code), exact, f"Why {name}?", "How?", f"Why {name}?")
        assert (name, seen[0], seen[2]) == (name, "miss", "exact")


def test_a_setting_changed_between_calls_is_noticed(framework, exact):
    for name, (code, change) in CHANGES.items():
        program = start(framework + code)
        before = layers(program, exact, f"Why {name}?", f"Why {name}?")
        exec(change, program)
        assert [name, *before, *layers(program, exact, f"Why {name}?")] == [name, "miss", "exact", "miss"]


def test_a_log_that_is_read_back_is_a_memory(framework, exact):
    for name, code in MEMORIES.items():
        assert [name, *layers(start(framework + code), exact, "Why?", "Why?")] == [name, "miss", "miss"]


@pytest.mark.parametrize("module", ["langchain_demo", "llama_index_demo"])
def test_a_module_named_like_a_framework_is_still_the_users(framework, exact, module):
    programs = [start(framework + source(f"return {word!r}"), module) for word in "aba"]
    assert [layers(program, exact, "Why?")[0] for program in programs] == ["miss", "miss", "exact"]


RESTART = """
import sys
from semcache_core import SemanticCache
with SemanticCache(path=sys.argv[1], embedder=None, fail_open=False) as core:
    for number, script in enumerate(sys.argv[2:]):
        exec(script, program := {"__name__": "program"})
        print(program["ask"](program["Own"](), core, f"Why {number}?"))
"""


def test_a_new_process_hits_unless_it_could_answer_differently(framework, tmp_path):
    def run(word):
        codes = [
            *BOOKKEEPERS.values(),
            *IN_THIS_PROCESS.values(),
            source("return W", outside=f"W = {word!r}"),
        ]
        command = [sys.executable, "-c", RESTART, tmp_path, *(framework + code for code in codes)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    assert set(run("one")) == {"miss"}
    assert run("two") == ["exact"] * len(BOOKKEEPERS) + ["miss"] * (len(IN_THIS_PROCESS) + 1)
