import json
from dataclasses import replace

import pytest

from semcache_core.admission import no_personal_data

PERSONAL = [
    "ann.lee@northwind.io",
    "(212) 555-0187",
    "212\u2011555\u20110187",
    "+49 30 901820 12",
    "020 7946 0018",
    "phone: 2125550187",
    "4111 1111 1111 1111",
    "378282246310005",
    "GB82 WEST 1234 5698 7654 32",
    "123-45-6789",
    "passport no. K0394821",
    "my account number is 30918274",
    "date of birth: 3 May 1990",
    "18 Maple Grove Road",
    "my name is Ann",
    "I'm Ann Lee, a nurse",
    "my IP is 81.2.69.160",
]
IDENTIFIERS = [
    "Order #48213 has shipped.",
    "Your order 4821 has shipped.",
    "Order 12345 has shipped.",
    "**Booking reference:** QX7K2P",
    "Your ticket is SUP-20931.",
    "See INV-20931.",
    "https://shop.example.com/orders/9928174",
    '{"name": "get_order", "args": {"id": "77120"}}',
    '{"arguments": "{\\"customer_id\\": \\"C-77120\\"}"}',
    '```json\n{"order_id": 12345}\n```',
    "```sql\nSELECT * FROM orders WHERE order_id = 88231\n```",
]


@pytest.mark.parametrize("data", PERSONAL)
def test_personal_data_needs_a_user_or_the_shared_context(reason, data):
    text = f"Noted, {data}."
    assert reason(question=text, shared=text) == "personal question"
    assert reason(text, fields={"tenant": "acme"}) == "personal reply"
    assert (
        reason(json.dumps({"note": f"see\n{data}"}, ensure_ascii=False), structured=True) == "personal reply"
    )
    assert reason(text, shared=f"On file:\n{data}") is None
    assert reason(text, question=text, fields={"user": "ann"}) is None


@pytest.mark.parametrize("text", IDENTIFIERS)
def test_an_identifier_needs_a_user_or_the_shared_context(reason, text):
    assert reason(text) == "identifier"
    assert reason(text, question=text) == "identifier"
    assert reason(text, shared=text) is None
    assert reason(text, fields={"user": "ann"}) is None


@pytest.mark.parametrize("text", ["Hi Ann, it ships on Monday.", "Your balance is $1,204.10."])
def test_a_reply_meant_for_one_person_is_refused(reason, text):
    assert reason(text) == "personal reply"


def test_a_quotation_may_change_case_and_punctuation(reason):
    shared = "Support: Help@Acme.com, tel 212-555-0187."
    assert reason("Write to **help@acme.com** or call (212) 555-0187.", shared=shared) is None


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("Write to ann@acme.com", "jo.ann@acme.com and mary-ann@acme.com"),
        ("Write to help@acme.com or ann@acme.com", "help@acme.com"),
        ("Order #4821 has shipped", "Order #148210 costs 4821.50"),
    ],
)
def test_a_partial_quotation_is_not_shared(reason, text, shared):
    assert reason(text, shared=shared) in ("personal reply", "identifier")


def test_too_many_values_to_trace_are_refused(reason):
    addresses = [f"desk{number}@acme.com" for number in range(201)]
    assert reason(" ".join(addresses[:200]), shared=" ".join(addresses)) is None
    assert reason(" ".join(addresses), shared=" ".join(addresses)) == "personal reply"


def test_the_context_is_read_only_when_something_is_found(draft):
    assert no_personal_data(replace(draft(), shared_text=lambda: pytest.fail("read"))) is None


@pytest.mark.parametrize(
    "text",
    [
        "Try ann@example.com or bob@mail.example.org.",
        "git clone git@github.com:org/repo.git, then npm i left-pad@1.3.0",
        "Call 1-800-555-0199.",
        "4111 1111 1111 1112 fails the checksum, and so does GB83 WEST 1234 5698 7654 32.",
        "It is 0.4111111111111111, or 9,007,199,254,740,993 in all.",
        "The series goes 233 377 610 987 1597 2584.",
        "Version 10.15.7 came out on 2020-09-24 at 17:00 +0100 and cost $1,299.00.",
        "The 1973 Supreme Court ruling followed Executive Order 9066.",
        "Take into account 2023-2024 prices.",
        "```python\nget_order(order_id=12345)\n```",
        "Hello, World!",
        "If your name is misspelled, contact the airline.",
    ],
)
def test_ordinary_numbers_and_samples_are_stored(reason, text):
    assert reason(text) is None
