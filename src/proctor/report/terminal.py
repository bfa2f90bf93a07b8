"""A run for a terminal: the answer first, then the way to look closer."""

import shlex
from collections.abc import Iterator

from proctor.report import outline
from proctor.results.run import LabelScores, Run, SuiteResult
from proctor.text.display import one_line, table
from proctor.text.wording import counted

MAX_CASES = 20
_MAX_LABELS = 12


def _findings(run: Run, headline: str) -> Iterator[str]:
    """Yield each finding with its cases. The one that is the headline is not said again."""
    cases = run.cases
    for position, finding in enumerate(outline.ordered_findings(run)):
        sentence = outline.sentence(finding)
        is_said = sentence == headline and (position == 0 or not finding.cases)
        lines = [] if is_said else [f"  {one_line(sentence, 600)}"]
        listed = outline.case_lines(finding, cases)
        limit = MAX_CASES // 2 if finding.level == "info" else MAX_CASES
        rows = [[one_line(cell, 200) for cell in (case.name, case.movement, case.reason)] for case in listed[:limit]]
        lines += table(rows, "  " if is_said else "    ")
        if len(listed) > limit:
            lines.append(f"    and {len(listed) - limit:,} more")
        if lines:
            yield from (*lines, "")


def _labels(scores: LabelScores) -> list[str]:
    """Lay out precision and recall beside the confusion matrix. With many labels, show only the lowest recalls."""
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
    return table(rows, "    ")


def _suite_row(run: Run, suite: SuiteResult) -> list[str]:
    score = outline.score(suite)
    if suite.baseline_mean is not None:
        score += f" (baseline {suite.baseline_mean:.2f}, {outline.baseline_age(run)})"
    size = counted(len(suite.cases), "smoke case" if suite.subset == "smoke" else "case")
    return [one_line(suite.name), score, f"{size}, {counted(suite.trials.errored, 'error')}"]


def _suites(run: Run) -> Iterator[str]:
    lines = table([_suite_row(run, suite) for suite in run.suites])
    for suite, line in zip(run.suites, lines, strict=True):
        yield line
        yield from (f"    {detail}" for detail in outline.suite_details(suite))
        if spending := outline.suite_spending(run, suite):
            yield f"    {spending}"
        if suite.labels and len(suite.labels.confusion) > 1 and not suite.subset:
            yield from _labels(suite.labels)


def render(run: Run) -> str:
    """Return a run's report as plain text."""
    headline = outline.headline(run)
    verdict = f"{run.verdict.upper()}  {one_line(headline, 600)}"
    lines = [f"{verdict:<58}   {outline.spending(run)}", "", *_findings(run, headline), *_suites(run)]
    lines += [f"  {one_line(note)}" for note in outline.closing_notes(run)]
    if key := outline.first_to_look_at(run):
        lines.append(f"  Look closer: proctor show {one_line(shlex.quote(key))}")
    return "\n".join(lines).rstrip()
