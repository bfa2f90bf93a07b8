"""`proctor compare` finds the paired difference between two runs, or two tables of scores from any tool."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from msgspec import Struct, structs

from proctor.analysis.replies import Reply, reply_lines, stored_reply
from proctor.errors import SetupError
from proctor.files.sheets import Row, Sheet, read_sheet
from proctor.project.project import Project
from proctor.results.run import CaseResult, Run
from proctor.stats.paired import Difference, paired_difference
from proctor.store.runs import read_run
from proctor.text.display import one_line, table
from proctor.text.wording import counted, quote

FORMAT = 1
TABLES = (".csv", ".tsv", ".xlsx")
MAX_LISTED = 10
_WITH_REPLIES = 3
_CASE, _SCORE = ("case", "case_id", "id"), "score"
_SCORE_WORDS = {"true": 1.0, "pass": 1.0, "passed": 1.0, "false": 0.0, "fail": 0.0, "failed": 0.0}


logger = logging.getLogger(__name__)


class CaseChange(Struct):
    """One case's mean score on each side, and how many trials it rests on."""

    case: str
    first: float
    second: float
    first_runs: int
    second_runs: int
    first_reply: Reply | None = None
    second_reply: Reply | None = None
    """The best trial of the higher side and the worst of the lower, for the few cases that moved furthest each way."""


class Compared(Struct):
    """How the second side's scores differ from the first's."""

    format: int
    first: str
    second: str
    cases: int
    """Those scored on both sides. Every figure is over these alone."""
    first_mean: float
    second_mean: float
    difference: Difference
    suites: dict[str, Difference]
    """Of two runs with several suites."""
    lower: list[CaseChange]
    """The cases that fell, the furthest first, without the held-out ones. One of them alone may be noise."""
    higher: list[CaseChange]
    held_out_moved: int
    only_first: list[str]
    only_second: list[str]
    edited: list[str]
    """Left out, since their content differs between the runs."""
    errored: int
    """Trials without a score, on either side."""
    judge_left_out: bool
    """The runs had different judge versions, so only the other checks were compared."""


class _ScoreSet(Struct):
    """One side of a comparison: each case's scores, from a run or a table."""

    name: str
    scores: dict[str, list[float]]
    errored: int
    run: Run | None = None


def compare(
    first: Run | str | Path, second: Run | str | Path, project: Project | Path | str = ".", *, replies: bool = False
) -> Compared:
    """Compare two sides case by case.

    Each side is a run, its id, its JSON file, or a table. Only an id needs the project. With `replies`, those of
    the cases that moved most are added, where the project has the trials of both runs.
    """

    def opened() -> Project:
        return project if isinstance(project, Project) else Project(project)

    a, b = _load(first, opened), _load(second, opened)
    edited: list[str] = []
    other_judge = False
    if a.run and b.run:
        theirs = b.run.cases
        edited = [key for key, case in a.run.cases.items() if key in theirs and case.hash != theirs[key].hash]
        other_judge = bool(a.run.judge and b.run.judge and a.run.judge.version != b.run.judge.version)
        if other_judge:
            a, b = _of_run(a.run, _scores_without_judge), _of_run(b.run, _scores_without_judge)
    elif a.run:
        _match_ids(a.run, b)
    elif b.run:
        _match_ids(b.run, a)

    incomparable = set(edited)
    shared = [case for case in a.scores if case in b.scores and case not in incomparable]
    logger.info("Comparing %s with %s on %d shared cases; %d were edited", a.name, b.name, len(shared), len(edited))
    if not shared:
        raise _nothing_shared(a, b, edited)

    def difference(cases: list[str]) -> Difference:
        return paired_difference([a.scores[case] for case in cases], [b.scores[case] for case in cases])

    members: dict[str, list[str]] = {}
    if a.run and b.run:
        both = set(shared)
        members = {suite.name: [case.key for case in suite.cases if case.key in both] for suite in a.run.suites}
    changes = [
        CaseChange(case, fmean(a.scores[case]), fmean(b.scores[case]), len(a.scores[case]), len(b.scores[case]))
        for case in shared
    ]
    held_out = {key for side in (a, b) if side.run for key, case in side.run.cases.items() if case.held_out}
    differing = [change for change in changes if abs(change.second - change.first) > 1e-9]
    moved = [change for change in differing if change.case not in held_out]
    moved.sort(key=lambda change: -abs(change.second - change.first))
    if replies and moved and a.run and b.run:
        # Two runs' files can be compared anywhere, and beside suites that cannot be read.
        with suppress(SetupError):
            _add_replies(moved, a.run, b.run, opened())
    return Compared(
        format=FORMAT,
        first=a.name,
        second=b.name,
        cases=len(shared),
        first_mean=fmean(change.first for change in changes),
        second_mean=fmean(change.second for change in changes),
        difference=difference(shared),
        suites={name: difference(cases) for name, cases in members.items() if cases and len(members) > 1},
        lower=[change for change in moved if change.second < change.first],
        higher=[change for change in moved if change.second > change.first],
        held_out_moved=len(differing) - len(moved),
        only_first=[case for case in a.scores if case not in b.scores],
        only_second=[case for case in b.scores if case not in a.scores],
        edited=edited,
        errored=a.errored + b.errored,
        judge_left_out=other_judge,
    )


def _add_replies(moved: list[CaseChange], first: Run, second: Run, project: Project) -> None:
    store = project.store
    if not (store.has_trials(first.id) and store.has_trials(second.id)):
        return
    project.require_readable()  # or a case that has been held out since could not be known
    held_out = {key for key, item in project.selections.items() if item.held_out}
    for fell in (True, False):
        changes = [one for one in moved if (one.second < one.first) == fell and one.case not in held_out]
        for change in changes[:_WITH_REPLIES]:
            change.first_reply = stored_reply(store, first.id, change.case, worst=not fell)
            change.second_reply = stored_reply(store, second.id, change.case, worst=fell)


def _load(source: Run | str | Path, project: Callable[[], Project]) -> _ScoreSet:
    if isinstance(source, Run):
        return _of_run(source)
    path, reference = Path(source), str(source)
    if path.suffix.lower() in TABLES:
        return _of_table(read_sheet(path, [_CASE, _SCORE]))
    if path.suffix.lower() == ".json":
        return _of_run(read_run(path))
    if path.is_file():
        raise SetupError.of(
            "This is neither a run nor a table.", "Give a run's .json, or a .csv, .tsv or .xlsx.", reference
        )
    return _of_run(project().store.find(reference))


def _of_run(run: Run, scores: Callable[[CaseResult], list[float]] = lambda case: case.scores) -> _ScoreSet:
    cases = run.cases
    scored = {key: scores(case) for key, case in cases.items() if case.rounds}
    return _ScoreSet(run.id, scored, sum(case.errors for case in cases.values()), run)


def _scores_without_judge(case: CaseResult) -> list[float]:
    return structs.replace(case, soft=case.unjudged).scores if case.judged else case.scores


def _of_table(sheet: Sheet) -> _ScoreSet:
    column = sheet.first_of(*_CASE) or ""
    side = _ScoreSet(sheet.file, {}, 0)
    seen: dict[tuple[str, str], int] = {}
    for row in sheet.rows:
        case, trial = row.cells[column], row.cells.get("trial")
        if not case:
            raise SetupError.of("This row has no case.", "Name the case in every row.", sheet.file, row.number)
        if trial:
            if (case, trial) in seen:
                message = f"Trial {trial} of {quote(case)} is in row {seen[case, trial]} too."
                fix = "Keep one row for each trial, and one system in each file."
                raise SetupError.of(message, fix, sheet.file, row.number)
            seen[case, trial] = row.number
        if row.cells[_SCORE]:
            side.scores.setdefault(case, []).append(_score(sheet, row))
        else:
            side.errored += 1
    return side


def _score(sheet: Sheet, row: Row) -> float:
    word = row.cells[_SCORE].lower()
    score = _SCORE_WORDS[word] if word in _SCORE_WORDS else sheet.number(row, _SCORE)
    if not 0 <= score <= 1:
        fix = "Scores run from 0 to 1: divide them by the highest that is possible."
        raise SetupError.of(f"The score is {row.cells[_SCORE]}.", fix, sheet.file, row.number)
    return score


def _match_ids(run: Run, other: _ScoreSet) -> None:
    """Rename a table's cases to the run's keys. Another tool knows a case by its id alone, without the suite."""
    cases = run.cases
    uses = Counter(case.id for case in cases.values())
    keys = {case.id: key for key, case in cases.items() if uses[case.id] == 1 and key not in other.scores}
    other.scores = {keys.get(case, case): scores for case, scores in other.scores.items()}


def _nothing_shared(a: _ScoreSet, b: _ScoreSet, edited: list[str]) -> SetupError:
    message = f"No case is scored in both {a.name} and {b.name}."
    if edited:
        return SetupError.of(message, "The cases were edited in between. Run both versions on the same cases.")
    examples = [quote(next(iter(side.scores))) if side.scores else "no scores" for side in (a, b)]
    return SetupError.of(message, f"Cases are paired by name: the first has {examples[0]}, the second {examples[1]}.")


def _interval(difference: Difference) -> str:
    return f"{difference.mean:+.3f} (95% interval {difference.low:+.3f} to {difference.high:+.3f})"


def answer(difference: Difference) -> str:
    """Say in a few words which side is higher, if either clearly is."""
    way = "lower" if difference.mean < 0 else "higher"
    if difference.is_general:
        return f"The second is {way}"
    if difference.is_clear:
        chance = "p < 0.001" if difference.chance < 0.001 else f"p = {difference.chance:.2g}"
        return f"The second is {way} on these very cases ({chance}), but may not be on others"
    return "No clear difference"


def left_out(result: Compared) -> list[str]:
    """Write a sentence for each kind of thing that the figures do not cover."""
    reasons = {
        "scored only in the first": result.only_first,
        "scored only in the second": result.only_second,
        "edited in between": result.edited,
    }
    notes = [f"Left out: {counted(len(cases), 'case')} {why}." for why, cases in reasons.items() if cases]
    if result.errored:
        notes.append(f"Left out: {counted(result.errored, 'trial')} without a score.")
    if result.judge_left_out:
        notes.append("Left out: the judge's scores, which are of two judge versions.")
    return notes


def render(result: Compared, width: int | None = None) -> str:
    lines = [f"{answer(result.difference)}: {_interval(result.difference)}, on {counted(result.cases, 'case')}", ""]
    sides = (("first", result.first_mean, result.first), ("second", result.second_mean, result.second))
    lines += table([(side, f"{mean:.3f}", one_line(name)) for side, mean, name in sides])
    if result.suites:
        lines += ["", *table([(one_line(name), _interval(part)) for name, part in result.suites.items()])]
    for word, changes in (("lower", result.lower), ("higher", result.higher)):
        if changes:
            rows = [
                (one_line(c.case, 60), f"{c.first:.2f} -> {c.second:.2f}", f"{c.first_runs} and {c.second_runs} trials")
                for c in changes[:MAX_LISTED]
            ]
            which = ", the furthest:" if len(changes) > MAX_LISTED else ""
            lines += ["", f"{counted(len(changes), 'case')} {word}{which}"]
            for change, row in zip(changes, table(rows), strict=False):
                replies = {"first": change.first_reply, "second": change.second_reply}
                lines += [row, *reply_lines(replies, "    ", width)]
    notes = left_out(result)
    return "\n".join([*lines, "", *notes] if notes else lines)
