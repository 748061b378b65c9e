"""Whether a text is in English, the one language that the default models and the guards read."""


def is_english(text: str) -> bool:
    return not any(letter.isalpha() and letter > "ɏ" for letter in text)
