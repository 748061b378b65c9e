import csv
import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from semcache_core.tools import InputError, Pair, read_pairs, records, write_pairs
from semcache_core.tools.logs import Traffic

PAIRS = [Pair("Où, alors?", "Where?", True), Pair("Up", "Down", False)]
MARCH_4 = datetime(2025, 3, 4, 9, 30, tzinfo=UTC).timestamp()


def calls(*paths, **options):
    with Traffic(paths, **options) as traffic:
        return list(traffic)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", 'a,b,same\n"Où, alors?",Where?,true\nUp,Down,false\n'),
        ("p.CSV", "\ufeffA;B;Same\r\nOù, alors?;Where?;WAHR\r\n;;\r\nUp;Down;FALSCH"),
        ("p.csv", 'My pairs, v2\n\n,a, b, same\n,"Où, alors?", Where?, Yes\n,a, b, same\n,Up,Down,no\n'),
        ("p.txt", "id\tquestion1\tquestion2\tis_duplicate\r7\tOù, alors?\tWhere?\t1\r8\tUp\tDown\t0\r"),
        ("p.log", '{"A":"Où, alors?","b":"Where?","same":1}\n\n{"a":"Up","b":"Down","same":"no"}'),
        ("p.json", json.dumps([pair._asdict() for pair in PAIRS], indent=2)),
    ],
)
def test_pairs_read_alike_however_they_were_saved(write, name, content):
    assert read_pairs(write(name, content)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.csv", "", "is empty"),
        ("p.csv", "a,b,same\n", "no pairs"),
        ("p.csv", "x,y\n1,2\n", "columns a, b, same"),
        ("p.csv", "a,b,same,A\n1,2,yes,3\n", "two columns for 'a'"),
        ("p.csv", "title\na,b,same\nUp,Down,maybe\n", "line 3: same is 'maybe'"),
        ("p.csv", "a,b,same\nHi, you,Hello,yes\n", "line 2: more cells"),
        ("p.csv", 'a,b,same\nx,y,no\n"Up,Down,no\nx,y,no\n', "line 3: a quotation mark"),
        ("p.jsonl", '{"a":"x","b":"y"}\n{"a":', "line 2: not valid JSON"),
        ("p.jsonl", '{"a":["x"],"b":"y"}', "a must be text"),
        ("p.jsonl", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_of_pairs_is_refused_with_its_cause(write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_pairs(write(name, content))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_and_not_guessed(tmp_path, encoding):
    (tmp_path / "p.csv").write_text("a,b,same\nOù,Where,yes\n", encoding)
    with pytest.raises(InputError, match="UTF-8"):
        read_pairs("p.csv")


def test_an_endless_line_is_refused(write, monkeypatch):
    monkeypatch.setattr(records, "LONGEST_LINE", 1000)
    with pytest.raises(InputError, match="has a line of over"):
        calls(write("q.txt", "x" * 5000))


TEXT = st.text("=+-@'\",;\t\né a", min_size=1).map(str.strip).filter(bool)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.jsonl"])
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(pairs=st.lists(st.builds(Pair, TEXT, TEXT, st.none() | st.booleans(), TEXT), min_size=1, max_size=3))
def test_written_pairs_read_back_unchanged(name, pairs):
    write_pairs(pairs, name)
    assert read_pairs(name) == pairs


def test_no_written_cell_is_a_formula(tmp_path):
    write_pairs([Pair("=1+1", "@SUM(A1)", None, "+x"), Pair("-2", "\t=3")], "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "'@SUM(A1)", "", "'+x"], ["'-2", "'\t=3", "", ""]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "Question, how do I pay?\n\n  Why?  \n"),
        ("q.txt", "Questions\nQuestion, how do I pay?\nWhy?"),
        ("q.csv", "prompt\nQuestion, how do I pay?\nWhy?"),
        ("q.json", '["Question, how do I pay?", "Why?"]'),
    ],
)
def test_a_plain_list_keeps_its_commas(write, name, content):
    assert [call.question for call in calls(write(name, content))] == ["Question, how do I pay?", "Why?"]


@pytest.mark.parametrize(
    "spelled",
    [
        "2025-03-04T10:30:00+01:00",
        "2025/03/04 09:30",
        "Mar 4 2025 9:30 AM",
        "04.03.2025 09:30",
        "1741080600000",
    ],
)
def test_times_are_read_in_any_plain_spelling(write, spelled):
    assert calls(write("l.csv", f"time,question\n{spelled},Why?"))[0].time == MARCH_4


def test_an_ambiguous_date_is_settled_by_the_file_or_the_user(write):
    log = "date,time,question\n04/03/2025,09:30,Why?\n"
    with pytest.raises(InputError, match=r"line 2.*--day-first"):
        calls(write("l.csv", log))
    assert calls("l.csv", day_first=True)[0].time == MARCH_4
    assert calls("l.csv", day_first=False)[0].time == MARCH_4 + 30 * 86400
    assert calls(write("l.csv", log + "25/03/2025,09:30,How?"))[0].time == MARCH_4


def test_an_ambiguous_number_is_settled_by_the_file(write):
    log = "question;latency;input_tokens\nWhy?;1,250;1.200\n"
    with pytest.raises(InputError, match="reads two ways"):
        calls(write("l.csv", log))
    first, second = calls(write("l.csv", log + "How?;0,5;n/a"))
    assert (first.latency, first.input_tokens, second.latency, second.input_tokens) == (1.25, 1200, 0.5, None)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("time,question\n09:30,Why?", "cannot read the time"),
        ("time,question\n45720.4,Why?", "spreadsheet's days"),
        ("time,question\n2025-03-04,Why?\n,How?", "line 3: this request has no time"),
        ("latency,question\n1500,Why?", "latency_ms"),
        ("cost,question\n-1,Why?", "0 or more"),
        ('{"messages": ["Why?"]}', "not an OpenAI call"),
        ('{"messages": [{"role": "visitor", "content": "Why?"}]}', "a role such as"),
        ('{"utter": "Why?"}', "each needs a question"),
        ('{"semcache":1,"time":5,"layer":"miss"}', "log_text=True"),
    ],
)
def test_a_log_that_would_mislead_is_refused(write, rows, cause):
    with pytest.raises(InputError, match=cause):
        calls(write("log", rows))


def test_rows_without_a_question_are_left_out_aloud(write, caplog):
    assert len(calls(write("l.csv", "question,cost\nWhy?,1\n,2\nHow?,3\n,6"))) == 2
    assert "left out: 2" in caplog.text
    assert "line 3" in caplog.text


def test_calls_come_in_order_of_time_across_files(write):
    newest_first = write("1.jsonl", [{"time": 3, "prompt": "c"}, {"time": 1, "prompt": "a"}])
    assert [call.question for call in calls(newest_first, write("2.csv", "ts,query\n2,b"))] == list("abc")


def test_a_pattern_may_match_empty_files_or_one_file_twice(write):
    rotated = write("l.jsonl.1", [{"prompt": "Why?"}])
    assert len(calls(write("l.jsonl", ""), rotated, write("l.jsonl.lock", ""), "l.jsonl.1")) == 1


def test_a_whole_number_names_one_group_however_it_is_written(write):
    log = write("l.jsonl", [{"prompt": "Why?", "group": group} for group in (7, 7.0, "7", "7.0")])
    assert [call.group for call in calls(log)] == ["7", "7", "7", "7.0"]


MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
BODY = {"model": "gpt-4o", "messages": MESSAGES}
USAGE = {"prompt_tokens": 9, "completion_tokens": 2}
RESPONSE = {"choices": [{"message": {"content": "Because."}, "finish_reason": "stop"}], "usage": USAGE}
OUTPUT = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Because."}]}]


@pytest.mark.parametrize(
    "lines",
    [
        [{"request": BODY, "response": RESPONSE}],
        [BODY | {"response": "Because.", "usage": USAGE}],
        [BODY, RESPONSE],
        [BODY | {"messages": [*MESSAGES, {"role": "assistant", "content": "Because."}], "usage": USAGE}],
        [
            {"custom_id": "r1", "response": {"status_code": 200, "body": RESPONSE}, "error": None},
            {"custom_id": "r1", "method": "POST", "url": "/v1/chat/completions", "body": BODY},
        ],
        [
            {
                "request": {"model": "gpt-4o", "instructions": "Be brief.", "input": "Why?"},
                "response": {"output": OUTPUT, "usage": {"input_tokens": 9, "output_tokens": 2}},
            }
        ],
    ],
)
def test_openai_calls_are_read_in_every_wrapping(write, lines):
    (call,) = calls(write("l.jsonl", lines))
    assert (call.model, call.system, call.question, call.answer) == (
        "gpt-4o",
        "Be brief.",
        "Why?",
        "Because.",
    )
    assert (call.input_tokens, call.output_tokens) == (9, 2)
