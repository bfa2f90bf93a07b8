"""Two runs side by side: the cases that moved, and what changed in the prompts."""

from collections.abc import Callable, Iterator
from difflib import unified_diff
from itertools import pairwise

from msgspec import Struct

from proctor.analysis.compare import CaseChange, Compared
from proctor.board.catalog import RunEntry, as_answered
from proctor.board.prompt_changes import changed_prompts
from proctor.board.trends import Trend
from proctor.results.run import CaseResult, PromptVersion, Run

_MAX_ROWS = 200
_MAX_SLIGHT_ROWS = 30
_LARGE_CHANGE = 0.5
"""A score must move by more than this, so that one failure in two trials is not called a regression."""


class MovedCases(Struct):
    title: str
    state: str
    limit: int
    count: int = 0
    rows: list[tuple[CaseChange, CaseResult, CaseResult]] = []
    """The furthest, if there are many."""


class PromptDiff(Struct):
    file: str
    lines: list[str] | None
    """None if either text is no longer to be found."""


def _is_blocked_by_the_gate(old: CaseResult, new: CaseResult) -> bool:
    """The first run need not be what the gate compared with, so the case must also be worse than it was there."""
    if old.hash != new.hash or not (old.rounds and new.rounds) or old.held_out or new.held_out:
        return False
    is_worse = new.tally.is_under(old.tally) or (new.mean or 0) < (old.mean or 0)
    return new.status in ("regressed", "failed") and is_worse


def _is_large(change: CaseChange, old: CaseResult, new: CaseResult) -> bool:
    """A case with a low soft score has little to lose, so the share of its trials that pass counts too."""
    in_score = change.second - change.first
    in_passes = new.rounds.count("1") / len(new.rounds) - old.rounds.count("1") / len(old.rounds)
    return max(abs(in_score), in_passes if in_score > 0 else -in_passes) > _LARGE_CHANGE


def moved_cases(result: Compared, first: Run, second: Run) -> list[MovedCases]:
    """Group the cases that moved. If the second run is a gate, its reruns say which regressed or were fixed."""
    before, after, is_gate = first.cases, second.cases, second.comparison is not None
    changes = {change.case: change for change in result.lower + result.higher}
    blocked = set()
    for key, new in after.items() if is_gate else ():
        if (old := before.get(key)) and _is_blocked_by_the_gate(old, new):
            blocked.add(key)
            # A case may pass the rounds that its score comes from, and fail its reruns.
            changes.setdefault(key, CaseChange(key, old.mean or 0, new.mean or 0, len(old.rounds), len(new.rounds)))
    regressed, fixed = MovedCases("Regressed", "fail", _MAX_ROWS), MovedCases("Fixed", "pass", _MAX_ROWS)
    lower = MovedCases("Lower" if is_gate else "A little lower", "warn", _MAX_SLIGHT_ROWS)
    higher = MovedCases("Higher" if is_gate else "A little higher", "info", _MAX_SLIGHT_ROWS)
    for key, change in changes.items():
        old, new = before[key], after[key]
        is_large = not is_gate and _is_large(change, old, new)
        if key in blocked:
            group = regressed
        elif change.second < change.first:
            group = regressed if is_large else lower
        else:
            group = fixed if is_large or new.status == "fixed" else higher
        group.count += 1
        if group.count <= group.limit:
            group.rows.append((change, old, new))
    return [group for group in (regressed, fixed, lower, higher) if group.count]


def prompt_diffs(
    first: RunEntry, second: RunEntry, text_of: Callable[[PromptVersion], str | None]
) -> Iterator[PromptDiff]:
    """Yield a diff of each prompt that differs, in the suites that both runs have."""
    names = {totals.result.name for totals in first.suites}
    shared = [totals.result.name for totals in second.suites if totals.result.name in names]
    for prompt in changed_prompts(first, second, shared):
        before, after = (text_of(version) if version else "" for version in (prompt.old, prompt.new))
        if before is None or after is None:
            yield PromptDiff(prompt.name, None)
        else:
            lines = list(unified_diff(before.splitlines(), after.splitlines(), lineterm=""))
            yield PromptDiff(prompt.name, lines[2:])  # without the two lines that name the files


def runs_before(entries: list[RunEntry]) -> dict[str, RunEntry]:
    """Map each run's id to the last ordinary run before it that had one of its suites.

    For a recorded run, only recorded runs count.
    """
    # The position of the latest run of each suite so far: among all runs, and among the recorded ones.
    latest: dict[str, int] = {}
    latest_recorded: dict[str, int] = {}
    found = {}
    entries = as_answered(entries)
    for position, entry in enumerate(entries):
        earlier = latest_recorded if entry.recorded else latest
        positions = [earlier[suite.result.name] for suite in entry.suites if suite.result.name in earlier]
        if positions:
            found[entry.run.id] = entries[max(positions)]
        for suite in entry.suites:
            if entry.is_part_of_trend and suite.result.subset != "only":
                latest[suite.result.name] = position
                if entry.recorded:
                    latest_recorded[suite.result.name] = position
    return found


def linked_pairs(before: dict[str, RunEntry], trends: list[Trend]) -> set[tuple[str, str]]:
    """Return the ids of each pair of runs whose comparison some page links to."""
    pairs = {(entry.run.id, run_id) for run_id, entry in before.items()}
    return pairs | {(a.run.id, b.run.id) for trend in trends for a, b in pairwise(trend.points)}
