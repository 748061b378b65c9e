"""A stand-in for the paid providers, on loopback: OpenAI, Ollama and Anthropic.

    with Provider() as provider:
        provider.script("Paris.", Answer(tool_calls=[("weather", {"city": "Oslo"})]), Answer(status=500))
        ChatOpenAI(base_url=provider.url, api_key="key")       # Ollama and Anthropic take provider.root
        provider.requests[0].body, provider.requests[0].headers, provider.calls

Once the script runs out, `provider.respond(body)` answers. By default no two of its answers are alike.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.wire import FORMATS, UTILITIES, Answer, default_answer

__all__ = ["Answer", "Provider"]

PATIENCE = 20


class Received(NamedTuple):
    path: str
    body: dict
    headers: dict
    """With names in lower case."""


class Provider:
    def __init__(self):
        self.requests = []
        """Every request but Ollama's questions about a model."""
        self.respond = lambda body: Answer()
        self._script = deque()
        self._arrival = threading.Condition()
        self._released = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    @property
    def calls(self):
        return len(self.requests)

    def script(self, *answers):
        """Queue the next answers, each a text or an Answer."""
        self._script.extend(answers)

    def release(self):
        """Let every answer with `hold_after` go on, from now on."""
        self._released.set()

    def wait_for(self, calls):
        with self._arrival:
            assert self._arrival.wait_for(lambda: self.calls >= calls, PATIENCE), "the request never came"

    def _receive(self, request):
        with self._arrival:
            self.requests.append(request)
            self._arrival.notify_all()
            return self.calls

    def _answer(self, body, number):
        with self._arrival:
            answer = self._script.popleft() if self._script else None
        answer = self.respond(body) if answer is None else answer
        answer = Answer(answer) if isinstance(answer, str) else answer
        return default_answer(replace(answer, number=number), body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        provider, path = self.server.provider, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Received(path, body, {name.lower(): value for name, value in self.headers.items()})
        number = 0 if path == "/api/show" else provider._receive(request)
        with suppress(ConnectionError):  # a client may hang up
            if utility := _serving(path, UTILITIES):
                self._send(200, utility(body))
            elif wire := _serving(path, FORMATS):
                self._reply(wire, body, provider._answer(body, number))
            else:
                self._send(404, {"error": {"message": f"no such path: {path}"}})

    def _reply(self, wire, body, answer):
        streamed = answer.status == 200 and body.get("stream", wire.streams_by_default)
        if answer.hold_after == 0 or (answer.hold_after and not streamed):
            self.server.provider._released.wait(PATIENCE)
        if answer.status != 200:
            error = {"error": {"message": "scripted failure", "type": "server_error"}}
            self._send(answer.status, error, {"x-should-retry": "false"})
        elif streamed:
            self._stream(wire, body, answer)
        else:
            self._send(200, wire.whole(answer, body), answer.headers)

    def _stream(self, wire, body, answer):
        self._begin(200, {"content-type": wire.content_type, **answer.headers})
        for sent, event in enumerate(wire.events(answer, body)):
            if sent == answer.cut_after:
                return
            if sent == answer.hold_after:
                self.server.provider._released.wait(PATIENCE)
            self.wfile.write(wire.frame(event).encode())

    def _send(self, status, value, headers=()):
        data = json.dumps(value).encode()
        self._begin(
            status, {"content-type": "application/json", "content-length": len(data), **dict(headers)}
        )
        self.wfile.write(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


def _serving(path, table):
    return next((value for ending, value in table.items() if path.endswith(ending)), None)
