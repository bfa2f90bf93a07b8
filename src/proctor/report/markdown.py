"""A run as Markdown, for a pull request comment or a step summary.

Text from a user or a model is only ever written inside code, where no markup, mention or link takes effect, and never
at the start of a line, where GitLab would read a slash command.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from html import escape

from proctor.cases.selection import name_of
from proctor.report import causes, contrast, outline
from proctor.results.findings import Finding
from proctor.results.run import GroupScore, Run, SuiteResult
from proctor.text.display import inert, one_line
from proctor.text.wording import counted

MAX_BYTES = 58_000
"""GitHub refuses a comment of over 65,536 characters. The rest is left for what is put around the report."""
_ROW_LIMITS = (50, 20, 5, 1)
"""The longest that a list may be. Each is tried in turn, until the report fits."""
_MAX_CONFUSIONS = 5
_MAX_SUITES_IN_COMMAND = 20
_MARKS = {"pass": "✅", "not-needed": "➖", "warn": "⚠️", "fail": "❌", "error": "🛑"}
_PLAIN_WORD = re.compile(
    r"""[("]?(?!www\.|GH-)(?:[^\W_]+(?:['^-][^\W_]+)*|pass@\d+|[-+±$]?\d[\d.,/]*%?|->)[)"]?[.,;:]?""", re.IGNORECASE
)
_PIECE = re.compile(
    r"""
    (?: (?<=\s) | ^ ) `(?P<span>[^`]+)` (?P<after_span>[.,;:]?) (?=\s|$)  # code in backticks
    | (?P<word>\S+?) (?P<after_word>[.,;:]?) (?=\s|$)                     # anything else, up to a space
    """,
    re.VERBOSE,
)


def fenced(text: str, language: str = "text") -> str:
    """Set text as a code block, in which no markup or mention takes effect, and no line starts a slash command."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    # A diff is coloured by the sign that starts each line.
    signs = ("- ", "+ ") if language == "diff" else ()
    lines = (line if line.startswith(signs) else f" {line}" for line in inert(text).split("\n"))
    return "\n".join([fence + language, *lines, fence])


def code(text: str, width: int = 300) -> str:
    """Set text as inline code, on one line of at most `width` characters."""
    text = one_line(text, width).replace("`", "'")
    return f"`{text}`" if text else ""


def prose(text: str, width: int = 600) -> str:
    """Make a sentence safe though it may hold a user's words. Whatever is more than a plain word is set as code."""
    pieces = []
    for piece in _PIECE.finditer(one_line(text, width)):
        if piece["span"]:
            pieces.append(code(piece["span"], width) + piece["after_span"])
        elif _PLAIN_WORD.fullmatch(piece["word"]):
            pieces.append(piece[0])
        else:
            pieces.append(code(piece["word"], width) + piece["after_word"])
    return " ".join(pieces)


def _case_item(case: outline.CaseLine) -> str:
    item = f"- {code(case.name, 120)} {case.movement.replace('->', '→')}"
    if case.reason:
        item += f": {code(case.reason)}"
    return item.rstrip()


def _evidence(point: contrast.Point) -> str:
    lines = [*point.lines, *[f"and {counted(point.more, 'more line')}"] * bool(point.more)]
    return "\n\n".join([prose(point.sentence), *[fenced("\n".join(lines), "diff")] * bool(lines)])


def _finding(finding: Finding, run: Run, limit: int, diffs_shown: list[Sequence[str]]) -> str:
    """Render a finding with its evidence and its cases. One that is only for information is folded away."""
    blocks = []
    for part in contrast.parts_of(finding, run, run.cases):
        if part.title:
            blocks.append(f"**{prose(part.title)}**")
        if part.contrast and limit > 1:
            blocks += map(_evidence, contrast.points(part.contrast, diffs_shown))
        items = [_case_item(case) for case in part.cases[:limit]]
        if len(part.cases) > limit:
            items.append(f"- and {len(part.cases) - limit:,} more")
        blocks += ["\n".join(items)] * bool(items)
    sentence = outline.sentence(finding)
    if finding.level == "info" and blocks and finding.kind != "acceptance":
        return _folded(sentence, blocks)
    mark = "ℹ️" if finding.level == "info" else _MARKS[finding.level]
    return "\n\n".join([f"{mark} {prose(sentence)}", *blocks])


def _folded(summary: str, lines: list[str]) -> str:
    return "\n".join([f"<details><summary>{escape(summary)}</summary>", "", *lines, "", "</details>"])


def _causes(run: Run, limit: int) -> Iterator[str]:
    """Yield what `why` has found: for each harm its edits, their diffs, the cases and the evidence."""
    held_out = {name_of(key) for key, case in run.cases.items() if case.held_out}
    for harm in causes.by_harm(run.causes)[:limit]:
        yield f"### {prose(causes.heading(harm))}"
        for cause in harm[:limit]:
            yield ", ".join(filter(None, [code(str(cause)), prose(causes.origin(cause))]))
            yield from [fenced(cause.diff, "diff")] if cause.diff else []
            yield from filter(None, [prose(causes.evidence(cause, harm))])
        yield prose(causes.cases_line(harm[0].cases, held_out))


def _baseline_cell(suite: SuiteResult) -> str:
    if suite.baseline_mean is None:
        return "none"
    if suite.mean is None:
        return f"{suite.baseline_mean:.2f}"
    return f"{suite.baseline_mean:.2f} ({suite.mean - suite.baseline_mean:+.2f})"


def _suite_row(suite: SuiteResult) -> str:
    cells = [
        code(suite.name, 80).replace("|", "¦"),
        outline.score(suite),
        _baseline_cell(suite),
        f"{len(suite.cases):,} smoke" if suite.subset == "smoke" else f"{len(suite.cases):,}",
        *(f"{count:,}" for count in (suite.trials.passed, suite.trials.failed, suite.trials.errored)),
    ]
    return f"| {' | '.join(cells)} |"


def _scores(run: Run, limit: int) -> Iterator[str]:
    """Yield the table of the suites' scores, and their further statistics."""
    age = outline.baseline_age(run)
    baseline = f"Baseline, {age}" if age else "Baseline"
    head = [f"| Suite | Score | {baseline} | Cases | Trials passed | Failed | Errored |", "|---" * 7 + "|"]
    yield "\n".join([*head, *map(_suite_row, run.suites[:limit])])
    if len(run.suites) > limit:
        yield f"And {counted(len(run.suites) - limit, 'more suite')}."
    shown, folded = [], []
    for suite in run.suites[:limit]:
        spending, has_risen = outline.suite_spending(run, suite), outline.has_risen_in_spending(run, suite)
        shown += _suite_items(suite, [*outline.other_scores(suite), spending if has_risen else ""])
        shown += _confusions(suite, min(limit, _MAX_CONFUSIONS))
        folded += _suite_items(suite, [outline.statistics(suite), "" if has_risen else spending])
    if bills := outline.bills_by_role(run):
        folded.append(f"- {prose(bills)}")
    if shown:
        yield "\n".join(shown)
    if folded:
        yield _folded("Spread, repeats and spending", folded)
    if groups := [(suite, group) for suite in run.suites for group in suite.groups]:
        groups.sort(key=lambda pair: pair[1].mean)
        rows = [_group_row(suite, group) for suite, group in groups[:limit]]
        title = "Scores by kind and tag" + (f": the lowest {limit} of {len(groups):,}" if len(groups) > limit else "")
        yield _folded(title, ["| Suite | Group | Score | Cases |", "|---" * 4 + "|", *rows])


def _group_row(suite: SuiteResult, group: GroupScore) -> str:
    names = [code(suite.name, 80), f"{group.by} {code(group.name, 80)}"]
    return f"| {' | '.join(name.replace('|', '¦') for name in names)} | {outline.score(group)} | {group.cases:,} |"


def _confusions(suite: SuiteResult, limit: int) -> list[str]:
    """List which labels a classifier most often takes for which."""
    confusions = suite.labels.confusions if suite.labels else []
    if not confusions:
        return []
    items = [
        f"  - {code(label, 80)} was taken for {code(given, 80)} in {counted(count, 'trial')}"
        for label, given, count in confusions[:limit]
    ]
    more = [f"  - and {counted(len(confusions) - limit, 'more pair')}"] * (len(confusions) > limit)
    return [f"- {code(suite.name, 80)}: the commonest confusions", *items, *more]


def _suite_items(suite: SuiteResult, texts: list[str]) -> list[str]:
    return [f"- {code(suite.name, 80)}: {prose(text)}" for text in texts if text]


def _arguments_to_repeat(run: Run) -> list[str]:
    """Return the arguments of the command that makes this run again."""
    arguments = ["gate" if run.command == "gate" else "run"]
    if run.lane:
        arguments += ["--lane", run.lane]
    else:
        names = ["smoke" if suite.subset == "smoke" else suite.name for suite in run.suites[:_MAX_SUITES_IN_COMMAND]]
        arguments += [*dict.fromkeys(names), *run.narrowed_by]
    base = run.comparison.base if run.comparison else None
    if base and base != run.commit:
        arguments += ["--base", base[:12]]
    if run.replayed:
        arguments += ["--recordings", "replay"]
    return arguments


def _reproduction(run: Run, prefix: str) -> str:
    here = ["-C", prefix.rstrip("/")] if prefix else []
    commands = [_arguments_to_repeat(run), *outline.next_commands(run)]
    lines = [one_line(shlex.join(["proctor", *here, *words]), 1000) for words in commands]
    return f"To reproduce{', and look closer' * (len(commands) > 1)}:\n\n" + fenced("\n".join(lines), "sh")


def _blocks(run: Run, prefix: str, limit: int) -> Iterator[str]:
    """Yield the report's paragraphs, with lists cut to about `limit` items."""
    lane = f" {code(run.lane, 80)}" if run.lane else ""
    advisory = " (advisory)" if run.advisory else ""
    yield f"## {_MARKS[run.verdict]} {run.verdict.upper()}{advisory}: Proctor{lane}"
    yield from _causes(run, limit)
    headline = outline.headline(run)
    findings = outline.ordered_findings(run)
    diffs_shown: list[Sequence[str]] = []
    if not findings or outline.sentence(findings[0]) != headline:
        yield f"**{prose(headline)}**"
    # What only informs comes after the commands, unless it says what the change did to its own rules.
    shown = findings[: 4 * limit]
    leading = [finding for finding in shown if finding.level != "info" or outline.is_about_the_rules(finding)]
    yield from (_finding(finding, run, limit, diffs_shown) for finding in leading)
    if run.verdict in ("fail", "error"):
        yield _reproduction(run, prefix)
    yield from (_finding(finding, run, limit, diffs_shown) for finding in shown[len(leading) :])
    if len(findings) > 4 * limit:
        yield f"And {counted(len(findings) - 4 * limit, 'more finding')}."
    if run.suites:
        yield from _scores(run, limit)
    notes = list(outline.closing_notes(run))[:limit]
    if notes:
        yield "ℹ️ " + " ".join(map(prose, notes))
    commit = f" at {run.commit[:10]}" if run.commit else ""
    yield f"Cost: {outline.spending(run)}{commit}."
    if run.verdict in ("pass", "warn"):
        yield _reproduction(run, prefix)


def render(run: Run, prefix: str = "") -> str:
    """Return the fullest report that fits in a comment. `prefix` is the project's folder from the repository's root."""
    for limit in _ROW_LIMITS:
        text = "\n\n".join(_blocks(run, prefix, limit)) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text
