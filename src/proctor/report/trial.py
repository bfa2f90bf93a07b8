"""A trial for a terminal: its transcript, then its scores. Or a trial of each side, in two columns."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from proctor.report import contrast, terminal
from proctor.results.contrast import Row, SideBySide
from proctor.results.trial import CheckResult, Trial
from proctor.text.display import inert, one_line, table, wrapped
from proctor.text.wording import as_text

_USUAL_WIDTH = 120
_NARROWEST_COLUMN = 16
_MOST_SHARED_LINES = 4


def _block(label: str, value: Any) -> str:
    """Lay out a value beside its label, with its further lines indented to match."""
    return f"  {label:<11}" + textwrap.indent(inert(as_text(value)), " " * 13).lstrip()


def _indented(label: str) -> str:
    """A result goes under its call."""
    return f"  {label}" if label.startswith(("result", "failed")) else label


def _mark(result: CheckResult) -> str:
    if result.score is None:
        return "ERROR"
    if result.threshold is None:
        return "soft"
    return "FAIL" if result.failed else "ok"


def _check_row(result: CheckResult) -> list[str]:
    score = "" if result.score is None else f"{result.score:.2f}"
    needs = f" (needs {result.threshold:g})" if result.threshold not in (None, 1) else ""
    turn = f" (turn {result.turn})" if result.turn else ""
    return [_mark(result), one_line(result.check) + turn, score + needs, one_line(result.reason, 2000)]


def _title(trial: Trial) -> str:
    outcome, usage = trial.outcome, trial.transcript.usage
    facts: list[str] = [outcome.status]
    if outcome.score is not None:
        facts.append(f"score {outcome.score:.2f}")
    facts.append(f"{outcome.seconds:.2f} s")
    if outcome.model:
        facts.append(outcome.model)
    if usage:
        facts.append(f"{usage.total:,} tokens")
    side = " of the base commit" if trial.control else ""
    return one_line(f"{trial.key}  trial {trial.number}{side}: {', '.join(facts)}")


def render(trial: Trial) -> str:
    """Return a trial's transcript and scores as plain text."""
    lines = [_title(trial), ""]
    lines += [_block(_indented(label), text) for label, text in trial.steps()]
    if trial.fault or not trial.checks:
        lines += ["", _block("fault", trial.fault or trial.outcome.reason)]
    if trial.checks:
        lines += ["", *table([_check_row(result) for result in trial.checks])]
    return "\n".join(lines)


def _column(text: str | None, width: int) -> list[str]:
    lines = inert(text).expandtabs(4).split("\n") if text else []
    return [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]]


def _beside(row: Row, label_width: int, width: int, *, is_marked: bool = True) -> Iterator[str]:
    """Lay out a row in two columns. The sign between them is that of `diff --side-by-side`."""
    left, right = _column(row.base, width), _column(row.change, width)
    sign = "<" if row.change is None else ">" if row.base is None else "|"
    if row.base == row.change or not is_marked:
        sign = " "
    if row.base == row.change and len(left) > _MOST_SHARED_LINES + 1:
        left = right = [*left[:_MOST_SHARED_LINES], f"({len(left) - _MOST_SHARED_LINES:,} more lines)"]
    for label, old, new in zip_longest([_indented(row.label)], left, right, fillvalue=""):
        # Breaking a line may bring to its start what a CI runner would obey there.
        yield inert(f"  {label:<{label_width}}  {old:<{width}} {sign} {new}".rstrip())


def _ending(trial: Trial) -> str:
    outcome = trial.outcome
    score = f", score {outcome.score:.2f}" if outcome.score not in (None, 0, 1) else ""
    return f"{outcome.status}{score}" + (f": {outcome.reason}" if outcome.reason else "")


def render_pair(pair: SideBySide, width: int | None = None) -> str:
    """Return what sets a case's sides apart, and then a trial of each, step beside step."""
    rows = [*pair.rows, Row("outcome", _ending(pair.base), _ending(pair.change))]
    label_width = max(len(_indented(row.label)) for row in rows)
    column = max(_NARROWEST_COLUMN, ((width or _USUAL_WIDTH) - label_width - 8) // 2)
    base = "main, as recorded" if pair.base.is_kept else "base"
    head = Row("", f"{base}, trial {pair.base.number}", f"change, trial {pair.change.number}")
    lines = [one_line(pair.change.key), "", *terminal.evidence(contrast.points_of_a_pair(pair), "  ", width), ""]
    lines += _beside(head, label_width, column, is_marked=False)
    lines += [line for row in rows for line in _beside(row, label_width, column)]
    return "\n".join([*lines, "", *wrapped(f"  {contrast.caution(pair)}", width, 0)])
