"""What a run found, in the words of its report and with links to its cases, for its page and for the overview."""

import shlex

from msgspec import Struct, structs

from proctor.baselines.held_out import UNNAMED
from proctor.cases.selection import name_of
from proctor.report import causes, outline
from proctor.results.causes import Cause
from proctor.results.findings import Finding, Level
from proctor.results.run import CaseResult, Run

_MAX_NAMED = 8


class NamedCase(Struct):
    line: outline.CaseLine
    key: str | None
    """None if the run has no row for it, as for a case that the change deletes."""


class ShownFinding(Struct):
    level: Level
    sentence: str
    cases: list[NamedCase]
    more: int
    """The cases that are held out, or past the first few."""


class Harm(Struct):
    """Edits that `why` found to make the same cases worse."""

    edits: list[Cause]
    cases: list[NamedCase]
    more: int


class SuiteCost(Struct):
    suite: str
    sentence: str
    has_risen: bool
    is_compared: bool


class Findings(Struct):
    findings: list[ShownFinding]
    harms: list[Harm]
    costs: list[SuiteCost]
    untouched: str
    commands: list[str]
    """Those that lead on from the run, while it is the last one."""


def _first_named(keys: list[str]) -> list[str]:
    return [key for key in keys if key != UNNAMED][:_MAX_NAMED]


def _finding(finding: Finding, cases: dict[str, CaseResult]) -> ShownFinding:
    lines = outline.case_lines(structs.replace(finding, cases=_first_named(finding.cases)), cases)
    named = [NamedCase(line, line.name if line.name in cases else None) for line in lines]
    return ShownFinding(finding.level, outline.sentence(finding), named, len(finding.cases) - len(named))


def _harm(edits: list[Cause], cases: dict[str, CaseResult]) -> Harm:
    # A case that several suites run in their own ways has a key for each, and the one that did worst is wanted.
    keys = {name_of(case.key): case.key for case in sorted(cases.values(), key=lambda case: -(case.mean or 0))}
    named = [NamedCase(outline.CaseLine(name), keys.get(name)) for name in _first_named(edits[0].cases)]
    return Harm(edits, named, len(edits[0].cases) - len(named))


def findings_of(run: Run) -> Findings:
    cases = run.cases
    costs = [
        SuiteCost(suite.name, sentence, outline.has_risen_in_spending(run, suite), bool(suite.spending.before))
        for suite in run.suites
        if suite.spending and (sentence := outline.suite_spending(run, suite))
    ]
    return Findings(
        [_finding(finding, cases) for finding in outline.ordered_findings(run)],
        [_harm(edits, cases) for edits in causes.by_harm(run.causes)],
        costs,
        outline.untouched_note(run),
        [shlex.join(["proctor", *words]) for words in outline.next_commands(run)],
    )
