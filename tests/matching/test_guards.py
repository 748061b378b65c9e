import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcache_core import OptionError
from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.matcher import Matcher
from semcache_core.matching.settings import MatchSettings

VETOED = {
    "numbers": """
        What was revenue in 2023? | What was revenue in 2024?
        Book a table for two | Book a table for three
        Is one tablet enough? | Is 2 tablets enough?
        What is new in Python 3.10? | What is new in Python 3.1?
        Is it open at 9am? | Is it open at 9pm?
        Is -5 a prime? | Is 5 a prime?
        Is 1.000 too much? | Is 1,000 too much?
        What is 10 divided by 2? | What is 2 divided by 10?
        Can I send $5k? | Can I send $5m?
        Is twenty five too old? | Is twenty too old?
        Is it due on 3/4/2025? | Is it due on 4/3/2025?
    """,
    "units": """
        Is 5 mg a safe dose? | Is 5 g a safe dose?
        Can I pay $50 in cash? | Can I pay €50 in cash?
        Is 100 Mb enough? | Is 100 MB enough?
        Convert 5 miles to km | Convert 5 km to miles
        Can I cancel within 14 days? | Can I cancel within 14 weeks?
    """,
    "dates": """
        flights to Paris in May | flights to Paris in March
        Are you open on Monday? | Are you open on Tuesday?
        Will it rain today? | Will it rain tomorrow?
    """,
    "identifiers": """
        What is 5! | What is 5
        Where is order A1234? | Where is order A1243?
        What does ls -r do? | What does ls -R do?
        How do I sort in C++? | How do I sort in C#?
        What is 2+3? | What is 2*3?
        What is (2 + 3) * 4? | What is 2 + (3 * 4)?
        Is x > y here? | Is x < y here?
        Is https://a.example/x safe? | Is https://a.example/X safe?
        What does ? mean in a regex? | What does * mean in a regex?
        What does 🙏 mean? | What does 🙌 mean?
        What does user_id hold? | What does user_ip hold?
    """,
    "quoted text": """
        What does "take off" mean? | What does "took off" mean?
        Why is `total` undefined? | Why is `Total` undefined?
    """,
    "negation": """
        Should I take this with food? | Should I take this without food?
        Why isn't it safe to drive? | Why is it safe not to drive?
        Why is my card working? | Why isn't my card working?
        Which items are refundable? | Which items are non-refundable?
        Show users who paid but did not register | Show users who registered but did not pay
    """,
    "names": """
        Who are the funders of the company? | Who are the founders of the company?
        What is a trie? | What is a tribe?
        What is sharding? | What is sharing?
        How do I delete my tumblr photos? | How do I delete my tumbler photos?
        how do i deploy on heroku | how do i deploy on vercel
        Is preact fast? | Is react fast?
        What is the capital of Austria? | What is the capital of Australia?
        How do I cancel my Pro plan? | How do I cancel my Free plan?
        Is vitamin A good for skin? | Is vitamin E good for skin?
        Is IT open today? | Is it open today?
        When did WWI end? | When did WWII end?
        What is the capital of France? | What is Paris?
        Who sang Hello? | Who sang Sorry?
        Should I learn numba? | Should I learn number?
    """,
    "opposites": """
        Will it arrive on time? | Will it arrive in time?
        How do I enable alerts? | How do I disable alerts?
        How do I turn the alarm on? | How do I turn the alarm off?
        How do I log in? | How do I log out?
        When is pickup, morning? | When is pickup, evening?
        Is this legal? | Is this illegal?
        How do I lock my card? | How do I unlock my card?
        Has it shipped? | Has it been delivered?
    """,
    "direction": """
        cheap flights from Paris | cheap flights to Paris
        Which books are by Orwell? | Which books are about Orwell?
        Do I need a passport and a visa? | Do I need a passport or a visa?
    """,
    "swapped roles": """
        flights from London to Paris | flights from Paris to London
        Can a landlord sue a tenant? | Can a tenant sue a landlord?
        What do owls eat? | What eats owls?
        Who inspired Bach? | Who was inspired by Bach?
        How does sleep affect mood? | What is the effect of mood on sleep?
        Is steel harder than iron? | Is iron harder than steel?
        How do I make chocolate milk? | How do I make milk chocolate?
        My client owes me money | I owe my client money
    """,
    "kind of question": """
        Who built the Louvre? | When was the Louvre built?
        Can I cancel? | Should I cancel?
        Why do I need a visa? | Do I need a visa?
        Where is the museum? | What is the museum?
        How much are the tickets? | How many tickets are there?
        When was she born? | When and where was she born?
        Do I have to report tips? | How do I report tips?
    """,
    "tense": """
        Who is the mayor of Leeds? | Who was the mayor of Leeds?
        What is the price? | What will the price be?
    """,
    "person": """
        What is my address? | What is your address?
        What is a deductible? | What is my deductible?
        How much do I owe you? | How much do you owe me?
        My order was cancelled, what now? | I cancelled my order, what now?
    """,
    "format": """
        Explain inflation | Explain inflation briefly
        List the planets | List the planets in bullet points
    """,
    "different word": """
        Where can I buy glasses? | Where can I buy glass?
        How do I clear customs? | How do I clear custom?
        What is a ladder for? | What is a hammer for?
        cancel my order | cancel my subscription
        hello | thanks
        Which is bigger? | Which is biggest?
        What is the weather here? | What is the weather there?
    """,
    "added qualifier": """
        How do I make lasagna? | How do I make vegetarian lasagna?
        Is aspirin safe? | Is aspirin safe for puppies?
        Is it hot? | Is it too hot?
        What is the fee? | What is the maximum fee?
        What is the capital of mexico? | What is the capital of new mexico?
    """,
}

SAME_WORDS = """
    How do I export my data? | How can I export my data? Thanks in advance!
    Where is the handbook? | Hi team, where is the handbook? Many thanks.
    How do I reset my password? | how can I reset my password
    How do I reset my password? | How do I reset my pasword?
    How do I reset my password? | hwo do i reset my passwrod
    How do I reset my password? | Hi there! Could you please tell me how to reset my password? Thanks!
    How do I reset my password? | HOW DO I RESET MY PASSWORD???
    How do I reset my password? | Quick question - how do I reset my password? 🙂
    How do I reset my password? | hey, um, how do i reset my password pls
    What's the fee? | What is the fee
    Why can't I log in? | why cant i login
    Is the Wi-Fi free? | is the wifi free
    Can I bring two bags? | Can I bring 2 bags?
    Can I send 1,000 emails? | Can I send one thousand emails?
    Is a 23kg bag allowed? | Is a 23 kilogram bag allowed?
    Can I withdraw $2.5k? | Can I withdraw 2,500 dollars?
    Are you open at 3pm? | Are you open at 15:00?
    Is it due on 2025-03-04? | Is it due on March 4th, 2025?
    What is 2+2? | what is 2 + 2
    Is 20% a good tip? | Is twenty percent a good tip?
    Where is the café? | where is the cafe
    What colour is it? | What color is it?
    Do I need a visa for the U.S.? | Do I need a visa for the US?
"""


def rows(table):
    return [tuple(line.strip().split(" | ")) for line in table.strip().splitlines()]


@pytest.mark.parametrize(
    ("kind", "a", "b"), [(k, *row) for k, table in VETOED.items() for row in rows(table)]
)
def test_a_guard_refuses_the_edit_at_any_similarity(matcher, kind, a, b):
    lenient = MatchSettings(preset="generous", accept_threshold=0.9)
    for first, second in ((a, b), (b, a)):
        assert kind in [veto.kind for veto in matcher.vetoes(first, second)]
        assert not matcher.explain(first, second, 0.999, lenient).hit


@pytest.mark.parametrize(("a", "b"), rows(SAME_WORDS))
def test_spelling_and_courtesy_hit_without_a_verifier(embedder, a, b):
    for first, second in ((a, b), (b, a)):
        explanation = Matcher(embedder, None).explain(first, second, 0.9, MatchSettings())
        assert explanation.layer == "semantic", str(explanation)


def test_a_veto_says_what_differs(matcher):
    (veto,) = matcher.vetoes("Can I bring two bags?", "Can I bring 3 bags?")
    assert (veto.hard, veto.difference, veto.detail) == (True, {"2", "3"}, "numbers: '2' against '3'")
    assert not any(veto.hard for veto in matcher.vetoes("What is a ladder for?", "What is a hammer for?"))


def test_protected_terms_must_be_on_both_sides(embedder, matcher):
    a, b = "How do I cancel my booking?", "How do I cancel my reservation?"
    guarded = Matcher(embedder, None, protected_terms=["Booking"])
    assert not matcher.vetoes(a, b)
    assert [(veto.kind, veto.hard) for veto in guarded.vetoes(a, b)] == [("protected term", True)]
    assert not guarded.vetoes(a, a.upper())


@pytest.mark.parametrize("terms", ["Booking", ["Booking", " "]])
def test_protected_terms_must_be_a_list_of_words(embedder, terms):
    with pytest.raises(OptionError, match="list of words"):
        Matcher(embedder, None, protected_terms=terms)


def test_a_users_guard_refuses_even_the_same_words(embedder):
    guarded = Matcher(
        embedder, None, guards=[lambda a, b: "shouting" if a.isupper() != b.isupper() else None]
    )
    explanation = guarded.explain("WHERE IS IT", "where is it", 1.0, MatchSettings())
    assert (explanation.hit, explanation.reason, explanation.detail) == (False, "custom guard", "shouting")


PIECES = (
    "how do i the a not to from by is was what , ? ! ' \" - 's 1 2.5 $ % may one hundred up paid Paris é 中"
)
texts = st.one_of(st.text(max_size=40), st.lists(st.sampled_from(PIECES.split()), max_size=10).map(" ".join))


@settings(max_examples=600, derandomize=True, deadline=None)
@given(texts, texts)
def test_any_text_can_be_compared_and_none_differs_from_itself(matcher, a, b):
    assert all(veto.detail for veto in matcher.vetoes(a, b))
    assert {veto.kind for veto in matcher.vetoes(a, a)} <= {"language"}


def test_a_contraction_may_move_its_not(matcher):
    assert matcher.vetoes("Why don't satellites fall down?", "Why do satellites not fall down?") == []


def test_an_entry_far_behind_the_nearest_is_not_served(matcher):
    def stored(question, similarity):
        return Neighbour(Entry(id=question, scope="", question=question, value=""), similarity)

    def layer(similarity):
        near = [stored("How do I lock my card?", 0.95), stored("how can I unlock my card", similarity)]
        return matcher.decide("How do I unlock my card?", near, MatchSettings()).layer

    assert (layer(0.92), layer(0.85)) == ("semantic", "miss")
