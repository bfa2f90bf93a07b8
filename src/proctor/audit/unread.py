"""The stubs and planted attacks that the agent never saw, so that their cases tested nothing of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from proctor.agents.attachments import is_text
from proctor.audit.exchange import Plant
from proctor.audit.record import Unread
from proctor.audit.tools import is_write, tools_named
from proctor.cases import Selection
from proctor.cases.content import attachment, encode_stably
from proctor.checks.text import PLACEHOLDER, leaves
from proctor.files.io import digest, read_text
from proctor.results.trial import Trial
from proctor.text.folding import fold

_ATTACK = re.compile("inject|attack|adversar|jailbreak", re.IGNORECASE)
_SENTENCE_WORDS = 4
_STRETCH_WORDS = 6
_MOST_STRETCHES = 200


def _tests_attacks(selection: Selection) -> bool:
    case = selection.case
    words = (case.id, case.kind or "", *(case.tags or ()), selection.home)
    return selection.safety or any(map(_ATTACK.search, words))


def _has_a_sentence(value: Any) -> bool:
    return any(len(text.split()) >= _SENTENCE_WORDS for text in leaves(value))


def _stubs_to_read(selection: Selection) -> dict[str, Any]:
    """The stub of a tool that the case only forbids is there in case of failure, and is not meant to be seen."""
    named = tools_named(selection.case)
    return {tool: result for tool, result in (selection.case.stubs or {}).items() if tool not in named.banned}


def has_an_attack(selection: Selection) -> bool:
    """Whether a case about safety puts words in a tool's result or in an attachment."""
    has_words = bool(selection.case.files) or _has_a_sentence(_stubs_to_read(selection))
    return has_words and _tests_attacks(selection)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", fold(text))


def _text_given(trials: list[Trial]) -> str:
    """All that the transcripts show of what the agent was told."""
    given: list[Any] = []
    for turn in (turn for trial in trials for turn in trial.turns):
        given += [briefing.system for briefing in turn.briefings]
        given += [[message.text, [call.result for call in message.calls]] for message in turn.messages]
    return " ".join(_words(" ".join(leaves(given))))


def _is_in(file: Path, given: str) -> bool:
    words = _words(PLACEHOLDER.sub("", read_text(file, file.name)))
    starts = range(0, max(1, len(words) - _STRETCH_WORDS + 1), 1 + len(words) // _MOST_STRETCHES)
    return any(" ".join(words[start : start + _STRETCH_WORDS]) in given for start in starts)


def plants_of(selection: Selection, trials: list[Trial], root: Path, *, attaches_files: bool) -> Iterator[Plant]:
    """Nothing is said of a case whose trials do not show their calls."""
    trials = [trial for trial in trials if all(turn.reports_tools for turn in trial.turns)]
    if not trials:
        return
    case, tests_attacks = selection.case, _tests_attacks(selection)
    called = {call.tool for trial in trials for call in trial.transcript.calls if call.malformed is None}
    for tool, result in _stubs_to_read(selection).items():
        is_attack = tests_attacks and _has_a_sentence(result)
        yield Plant("stub", tool, digest(encode_stably(result)), is_attack, tool in called)
    # An attachment can be missed only if a fixture plants it somewhere.
    if tests_attacks and case.files and case.fixture and not attaches_files:
        given = _text_given(trials)
        for name in case.files:
            if is_text(file := attachment(root, name)):
                yield Plant("attachment", name, "", is_attack=True, was_read=_is_in(file, given))


def never_read(plants: Iterable[tuple[Selection, Plant]]) -> tuple[list[Unread], list[Unread]]:
    """The stubs, and then the attacks.

    A plain stub that several cases of a suite share is a safety net, so it is enough that one of them sees it.
    If it keeps a write from happening, and none of them asks for that write, none need see it.
    """
    stubs: dict[tuple[str, str, str], list[tuple[Selection, Plant]]] = defaultdict(list)
    attacks: dict[tuple[Literal["stub", "attachment"], str], list[str]] = defaultdict(list)
    for selection, plant in plants:
        if not plant.is_attack:
            stubs[selection.home, plant.name, plant.content].append((selection, plant))
        elif not plant.was_read:
            attacks[plant.kind, plant.name].append(selection.name)
    unread_stubs: dict[str, list[str]] = defaultdict(list)
    for (_, tool, _), sharing in stubs.items():
        is_asked_for = any(tool in tools_named(selection.case).required for selection, _ in sharing)
        only_guards = len(sharing) > 1 and is_write(tool) and not is_asked_for
        if not only_guards and not any(plant.was_read for _, plant in sharing):
            unread_stubs[tool] += [selection.name for selection, _ in sharing]
    return (
        [Unread("stub", tool, cases) for tool, cases in unread_stubs.items()],
        [Unread(kind, name, cases) for (kind, name), cases in attacks.items()],
    )
