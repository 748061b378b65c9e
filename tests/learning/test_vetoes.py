import pytest

from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.learning.neighbourhood import Neighbourhood
from semcache_core.matching.learning.vetoes import rule
from semcache_core.matching.matcher import Matcher
from semcache_core.models import as_embedder

ORDERS = [f"cancel order {number}" for number in (123, 456, 789)]


def ruling(question, allies, answer="cancel_order", rival=None, rival_asks="cancel order 999", **options):
    def neighbour(text, similarity):
        return Neighbour(Entry(id=text, scope="", question=text, value="", text=answer), similarity)

    near = [neighbour(text, 0.95 - 0.01 * place) for place, text in enumerate(allies)]
    rivals = [neighbour(rival_asks, rival)] if rival else []
    around = Neighbourhood(near, rivals, support=1, opposition=0, novelty=0, confusion=0)
    return rule(Matcher(as_embedder("default"), None, **options), question, around)


def test_a_number_yields_when_other_numbers_got_the_same_answer():
    found = ruling("cancel order 124", ORDERS)
    assert (found.veto, found.overruled) == (None, True)


@pytest.mark.parametrize(
    ("question", "allies", "options"),
    [
        ("cancel order 124", ORDERS[:1], {}),
        ("cancel order 124", ORDERS[:2], {}),
        ("cancel order 124", ["cancel order 123", "please cancel order 123", "drop order 123"], {}),
        ("cancel 2 items of order 124", [f"cancel {n} items of order 123" for n in (2, 5, 6, 7)], {}),
        ("cancel 2 items of order 12", [f"cancel {n} items of order 123" for n in (2, 5, 6, 7)], {}),
        ("cancel order 124", ORDERS, {"answer": "Order 123 is cancelled"}),
        ("cancel order 124", ORDERS, {"rival": 0.945}),
    ],
    ids=["alone", "two values", "one value", "another number varies", "prefix", "quoted", "contradicted"],
)
def test_a_number_stands_without_direct_evidence(question, allies, options):
    assert ruling(question, allies, **options).veto.kind == "numbers"


def test_negation_yields_only_to_an_entry_that_is_negated_too():
    allies = ["my card is broken", "my card is failing", "my card has stopped"]
    assert ruling("my card is not working", allies).veto.kind == "negation"
    found = ruling("my card is not working", [*allies, "the card does not work"])
    assert (found.veto, found.neighbour.entry.question) == (None, "the card does not work")


def test_an_entry_that_is_negated_too_counts_unless_a_nearer_such_entry_disagrees():
    allies = ["my card is broken", "my card is failing", "the card does not work"]
    assert ruling("my card is not working", allies, rival=0.945).veto is None  # that rival is not negated
    contradicted = ruling("my card is not working", allies, rival=0.945, rival_asks="my card will not work")
    assert contradicted.veto.kind == "negation"


@pytest.mark.parametrize(
    ("question", "others", "witness", "kind"),
    [
        (
            "how do I disable backups",
            ["how do I enable backups", "enable backups"],
            "disable backups",
            "opposites",
        ),
        (
            "flights from London to Paris",
            ["flights from Paris to London", "find flights from Paris to London"],
            "find flights from London to Paris",
            "direction",
        ),
    ],
)
def test_a_reversed_meaning_yields_only_to_an_entry_that_is_reversed_too(question, others, witness, kind):
    assert ruling(question, others).veto.kind == kind
    found = ruling(question, [*others, witness])
    assert (found.veto, found.neighbour.entry.question) == (None, witness)


def test_a_name_yields_when_other_names_got_the_same_answer():
    allies = [f"book a taxi to {city}" for city in ("Paris", "Rome", "Madrid")]
    assert ruling("book a taxi to Berlin", allies, answer="book_taxi").veto is None


def test_another_subject_shares_an_intent_but_not_an_answer_that_names_the_subject():
    stored, asked = "the airport", "the station"
    allies = [f"{verb} a taxi to {stored}" for verb in ("book", "order", "I need")]
    assert ruling(f"book a taxi to {asked}", allies, answer="book_taxi").veto is None
    assert ruling(f"book a taxi to {asked}", allies, answer=f'{{"to": "{stored}"}}').veto
    assert ruling("call me a taxi", ["get me a cab", "book a taxi", "get a taxi"], answer="cab").veto is None


@pytest.mark.parametrize(
    ("question", "allies", "kind"),
    [
        ("Do not delete my account", ["delete my account", "I do not use my account, close it"], "negation"),
        (
            "I don't want to create an account",
            ["I am not registered, create an account", "sign me up"],
            "negation",
        ),
        (
            "I do not want to call you",
            ["I can't log in, I must call you", "it won't load, call me"],
            "negation",
        ),
        ("Do not cancel my order", ["cancel my order", "cancel my order, I don't need it"], "negation"),
        ("How do I disable alerts?", ["How do I enable alerts?", "How do I set up alerts?"], "opposites"),
        ("How do I disable alerts?", ["How do I set up alerts?", "How do I enable alerts?"], "opposites"),
        (
            "How do I decrease my limit?",
            ["How do I increase my limit?", "I need a higher limit"],
            "opposites",
        ),
        (
            "Show the account of Adam Smith",
            ["Show the account of Alice Smith", "Open Alice's account"],
            "names",
        ),
        (
            "Book a flight to Berlin",
            ["Book a flight to Paris", "Fly me to Paris", "I need a Paris flight"],
            "names",
        ),
        ("refund 50000 dollars", [f"refund {amount} dollars" for amount in (20, 30, 50)], "numbers"),
    ],
)
def test_entries_that_do_not_share_the_difference_are_no_evidence(question, allies, kind):
    assert ruling(question, allies, answer="label_1").veto.kind == kind


def test_a_lone_entry_overrules_no_veto():
    assert ruling("how do I disable backups", ["how do I enable backups"]).veto


def test_users_guards_and_protected_terms_never_yield():
    refuse_124 = [lambda a, b: "special" if "124" in a else None]
    assert ruling("cancel order 124", ORDERS, guards=refuse_124).veto.kind == "custom guard"
    plans = ["cancel my Free plan", "cancel my Pro plan", "cancel my Team plan"]
    assert ruling("cancel the Pro plan", plans, protected_terms=["Pro", "Free"]).veto.kind == "protected term"
