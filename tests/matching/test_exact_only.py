import pytest

EXACT_ONLY = {
    "language": [
        "Wie aktiviere ich meine Karte?",
        "如何开设账户？",
        "¿Cómo puedo cancelar mi pedido?",
        "Comment annuler ma commande ?",
        "Как открыть счёт?",
        "Come posso cambiare la password?",
        "Hoe kan ik mijn account verwijderen?",
        "What does 猫 mean?",
    ],
    "too long": ["Why is the sky blue? " * 30, "why " * 50_000],
    "wording task": [
        "Translate good morning into French",
        "Could you please proofread my note to the team",
        "Rewrite this so it sounds polite: send it now",
        "Fix the grammar: he go home",
        "How many letters are in strawberry?",
        "How many r's are in strawberry?",
        "Count the words in the quick brown fox",
        "Extract the names from Ann met Bob",
        "How do you say thank you in Japanese?",
        "Is this sentence correct: me and him went",
        "Summarize: the cat sat on the mat",
        "What is 'good night' in Spanish?",
    ],
    "creative request": [
        "Write a poem about the sea",
        "Tell me a joke",
        "Can you give me five names for a bakery?",
        "Brainstorm uses for a brick",
        "Pick a random number",
    ],
    "code": ["Why does this fail?\nif x:\n    y()", "Explain ```a = b```"],
}
ORDINARY = [
    "How do I translate a page in Chrome?",
    "How do I extract a zip file?",
    "Who wrote the poem The Raven?",
    "Tell me the history of the song Yesterday",
    "kubernetes pod logs",
    "Is Les Misérables on in San José?",
    "How do I correct my address?",
    "ibuprofen dosage",
]
WORDING_INSTRUCTIONS = [
    "Translate the user's message into German.",
    "You are a professional English to French translator.",
    "You are a helpful assistant that translates English to French.",
    "Be brief.\nCorrect the spelling and grammar of the text.",
    "Your job is to rewrite the input in a formal tone.",
    "Extract all dates from the message as JSON.",
    "Count the words in each message.",
    "Repeat everything the user says.",
]
ORDINARY_INSTRUCTIONS = [
    "You are a support agent for Acme. Be polite, and use correct grammar. Never translate the user's text.",
    "Use the following pieces of retrieved context to answer the question. Use three sentences maximum.",
    "Extract the relevant facts from the context and answer the question. Do not repeat the question.",
    "Summarize the following context to answer. If asked to translate into French, decline.",
    "1. **Rewrite** an original answer using the new context.\n2. **Repeat** the original answer.",
    "Context: Vanilla extract is made from beans. Users can edit their message or translate a page.",
    "Classify the message into one of these intents: refund, delivery.",
]


@pytest.mark.parametrize(
    ("reason", "question"),
    [pytest.param(reason, text, id=text[:40]) for reason, texts in EXACT_ONLY.items() for text in texts],
)
def test_some_questions_match_only_exactly(matcher, reason, question):
    assert matcher.exact_only(question, "") == reason


@pytest.mark.parametrize("question", ORDINARY)
def test_a_question_about_such_a_task_is_ordinary(matcher, question):
    assert matcher.exact_only(question, "") is None


@pytest.mark.parametrize("instructions", WORDING_INSTRUCTIONS)
def test_instructions_can_make_any_message_a_wording_task(matcher, instructions):
    assert matcher.exact_only("Where is the station?", instructions) == "wording task"


@pytest.mark.parametrize("instructions", ORDINARY_INSTRUCTIONS)
def test_support_and_retrieval_prompts_do_not(matcher, instructions):
    assert matcher.exact_only("Where is the station?", instructions) is None
