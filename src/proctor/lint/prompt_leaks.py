"""Advice on cases whose text is in their agent's prompt, where a pass shows only that the model can copy."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from proctor.cases import Case
from proctor.errors import Problem, SetupError
from proctor.project.project import Project

_RUN = 4
"""Words in a row. A shorter text, such as "cancel my order", may well be in a prompt by chance."""
# Thai, Japanese and Chinese have no spaces, so there each pair of characters counts as a word, wherever it starts.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"(?=([{_UNSPACED}]{{2}}))|([^\\W_{_UNSPACED}]+)")


def _words(text: str) -> list[str]:
    return [pair or word for pair, word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold())]


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(_RUN)), strict=False)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _texts(case: Case) -> Iterator[str]:
    """What the user says in each turn: of a structured input, its longest text."""
    for input in [case.input, *(turn.input for turn in case.turns or ())]:
        yield max(_strings(input), key=len, default="")


def _appears(text: str, places: dict[tuple[str, ...], int]) -> int | None:
    """The line at which a text starts, if the prompt has each of its runs of words."""
    words = _words(text)
    return places[tuple(words[:_RUN])] if len(words) >= _RUN and all(run in places for run in _runs(words)) else None


def _places(prompt: str) -> dict[tuple[str, ...], int]:
    """Each run of words, with the first line on which it starts. A case then costs only its own length."""
    lines = [_words(line) for line in prompt.split("\n")]
    numbers = [number for number, words in enumerate(lines, 1) for _ in words]
    runs = list(_runs([word for words in lines for word in words]))
    return dict(reversed(list(zip(runs, numbers, strict=False))))


def prompt_leaks(project: Project) -> Iterator[Problem]:
    for agent, settings in project.config.agents.items():
        try:
            places = _places(project.prompt(agent) or "")
        except SetupError:  # an error rule reports it
            continue
        for item in project.selections.values() if places else ():
            lines = (_appears(text, places) for text in _texts(item.case)) if item.agent == agent else ()
            if line := next(filter(None, lines), None):
                spoils = "the held-out score" if item.held_out else "the score"
                problem = project.origin(item).problem(
                    (),
                    f"{item.case.id}: its text appears in the prompt, at {settings.prompt}:{line}.",
                    f"Give the prompt another example. A case that the model has seen flatters {spoils}.",
                )
                yield structs.replace(problem, warning=True)
