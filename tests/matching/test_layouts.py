import pytest

from semcache_core.matching.layouts import find_question, find_retrieved, without_instructions

QUESTION = "How long do refunds take?"
PROSE = "Refunds reach your bank within five days. Gift cards are never refunded. " * 8
FAQ = f"Q: Can I pay by card?\nA: Yes.\n\nQuestion: Do you ship abroad?\nAnswer: No.\n{PROSE}"
RULE = "---------------------"
LAYOUTS = [
    "{question}",
    "Use the retrieved context to answer the question.\nQuestion: {question} \nContext: {context} \nAnswer:",
    "Use the following pieces of context.\n\n{context}\n\nQuestion: {question}\nHelpful Answer:",
    "Answer the question based only on the following context:\n{context}\n\nQuestion: {question}\n",
    f"Context information is below.\n{RULE}\n{{context}}\n{RULE}\nQuery: {{question}}\nAnswer: ",
    "<context>\n{context}\n</context>\n\n<question>\n{question}\n</question>",
    "<user_query>{question}</user_query>\n<documents>{context}</documents>",
    "<context>\n{context}\n</context>\n{question}",
    "## Context\n{context}\n\n## Question\n{question}\n\n## Answer\n",
    "# Question\n{question}\n\n# Sources\n{context}",
    "**Context:** {context}\r\n\r\n**User question:** {question}\r\n",
    "Context: {context} Question: {question} Answer:",
    "Here are some documents.\n\n{context}\n\n{question}",
    "{question}\n\nContext:\n{context}",
    "Context:\n{context}\n\nQuestion: {question}\n\nAnswer in two sentences, and cite your sources.",
]


def found(message):
    span = find_question(message)
    return span and message[slice(*span)]


@pytest.mark.parametrize("context", [PROSE, FAQ], ids=["prose", "faq"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_question_is_found(layout, context):
    assert found(layout.format(question=QUESTION, context=context)) == QUESTION


@pytest.mark.parametrize("message", ["Hi,\nwhere is my order?", "Is 10:30 too late?", "Is a < b?"])
def test_a_plain_message_is_all_question(message):
    assert found(message) == message


@pytest.mark.parametrize(
    "message", [f"Context:\n{PROSE}", f"Read this.\n\n{FAQ}", "Context: a\nQuestion:\nAnswer:"]
)
def test_material_without_a_question_has_none(message):
    assert find_question(message) is None


@pytest.mark.parametrize(
    "template",
    [
        "Be brief.\n<context>{}</context>\nCite sources.",
        f"Context information is below.\n{RULE}\n{{}}\n{RULE}\nAnswer the query.",
        "Be brief.\nContext:\n{}\nQuestion: ",
        "Be brief.\n\n## Documents\n{}",
    ],
)
def test_delimited_retrieved_text_is_found(template):
    text = template.format(PROSE.strip())
    assert [text[slice(*span)].strip() for span in find_retrieved(text)] == [PROSE.strip()]


def test_plain_instructions_hold_no_retrieved_text():
    system = "You are a helpful assistant. Be brief.\n- Never guess.\nAnswer in a friendly tone."
    assert find_retrieved(system) == []
    assert without_instructions(system) == ""


@pytest.mark.parametrize(
    "material",
    [PROSE.strip(), "Use the red valve. Never open the blue one.", "Keep refrigerated.", "The limit is 5."],
)
@pytest.mark.parametrize(
    "template",
    ["Answer from the context. {}", "Be brief.\n\n{}", "Be brief.\nManual: {}", "Be brief. <doc>{}</doc>"],
)
def test_what_may_be_retrieved_text_is_never_dropped(template, material):
    assert material in without_instructions(template.format(material))
