"""A run for a terminal: the verdict, its cause, the cases, a line for each suite, and the way to look closer."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from proctor.report import contrast, outline
from proctor.results.run import LabelScores, Run, SuiteResult
from proctor.text.display import inert, one_line, table, wrapped
from proctor.text.wording import counted, join

MAX_CASES = 20
_MAX_LABELS = 12
_VERDICT_COLUMN = 58


def _head(run: Run, headline: str, width: int | None) -> list[str]:
    """Give the verdict, with what the run took beside it, or under it where there is no room."""
    verdict, spending = f"{run.verdict.upper()}  {one_line(headline, 600)}", outline.spending(run)
    column = _VERDICT_COLUMN if width is None else min(_VERDICT_COLUMN, width - len(spending) - 3)
    line = f"{verdict.ljust(column)}   {spending}"
    if width is None or len(line) <= width:
        return [line]
    return [*wrapped(verdict, width), *wrapped(f"  {spending}", width)]


def _rows(rows: list[list[str]], indent: str, width: int | None) -> list[str]:
    """Lay out a table. If it is too wide, the last cell of each row goes under the others."""
    lines = table(rows, indent)
    if width is None or all(len(line) <= width for line in lines):
        return lines
    starts = table([row[:-1] for row in rows], indent)
    lines = [line for start, row in zip(starts, rows, strict=True) for line in (start, f"{indent}  {row[-1]}")]
    return [part for line in lines if line.strip() for part in wrapped(line, width)]


def evidence(points: Iterable[contrast.Point], indent: str, width: int | None) -> Iterator[str]:
    for point in points:
        yield from wrapped(indent + one_line(point.sentence, 600), width)
        for line in [*point.lines, *[f"and {counted(point.more, 'more line')}"] * bool(point.more)]:
            yield from wrapped(f"{indent}  {inert(line)}", width)


def _cases(listed: list[outline.CaseLine], limit: int, indent: str, width: int | None) -> list[str]:
    rows = [[one_line(cell, 200) for cell in (case.name, case.movement, case.reason)] for case in listed[:limit]]
    return _rows(rows, indent, width) + [f"{indent}and {len(listed) - limit:,} more"] * (len(listed) > limit)


def _findings(run: Run, headline: str, width: int | None, *, verbose: bool) -> Iterator[str]:
    """Yield each finding with its evidence and its cases. The one that is the headline is not said again."""
    cases, diffs_shown = run.cases, list[Sequence[str]]()
    for position, finding in enumerate(outline.ordered_findings(run)):
        sentence = outline.sentence(finding)
        is_said = sentence == headline and (position == 0 or not finding.cases)
        parts = contrast.parts_of(finding, run, cases)
        if parts[0].cases and not verbose and outline.is_beside_the_point(finding, run):
            sentence, parts = f"{sentence}: {join((case.name for case in parts[0].cases), most=3)}", []
        lines = [] if is_said else wrapped(f"  {one_line(sentence, 600)}", width)
        limit = MAX_CASES // 2 if finding.level == "info" or len(parts) > 1 else MAX_CASES
        for part in parts:
            indent = "  " if is_said else "    "
            if part.title:
                lines += wrapped(f"{indent}{one_line(part.title)}", width)
                indent += "  "
            if part.contrast:
                lines += [*evidence(contrast.points(part.contrast, diffs_shown), indent, width), ""]
            if part.cases:
                lines += [*_cases(part.cases, limit, indent, width), ""]
        if lines:
            yield from lines if lines[-1] == "" else (*lines, "")


def _labels(scores: LabelScores) -> list[str]:
    """Lay out precision and recall beside the confusion matrix.

    With many labels, show only the lowest recalls and the commonest confusions.
    """
    columns = sorted({*scores.confusion, *(label for row in scores.confusion.values() for label in row)})
    if len(columns) <= _MAX_LABELS:
        title, labels = "expected", list(scores.recall)
    else:
        title, labels = "lowest recall", sorted(scores.recall, key=lambda label: scores.recall[label])[:_MAX_LABELS]
        columns = []
    rows = [[title, "precision", "recall", *(one_line(label, 14) for label in columns)]]
    for label in labels:
        precision = "-" if scores.precision[label] is None else f"{scores.precision[label]:.2f}"
        counts = [str(scores.confusion[label].get(other, 0)) for other in columns]
        rows.append([one_line(label, 30), precision, f"{scores.recall[label]:.2f}", *counts])
    lines = table(rows, "    ")
    if not columns and (confusions := scores.confusions):
        rows = [[one_line(label, 40), one_line(given, 40), f"{count:,}"] for label, given, count in confusions]
        lines += ["", *table([["most often confused", "taken for", "trials"], *rows[:_MAX_LABELS]], "    ")]
        if len(rows) > _MAX_LABELS:
            lines.append(f"    and {counted(len(rows) - _MAX_LABELS, 'more pair')}")
    return lines


def _groups(suite: SuiteResult) -> list[str]:
    rows = [
        [f"{group.by} {one_line(group.name, 40)}", outline.score(group), counted(group.cases, "case")]
        for group in suite.groups
    ]
    return table(rows, "    ")


def _suite_row(run: Run, suite: SuiteResult) -> list[str]:
    score = outline.score(suite)
    if suite.baseline_mean is not None:
        score += f" (baseline {suite.baseline_mean:.2f}, {outline.baseline_age(run)})"
    size = counted(len(suite.cases), "smoke case" if suite.subset == "smoke" else "case")
    if suite.trials.errored:
        size += f", {counted(suite.trials.errored, 'trial')} errored"
    return [one_line(suite.name), score, "; ".join([size, *outline.other_scores(suite)])]


def _suites(run: Run, width: int | None, *, verbose: bool) -> Iterator[str]:
    """Yield a line for each suite. More goes under it only where that is asked for, or explains the verdict."""
    under_a_floor = {name for finding in run.findings if finding.kind == "floor" for name in finding.suites}
    lines = table([_suite_row(run, suite) for suite in run.suites])
    for suite, line in zip(run.suites, lines, strict=True):
        yield from wrapped(line, width)
        details = [outline.statistics(suite)] if verbose else []
        if verbose or outline.has_risen_in_spending(run, suite):
            details.append(outline.suite_spending(run, suite))
        yield from (part for detail in details if detail for part in wrapped(f"    {detail}", width))
        if verbose:
            yield from _groups(suite)
        elif run.comparison is None and (lowest := outline.lowest_groups(suite)):
            yield from wrapped(f"    {one_line(lowest)}", width)
        # Outside a gate, a classifier's matrix is the very result that was asked for.
        wants_labels = verbose or run.comparison is None or suite.name in under_a_floor
        if wants_labels and suite.labels and len(suite.labels.confusion) > 1 and not suite.subset:
            yield from _labels(suite.labels)


def _next_commands(run: Run) -> list[str]:
    """These lines are never wrapped, so that they can be copied."""
    purposes = {"why": "Find the edit:", "show": "Look closer:"}
    commands = outline.next_commands(run)
    return [f"  {purposes[words[0]]} {one_line(shlex.join(['proctor', *words]), 1000)}" for words in commands]


def render(run: Run, width: int | None = None, *, verbose: bool = False) -> str:
    """Return a run's report as plain text, in lines of at most `width` characters if that is given."""
    headline = outline.headline(run)
    lines = [*_head(run, headline, width), "", *_findings(run, headline, width, verbose=verbose)]
    lines += _suites(run, width, verbose=verbose)
    notes = [*outline.closing_notes(run), outline.bills_by_role(run) if verbose else ""]
    lines += [part for note in notes if note for part in wrapped(f"  {one_line(note)}", width)]
    if commands := _next_commands(run):
        lines += ["", *commands]
    return "\n".join(lines).rstrip()
