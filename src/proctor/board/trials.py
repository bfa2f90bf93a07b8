"""A case's trials as the run page shows them: the worst first, with expected calls beside actual ones."""

import re
from collections.abc import Iterator
from itertools import combinations

from msgspec import Struct

from proctor.analysis.show import worst_first
from proctor.cases import Expect, Selection
from proctor.cases.scoring import parts_of
from proctor.cases.stored_scoring import case_as_run
from proctor.checks.expect import checks_of
from proctor.checks.pairing import pair_unordered
from proctor.checks.tools import Call, Calls, CallsAny, NeverCalls, as_calls
from proctor.errors import TrialError
from proctor.results.trial import Trial
from proctor.transcripts.transcript import Message, ToolCall, Transcript

TRIALS_A_PAGE = 20

_NEXT_VERDICT = re.compile(r'; (?=(?:not )?met ")')
_VERDICT = re.compile(r'(?P<negated>not )?met "(?P<criterion>.*?)": (?P<text>.*)', re.DOTALL)


class CallRow(Struct):
    """An expected tool call beside the actual one. Either may be missing."""

    expected: Call | None
    actual: ToolCall | None
    position: int | None
    """Of the actual call among all that were made, from 1."""
    wrong: bool
    note: str = ""


class CallTable(Struct):
    """The expected and actual tool calls of one turn, or of the whole conversation."""

    turn: int | None
    order: str
    rows: list[CallRow]
    forbidden: list[Call]


class JudgeSentence(Struct):
    """What the judge said of one criterion. A remark on the judging itself has only `text`."""

    text: str
    criterion: str = ""
    met: bool = False


def judge_sentences(reason: str) -> Iterator[JudgeSentence]:
    """Split a judge check's stored reason into what was said of each criterion."""
    for part in _NEXT_VERDICT.split(reason):
        found = _VERDICT.fullmatch(part)
        if found:
            yield JudgeSentence(found["text"], found["criterion"], met=not found["negated"])
        else:
            yield JudgeSentence(part)


def _misplaced(met: dict[int, int], transcript: Transcript) -> set[int]:
    """Of the expected calls that were `met`, those that were made on the wrong side of another. A step has no order."""
    step_of = [number for number, message in enumerate(transcript.messages) for _ in message.calls]
    swapped = (pair for pair in combinations(sorted(met), 2) if step_of[met[pair[0]]] > step_of[met[pair[1]]])
    return {number for pair in swapped for number in pair}


def _call_rows(check: Calls, never: NeverCalls, transcript: Transcript) -> Iterator[CallRow]:
    """Pair each expected call with its match, or else with a call of the same tool. Then list the calls left over."""
    calls = transcript.calls
    counted = [index for index, call in enumerate(calls) if check.counts(call)]
    same_tool = [[index for index in counted if calls[index].tool == wanted.tool] for wanted in check.expected]
    fits = [
        [index for index in options if wanted.difference(calls[index]) is None]
        for wanted, options in zip(check.expected, same_tool, strict=True)
    ]
    met = {wanted: index for index, wanted in pair_unordered(fits).items()}
    spare = set(range(len(calls))) - set(met.values())
    misplaced = _misplaced(met, transcript) if check.is_out_of_order(transcript) else set()
    for number, wanted in enumerate(check.expected):
        near_misses = [index for index in same_tool[number] if index in spare]
        if number in met:
            note = "out of order" if number in misplaced else ""
            yield CallRow(wanted, calls[met[number]], met[number] + 1, wrong=bool(note), note=note)
        elif near_misses:
            index = near_misses[0]
            spare.remove(index)
            yield CallRow(wanted, calls[index], index + 1, wrong=True, note=wanted.difference(calls[index]) or "")
        else:
            yield CallRow(wanted, None, None, wrong=True)
    for index in sorted(spare):
        call = calls[index]
        if never.score(Transcript([Message("assistant", calls=[call])])).value < 1:
            yield CallRow(None, call, index + 1, wrong=True, note="forbidden")
        else:
            unwanted = check.counts(call) and not check.others_allowed
            yield CallRow(None, call, index + 1, wrong=unwanted, note="not expected" if unwanted else "")


def _call_table(expect: Expect, transcript: Transcript, turn: int | None) -> CallTable | None:
    if not (expect.call_sequences or expect.never_calls) or not transcript.reports_tools:
        return None
    sequences = [
        check.closest(transcript) if isinstance(check, CallsAny) else check
        for check in checks_of(expect, safety=False)
        if isinstance(check, Calls | CallsAny)
    ]
    check = min(sequences, key=lambda sequence: sequence.score(transcript).value, default=Calls([]))
    never = NeverCalls(as_calls(expect.never_calls))
    order = check.order if len(check.expected) > 1 else ""
    return CallTable(turn, order, list(_call_rows(check, never, transcript)), never.forbidden)


def call_tables(selection: Selection, trial: Trial) -> list[CallTable]:
    """Return a table for each part of a case that expects or forbids tool calls."""
    try:
        tables = [_call_table(*part) for part in parts_of(case_as_run(selection, trial), trial.turns)]
    except TrialError:  # the trial broke on the same thing, and its reason says so
        return []
    return [table for table in tables if table]


def in_pages(trials: list[Trial]) -> list[list[Trial]]:
    """Split trials into pages, the worst first. Each page has its share of the change's, and then of the base's."""
    ranked = worst_first(trials)
    sides = [trial for trial in ranked if not trial.control], [trial for trial in ranked if trial.control]
    starts = range(0, max(map(len, sides)), TRIALS_A_PAGE)
    return [[trial for side in sides for trial in side[start : start + TRIALS_A_PAGE]] for start in starts]


def trial_name(trial: Trial) -> str:
    """What stands for a trial in a link."""
    return f"base-{trial.number}" if trial.control else str(trial.number)


def page_with(name: str, trials: list[Trial]) -> int:
    """The number of the page that has the trial of this name, or else of the first."""
    return next((number for number, page in enumerate(in_pages(trials)) if name in map(trial_name, page)), 0)
