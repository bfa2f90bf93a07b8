"""How alike two texts are, by the words that they share."""

import re

_FILLER = {
    *("a", "an", "and", "are", "can", "do", "for", "how", "i", "in", "is", "me", "my", "of", "on"),
    *("s", "that", "the", "to", "what"),
}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]+", text.lower()) if word not in _FILLER}


def shared_words(first: str, second: str) -> int:
    return len(_words(first) & _words(second))
