"""The text that the commands print for the API's results.

This is the only module of the command line that imports from the feature packages, and it takes only their result
types and render functions. Each is imported when it is needed, so that no command loads another's code.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from proctor.errors import Problem
from proctor.results.run import Run
from proctor.text.display import inert, one_line, table
from proctor.text.wording import counted, dollars

if TYPE_CHECKING:
    from proctor.analysis.compare import Compared
    from proctor.analysis.pairwise import Pairwise
    from proctor.analysis.plan import Plan
    from proctor.analysis.sweep import Sweep
    from proctor.audit.record import Audit
    from proctor.calibration.calibrate import Calibrated
    from proctor.calibration.collect import Collected
    from proctor.curate.generate import Generated
    from proctor.curate.importing import Imported
    from proctor.curate.incidents import TracesScored
    from proctor.curate.pin import Pinned
    from proctor.curate.review import Waiting
    from proctor.curate.sample import Sampled
    from proctor.project.listing import ListedSuite
    from proctor.prompts.ablation_report import Ablation, AblationCost
    from proctor.prompts.failures import Failures
    from proctor.prompts.promotion import Promotion
    from proctor.prompts.versions import PromptDiff, PromptLog
    from proctor.watch.moves import Move

_REVIEW_NEXT = "They count once you keep them: proctor review"


class Reviewed(Struct):
    """What one `proctor review` did, which is also its JSON."""

    format: int
    kept: list[str]
    dropped: list[str]
    waiting: list[Waiting]
    run: Run | None = None


def problems(found: Sequence[Problem]) -> str:
    if not found:
        return "No problems."
    warnings = sum(problem.warning for problem in found)
    total = f"{counted(len(found) - warnings, 'error')}, {counted(warnings, 'warning')}"
    return inert("\n".join([*map(str, found), total]))


def suites(listed: Sequence[ListedSuite], *, with_cases: bool) -> str:
    if not listed:
        return "There are no suites."
    return inert("\n".join(line for suite in listed for line in _suite_lines(suite, with_cases)))


def _suite_lines(suite: ListedSuite, with_cases: bool) -> Iterator[str]:
    name = f"{suite.name} (safety)" if suite.safety else suite.name
    split = f", {len(suite.cases) - suite.held_out} tuned, {suite.held_out} held out" if suite.held_out else ""
    yield f"{name}: {counted(len(suite.cases), 'case')}, {suite.smoke} smoke{split}"
    for title, counts in (("sources", suite.sources), ("kinds", suite.kinds)):
        if counts:
            yield f"  {title}: " + ", ".join(f"{count} {value}" for value, count in counts.items())
    if with_cases:
        rows = [
            [case.id, case.kind or "", case.source, "smoke" if case.smoke else "", " ".join(case.tags)]
            for case in suite.cases
            if not case.held_out
        ]
        yield from table(rows, "    ")


def github_annotations(run: Run, prefix: str) -> Iterator[str]:
    from proctor.ci.github.annotations import annotations

    return annotations(run, prefix)


def github_cause_annotations(run: Run, prefix: str) -> Iterator[str]:
    from proctor.ci.github.annotations import render_causes

    return render_causes(run, prefix)


def comparison(result: Compared, width: int | None) -> str:
    from proctor.analysis.compare import render

    return render(result, width)


def moves(found: list[Move], width: int | None) -> str:
    from proctor.watch.moves import render

    return render(found, width)


def pairwise(result: Pairwise) -> str:
    from proctor.analysis.pairwise import render

    return render(result)


def audit(result: Audit) -> str:
    from proctor.audit.report import render

    return render(result)


def plan(result: Plan) -> str:
    from proctor.analysis.plan import render

    return render(result)


def sweep(result: Sweep) -> str:
    from proctor.analysis.sweep import render

    return render(result)


def calibration(result: Calibrated) -> str:
    from proctor.calibration.calibrate import render

    return render(result)


def collected(result: Collected, wanted: int | None) -> str:
    lines = []
    if result.files:
        lines.append(f"Wrote {result.replies:,} to label:")
        lines += [f"  {file}" for file in result.files]
    if result.replies < (wanted or 1):
        lines.append("The stored runs have no other new reply. For more, add cases or make a run: proctor run")
    if result.waiting:
        lines.append(f"Score the {result.waiting:,} waiting in an editor, or with: proctor calibrate --label")
    return "\n".join(lines)


def prompt_log(log: PromptLog) -> str:
    from proctor.prompts.versions import render_log

    return render_log(log)


def prompt_diff(diff: PromptDiff) -> str:
    from proctor.prompts.versions import render_diff

    return render_diff(diff)


def prompt_failures(failures: Failures) -> str:
    from proctor.prompts.failures import render

    return render(failures)


def ablation(result: Ablation) -> str:
    from proctor.prompts.ablation_report import render

    return render(result)


def ablation_cost(cost: AblationCost) -> str:
    from proctor.prompts.ablation_report import render_cost

    return render_cost(cost)


def promotion(done: Promotion) -> str:
    from proctor.prompts.lookup import SHORT_HASH

    text = f"Version {done.hash[:SHORT_HASH]} is in production"
    if done.replaced == done.hash:
        text += " already."
    else:
        text += f", in place of {done.replaced[:SHORT_HASH]}." if done.replaced else "."
        text += f" Commit {done.file}, and ship it with the app."
    if done.verdict == "warn":
        text += f"\nIts gate passed with warnings: proctor show --run {done.run}"
    return inert(text)


def generated(result: Generated, wanted: int) -> str:
    spent = counted(sum(use.calls for use in result.uses), "request")
    costs = [use.cost for use in result.uses if use.cost is not None]
    if costs and len(costs) == len(result.uses):
        spent += f", {dollars(sum(costs))}"
    lines = [f"Wrote {len(result.candidates)} of {counted(wanted, 'candidate')} ({spent})."]
    lines += [f"  {line}" for line in [*result.faults, *result.notes]]
    if result.candidates:
        lines.append(_REVIEW_NEXT)
    return inert("\n".join(lines))


def sampled(result: Sampled) -> str:
    lines = [f"Wrote {counted(len(result.candidates), 'candidate')} from {counted(result.read, 'message')}."]
    if result.duplicates:
        lines.append(f"  Passed over {counted(result.duplicates, 'near-duplicate')}.")
    if result.masked:
        lines.append(f"  Masked {', '.join(counted(count, kind) for kind, count in sorted(result.masked.items()))}.")
    lines += [f"  {note}" for note in result.notes]
    if result.candidates:
        lines.append(_REVIEW_NEXT)
    return inert("\n".join(lines))


def traces_scored(result: TracesScored) -> str:
    total = result.passed + len(result.failed) + len(result.unscored)
    turns = f"{counted(total, 'logged turn')}"
    heads = {
        0: f"PASS  {turns} met the default checks of {result.suite}",
        1: f"FAIL  {len(result.failed):,} of {turns} failed the default checks of {result.suite}",
        3: f"ERROR  {len(result.unscored):,} of {turns} could not be scored",
    }
    lines = [heads[result.exit_code], ""]
    offered = [each for each in result.failed if each.candidate]
    for each in offered or result.failed[:5]:
        lines += [f"  {each.candidate or each.origin}", f"    {one_line(each.reason, 200)}"]
        lines += [f"    from {each.origin}"] * bool(each.candidate)
    if rest := len(result.failed) - len(offered):
        lines.append(f"  {rest:,} got no candidate. A repeat, or one that is pinned, dropped or older, gets none.")
    reasons: dict[str, list[str]] = {}
    for each in result.unscored:
        reasons.setdefault(one_line(each.reason, 200), []).append(each.origin)
    lines += [f"  {len(places):,} not scored, from {places[0]}: {why}" for why, places in list(reasons.items())[:5]]
    lines += [f"  {note}" for note in result.notes]
    if offered:
        lines.append(f"  Pin one: proctor pin {offered[0].candidate}")
    return inert("\n".join(lines).rstrip())


def pinned(result: Pinned) -> str:
    from proctor.files.yaml_writer import as_yaml

    return inert(
        f"Pinned {result.name} in {result.file}.\n\n{indent(as_yaml(result.case), '  ')}\n"
        f"It catches the trial: {result.caught}\nFrom now on, one hard failure of it fails the run."
    )


_MOST_OF_A_KIND = 5
_MOST_LISTED = 40


def _in_brief(problems: list[Problem]) -> list[str]:
    """Say each problem once, with how many places have it, and only the first few of those that differ in a value."""
    places: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems:
        places.setdefault((problem.message, problem.fix), []).append(problem)
    lines: list[str] = []
    shown: Counter[str] = Counter()
    for first, *others in places.values():
        # A setting or a column is known by its name alone, so each is a kind of its own.
        is_named = re.match(r"[^\"]*(?:setting|option|column) \"", first.message)
        kind = first.message if is_named else re.sub(r'["\[{].*["\]}]|".*\.\.\.|\d+', "", first.message)
        shown[kind] += 1
        if shown[kind] <= _MOST_OF_A_KIND and len(lines) < _MOST_LISTED:
            more = f" The same in {counted(len(others), 'more place')}." if others else ""
            lines.append(str(structs.replace(first, message=first.message + more)))
    if len(lines) < len(places):
        lines.append(f"And {len(places) - len(lines):,} more. --json lists them all.")
    return lines


def imported(result: Imported) -> str:
    present = f" It had {result.present:,} already." if result.present else ""
    parts = [f"Added {counted(len(result.cases), 'case')} to {result.file}.{present}"]
    for heading, found in (("Not added:", result.refused), ("Not carried over:", result.lost)):
        if found:
            parts.append("\n".join([heading, *_in_brief(found)]))
    if result.waiting:
        parts.append(f"Kept {counted(len(result.waiting), 'row')} to mend: proctor review {result.suite}")
    return inert("\n\n".join([*parts, *result.notes]))


def candidate(item: Waiting, place: str) -> str:
    """Show a candidate in full, for a decision. `place` is its position in the queue, such as "2/5"."""
    shown = item.candidate
    lines = [f"\n{place}  {shown.name}  ({shown.origin})", *_faults(item), "", indent(item.text, "    ")]
    asides = {"A right answer": shown.answer, "It was answered": shown.reply, **shown.attachments}
    lines += [f"  {title}: {one_line(text, 600)}" for title, text in asides.items() if text]
    return inert("\n".join(lines))


def reviewed(done: Reviewed, *, listing: bool, changed: set[str]) -> str:
    """Sum up a review. Without `listing`, only the faults of the candidates in `changed` are spelt out."""
    lines = []
    for item in done.waiting:
        was_changed = item.candidate.name in changed or item.candidate.id in changed
        if listing or (item.faults and was_changed):
            lines += [inert(item.candidate.name) + f"  {one_line(item.candidate.said, 80)}", *_faults(item)]
    lines.append(f"Kept {len(done.kept):,}, dropped {len(done.dropped):,}; {len(done.waiting):,} waiting.")
    faulty = [item for item in done.waiting if item.faults]
    if faulty and not listing:
        lines.append(f"  {len(faulty):,} with a fault: proctor review --list")
    if done.run:
        cases = done.run.cases.values()
        lines.append(f"Ran {counted(len(cases), 'kept case')} once: {sum(case.passes for case in cases):,} passed.")
        for case in cases:
            if case.reason or not case.passes:
                lines.append(f"  {inert(case.key)}  {'held out' if case.held_out else one_line(case.reason)}")
        lines += [f"  {inert(finding.message)}" for finding in done.run.findings if finding.kind == "stopped"]
    return "\n".join(lines)


def _faults(item: Waiting) -> list[str]:
    return [f"  ! {one_line(f'{fault.message} {fault.fix}', 600)}" for fault in item.faults]
