"""Finds near-duplicates: inputs that say the same, apart from punctuation and a few letters."""

import re
from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

from proctor.checks.text import leaves
from proctor.project.project import Project
from proctor.text.folding import fold

NEAR = 0.8
"""The share of their trigrams (runs of three letters) that near-duplicates have in common: Jaccard's index."""

_NUMBER = re.compile(
    r"(?<!\w)-?\d+(?:[.,:]\d+)*|\d+|\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twice"
    r"|(?:thir|four|for|fif|six|seven|eigh|nine|twen)(?:teen|ty)|hundred|thousand|million|first|second|third)\b"
)
# English, and the commonest in German, French, Spanish, Portuguese, Italian, Dutch, Polish, Russian and East Asia.
_NEGATION = re.compile(
    r"\b(?:not?|never|none|nothing|nobody|neither|nor|without|except|cannot"
    r"|(?:do|does|did|is|are|was|were|has|have|had|ca|wo|ai|could|should|would|must|need)nt"
    r"|nicht|kein\w*|nie|ohne|ne|pas|jamais|sans|nunca|sin|não|sem|non|senza|niet|geen|не|нет|без|안|못)\b"
    r"(?= ?(\w*))|[不没沒无無别未非않없]|ない|ません"
)
_NEGATING = ("un", "non", "dis", "in", "im", "ir", "il", "de")


class _NormalizedInput(NamedTuple):
    words: str
    facts: tuple[str, ...]
    """Its numbers and what it negates. Near-duplicates must share all of these, however small a part they are."""


class _SeenInput(NamedTuple):
    name: str
    words: str
    trigrams: frozenset[str]


def _normalize(text: str) -> _NormalizedInput:
    folded = fold(text)
    words = " ".join(re.sub(r"[^\w\s]", "", folded).split()) or folded
    negations = [f"not {word}" for word in _NEGATION.findall(words)]
    return _NormalizedInput(words, (*_NUMBER.findall(folded), *negations))


def _opposed(one: str, other: str) -> bool:
    """Tell whether one text negates a word of the other with a prefix, as "unsubscribe" does "subscribe"."""
    ours, theirs = set(one.split()), set(other.split())
    words = ours | theirs
    return any(
        word.startswith(prefix) and word.removeprefix(prefix) in words for word in ours ^ theirs for prefix in _NEGATING
    )


def _trigrams(words: str) -> frozenset[str]:
    padded = f" {words} "
    return frozenset(padded[at : at + 3] for at in range(len(words) or 1))


class SeenInputs:
    """Named inputs, indexed by their trigrams so that a new one need not be compared with them all."""

    def __init__(self) -> None:
        self._exact: dict[_NormalizedInput, str] = {}
        self._inputs: list[_SeenInput] = []
        self._index: dict[tuple[tuple[str, ...], str], list[int]] = defaultdict(list)
        """By facts and trigram, the positions in `_inputs` of those that have both."""

    @classmethod
    def of(cls, project: Project) -> "SeenInputs":
        """Start with the inputs of the project's cases. One that is held out is not named."""
        seen = cls()
        for selection in project.selections.values():
            case = selection.case
            inputs = [turn.input for turn in case.turns] if case.turns else case.input
            if inputs:
                name = "a held-out case" if selection.held_out else selection.name
                seen.add("\n".join(leaves([inputs, case.files])), name)
        return seen

    def add(self, text: str, name: str) -> None:
        normalized = _normalize(text)
        if normalized in self._exact:
            return
        self._exact[normalized] = name
        words, facts = normalized
        trigrams = _trigrams(words)
        for trigram in trigrams:
            self._index[facts, trigram].append(len(self._inputs))
        self._inputs.append(_SeenInput(name, words, trigrams))

    def like(self, text: str) -> str | None:
        """Return the name of an earlier input that `text` nearly repeats, if there is one."""
        normalized = _normalize(text)
        if normalized in self._exact:
            return self._exact[normalized]
        words, facts = normalized
        trigrams = _trigrams(words)
        # A near-duplicate lacks only so many of these trigrams, so it must hold several of the rarest.
        may_lack = int(len(trigrams) * (1 - NEAR) + 1e-9)
        rarest = sorted((self._index.get((facts, trigram), ()) for trigram in trigrams), key=len)[: may_lack + 5]
        hits = Counter(chain.from_iterable(rarest))
        plausible = [position for position, count in hits.items() if count >= len(rarest) - may_lack]
        for position in sorted(plausible):
            other = self._inputs[position]
            shared = len(trigrams & other.trigrams)
            in_either = len(trigrams) + len(other.trigrams) - shared
            if shared >= NEAR * in_either and not _opposed(words, other.words):
                return other.name
        return None
