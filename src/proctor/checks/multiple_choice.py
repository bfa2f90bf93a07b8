"""A question with options, asked in several orders, since models favour a position."""

import re
from collections import Counter
from string import ascii_uppercase

from proctor.checks import Score
from proctor.checks.text import structured
from proctor.checks.values import fold_label, label_of
from proctor.text.wording import join, quote
from proctor.transcripts.transcript import Transcript

_LEAD = re.compile(
    r"(?:(?:so|therefore|thus|hence),? )?(?:the |my )?(?:correct |final |right |best )?(?:answer|option|choice)"
    r"(?: is:? | ?: ?| )(?:option )?"
)
_LETTERED = re.compile(r"[(\[]?([a-z])(?:[.):\]]\s*(.*))?")
_LATEX_COMMAND = re.compile(r"\\(?:boxed|fbox|text(?:bf|rm|it)?|math(?:bf|rm|it|sf))\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_LATEX_DELIMITERS = re.compile(r"\$\$?([^$]+)\$\$?|\\[(\[](.{1,500}?)\\[)\]]", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_MOST_NESTED = 4


def orders(options: list[str]) -> list[list[str]]:
    """Return the orders in which the options are offered: three rotations, or two if there are two options."""
    shifts = dict.fromkeys(round(len(options) * third / 3) % len(options) for third in range(3))
    return [options[shift:] + options[:shift] for shift in shifts]


def question(input: str, order: list[str]) -> str:
    """Write the question with its options lettered below it."""
    return "\n".join(
        [input, "", *(f"{letter}. {option}" for letter, option in zip(ascii_uppercase, order, strict=False))]
    )


def _without_latex(text: str) -> str:
    r"""Take off what only typesets a choice: "$\boxed{\text{B}}$" is "B"."""
    text = _LATEX_DELIMITERS.sub(lambda found: (found[1] or found[2]).strip(), text)
    for _ in range(_MOST_NESTED):
        text = _LATEX_COMMAND.sub(r"\1", text)
    return re.sub(r"\\[ ,;!]", " ", text)


def _plain(text: str) -> str:
    return fold_label(_without_latex(text).replace("*", "").lstrip("#> "))


def _option_in(text: str, order: list[str]) -> str | None:
    """The option that all of `text` gives by its words, its letter, or both."""
    # Closest first, since options may differ only in what a looser reading leaves out.
    for reading in (str.strip, fold_label, _plain):
        options = [reading(option) for option in order]
        if reading(text) in options:
            return order[options.index(reading(text))]
    bare = _plain(text)
    if lead := _LEAD.match(bare):
        bare = fold_label(bare[lead.end() :])
    if bare in options:
        return order[options.index(bare)]
    lettered = _LETTERED.fullmatch(bare)
    if not lettered:
        return None
    letter, words = lettered.groups("")
    index = ord(letter) - ord("a")
    return order[index] if index < len(order) and fold_label(words) in ("", options[index]) else None


def _ends_a_list(lines: list[str], order: list[str]) -> bool:
    """Say whether the last line is only one of several alike, as when an answer repeats the options."""

    def form(line: str) -> str | None:
        if lettered := _LETTERED.fullmatch(_plain(line)):
            return "letter and words" if lettered[2] else "letter"
        return "words" if _plain(line) in map(_plain, order) else None

    *earlier, last = lines
    chosen, its_form = _option_in(last, order), form(last)
    return bool(its_form) and any(form(line) == its_form and _option_in(line, order) != chosen for line in earlier)


def _option_at_end(text: str, order: list[str]) -> str | None:
    """The option that an answer ends on, after giving its reasons."""
    lines = [line for line in _without_latex(text).splitlines() if _plain(line)]
    if not lines:
        return None
    if option := _option_in(lines[-1], order):
        return None if _ends_a_list(lines, order) else option
    # Within a line, a choice has to be announced: any sentence might end in a letter or in an option's words.
    sentences = _SENTENCE_END.split(lines[-1].strip())
    for count in (1, 2):  # "Answer: B. Express" splits in two
        ending = " ".join(sentences[-count:])
        if _LEAD.match(_plain(ending)):
            return _option_in(ending, order)
    boxes = re.findall(r"\\boxed\s*\{(?:[^{}]|\{[^{}]*\})*\}", text)
    if len(set(boxes)) == 1 and not text.rpartition(boxes[0])[2].strip(" \n.$*\\])"):
        return _option_in(boxes[0], order)
    return None


def _choice(transcript: Transcript, order: list[str]) -> str:
    """The option that an answer gives, or else the answer."""
    value = structured(transcript)
    if not isinstance(value, str):
        return _option_in(label_of(transcript), order) or label_of(transcript)
    return _option_in(value, order) or _option_at_end(value, order) or fold_label(value)


def score_choices(right: str, options: list[str], asks: list[Transcript]) -> tuple[Score, Score]:
    """Score the answers to each order twice: for being right, and for agreeing with each other."""
    choices = [_choice(transcript, order) for transcript, order in zip(asks, orders(options), strict=True)]
    wrong = [
        f"chose {quote(choice)} in order {number}, expected {quote(right)}"
        for number, choice in enumerate(choices, 1)
        if choice != right
    ]
    agreeing = max(Counter(choices).values())
    steady = Score((agreeing - 1) / (len(choices) - 1), f"chose {join(map(quote, choices))} as the order changed")
    return Score.share(wrong, len(choices)), Score.ok() if agreeing == len(choices) else steady
