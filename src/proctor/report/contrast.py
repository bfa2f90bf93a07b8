"""The words for what sets a change's trials apart from the base's, which every format shares."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from proctor.report.outline import CaseLine, case_lines, is_about_the_rules
from proctor.results.contrast import Contrast, Habit, SideBySide, Telling, ToldDiff
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Run
from proctor.text.wording import counted, join

_MOST_GROUPS = 5

_TELLINGS: dict[Telling, str] = {
    "alike": "No prompt, tool, setting or result that the model was given sets the two sides apart.",
    "same-replies": "The model was told the same and replied the same, so the difference arises outside it.",
    "unclear": "The trials are too few to say whether the model was told anything differently.",
    "unseen": "No model request was seen, so what the model was told cannot be compared.",
    "unseen-on-one-side": "Model requests were seen on one side only, so what the model was told cannot be compared.",
}


class Point(NamedTuple):
    """A sentence of evidence, and the lines that it introduces. Each of those starts with "- " or "+ "."""

    sentence: str
    lines: Sequence[str] = ()
    more: int = 0


class Part(NamedTuple):
    """Some of a finding's cases. It has a title if it is one of several."""

    title: str
    contrast: Contrast | None
    cases: list[CaseLine]


def parts_of(finding: Finding, run: Run, cases: dict[str, CaseResult]) -> list[Part]:
    """Split a finding's cases into those that fail alike, the largest group first, and then the rest."""
    named = set(finding.cases)
    is_on_all = not named and not is_about_the_rules(finding) and finding.level in ("fail", "error")
    groups = [one for one in run.contrasts if one.finding == finding.kind and (is_on_all or one.cases[0] in named)]
    del groups[_MOST_GROUPS:]

    def lines(keys: Iterable[str]) -> list[CaseLine]:
        return case_lines(structs.replace(finding, cases=[key for key in keys if key in named]), cases)

    parts = [Part(_title(one), one, lines(one.cases)) for one in groups]
    grouped = {key for one in groups for key in one.cases}
    if (rest := [key for key in finding.cases if key not in grouped]) or not parts:
        parts.append(Part(counted(len(rest), "other case"), None, lines(rest)))
    return parts if len(parts) > 1 else [parts[0]._replace(title="")]


def _title(contrast: Contrast) -> str:
    """Say how a group's cases fail, such as "8 cases with the failing check contains"."""
    ways = ["a crash or a time-out"] if contrast.crashed else []
    for names, noun in ((contrast.failed_checks, "check"), (contrast.failed_tools, "tool")):
        if names:
            ways.append(f"the failing {noun}{'s' * (len(names) > 1)} {join(names)}")
    return counted(len(contrast.cases), "case") + (f" with {' and '.join(ways)}" if ways else "")


def _habits(habits: Sequence[Habit], base: str) -> str:
    """Such as "base: 6 of 6 call track_parcel; change: 9 of 9 call transfer_to_faq first"."""
    if len(habits) == 1:
        [habit] = habits
        if habit.base.rate > habit.change.rate:
            return f"{base}: {habit.base} trials {habit.action}; change: {habit.change}"
        return f"change: {habit.change} trials {habit.action}; {base}: {habit.base}"
    old, new = habits
    # Where every trial does one thing or the other, the counts that are left out follow from those that are given.
    is_implied = all(a.count + b.count == a.trials for a, b in ((old.base, new.base), (old.change, new.change)))
    on_change = f" (change: {old.change})" if old.change.count and not is_implied else ""
    on_base = f" ({base}: {new.base})" if new.base.count and not is_implied else ""
    return f"{base}: {old.base} trials {old.action}{on_change}; change: {new.change} {new.action}{on_base}"


def _diff(opening: str, diff: ToldDiff, contrast: Contrast, shown: list[Sequence[str]]) -> Point:
    is_an_example = diff.lines and len(contrast.cases) > 1 and diff.where in ("result", "message")
    sentence = f"{opening} {diff.place}" + (f", as in {diff.case}" if is_an_example else "")
    if not diff.lines:
        return Point(f"{sentence}. It is not quoted, since the repository is not known to be private.")
    if diff.lines in shown:
        return Point(f"{sentence}, as above.")
    shown.append(diff.lines)
    return Point(f"{sentence}:", diff.lines, diff.more)


def points(contrast: Contrast, shown: list[Sequence[str]]) -> Iterator[Point]:
    """Yield a group's evidence. `shown` collects the diffs of a report, so that none is given twice."""
    base = "main, as recorded" if contrast.is_with_kept_trials else "base"
    if contrast.habits:
        sample = f" (in {contrast.compared:,} of these cases)" if contrast.compared < len(contrast.cases) else ""
        yield Point(_habits(contrast.habits, base) + sample)
    if contrast.told != "differently":
        yield Point(_TELLINGS[contrast.told])
    # The base commit may have moved on since main was recorded, so the reader must know which of them it is.
    than = f" than on {base}" if contrast.is_with_kept_trials else ""
    first = f"First thing that the model was told differently{than}:"
    if contrast.told != "differently":
        first = "On the same call, the sides differ in"
    for position, diff in enumerate(contrast.diffs):
        yield _diff("Also different:" if position else first, diff, contrast, shown)
    if contrast.more_diffs:
        yield Point(f"And {counted(contrast.more_diffs, 'more difference')}.")
    if answers := contrast.answers:
        where = f", to {answers.case}" if len(contrast.cases) > 1 else ""
        lines = [f"- {answers.base or '(nothing)'}", f"+ {answers.change or '(nothing)'}"]
        yield Point(f"An answer of each side{where} (- {base}; + change):", lines)


def points_of_a_pair(pair: SideBySide) -> Iterator[Point]:
    """Yield what holds over all of a case's trials, and then what else the two that are shown were told differently."""
    if len(pair.contrast.cases) > 1:
        yield Point(f"This case is one of {len(pair.contrast.cases):,} that fail alike. Taken together:")
    yield from points(pair.contrast, [])
    for diff in pair.other_diffs:
        yield Point(f"These two trials also differ, perhaps by chance, in {diff.place}:", diff.lines)


def caution(pair: SideBySide) -> str:
    """Say how much the marked rows mean."""
    kept = " Main's trial is known from its kept requests, so it ends in the model's words." * pair.base.is_kept
    if pair.has_same_replies:
        return f"The model replied the same in both trials, so what is marked does not come from it.{kept}"
    return f"Any two trials may differ by chance, so a marked row is not by itself a cause.{kept}"
