"""The audit of one case on its stored trials."""

from collections import Counter
from typing import NamedTuple

from msgspec import UNSET, structs

from proctor.agents.protocol import Agent
from proctor.audit.exchange import CaseFindings, Material
from proctor.audit.faults import Planted, Version, faults_in_calls, swapped_answer
from proctor.audit.no_work import NoWorkResult, is_marked_as_refusal
from proctor.audit.record import CaseAudit, Fault
from proctor.audit.scoring import Scored, Scorer, failing_checks
from proctor.audit.suggesting import Example, Suggester
from proctor.audit.tools import is_write
from proctor.audit.unread import plants_of
from proctor.cases import Case, Selection
from proctor.cases.content import asked_digest
from proctor.cases.stored_scoring import filled_from
from proctor.errors import TrialError
from proctor.project.project import Project
from proctor.results.trial import Trial


class _Passing(NamedTuple):
    trial: Trial
    case: Case
    """With the trial's values in its placeholders."""
    safety: bool
    scored: Scored

    def example(self, version: Version | None = None) -> Example:
        return Example(self.trial, version.turns if version else self.trial.turns, self.safety)


def _as_asked(selection: Selection, trial: Trial) -> Case | None:
    """The case with a trial's values, unless that trial answered another version of it."""
    try:
        case = filled_from(selection.case, trial) if selection.has_placeholders else selection.case
    except TrialError:
        return None
    return None if trial.asked and trial.asked != asked_digest(case) else case


async def _if_passing(trial: Trial, case: Case, safety: bool, scorer: Scorer) -> _Passing | None:
    """By today's checks. Those that cannot be run here keep the verdict that they gave."""
    if trial.fault or not trial.turns:
        return None
    scored = await scorer.score(case, trial.turns, safety=safety)
    failed_then = any(result.failed for result in trial.checks if result.check in ("judge", *scored.not_run))
    return None if failed_then or scored.outcome.status != "passed" else _Passing(trial, case, safety, scored)


def _would_be_right_too(selection: Selection, other: Selection) -> bool:
    """Whether another case asks for the same answer, so that giving its answer is no fault."""
    ours, theirs = selection.case.expect, other.case.expect
    if is_marked_as_refusal(selection) and is_marked_as_refusal(other):
        return True
    if not (ours and theirs):
        return False
    return bool(ours.label and ours.label == theirs.label) or (
        ours.equals is not UNSET and ours.equals == theirs.equals
    )


def _plant(project: Project, selection: Selection, passing: list[_Passing], material: Material) -> list[Planted]:
    # A trial that has lost all its marks on a soft check has none left to lose to a fault.
    trials = [one.trial for one in passing if one.safety or one.scored.outcome.score]
    if not trials:
        return []
    planted = faults_in_calls(trials, selection.case.stubs or (), material)
    others = {
        other.name: answer
        for answer in material.other_answers
        if (other := project.selections[answer.key]).name != selection.name
        and not _would_be_right_too(selection, other)
    }
    swapped = None if selection.case.options else swapped_answer(trials, others)
    return [*planted, swapped] if swapped else planted


def _why_not_tried(version: Version, scored: Scored, base: _Passing) -> str:
    """Name a check that might have caught a fault in a real trial, and cannot be run on a planted one."""
    fault, case = version.fault, base.case
    if scored.not_run:
        return next(iter(scored.not_run.values()))
    if fault.tool and is_write(fault.tool) and fault.tool not in (case.stubs or ()):
        has_state = base.trial.turns[-1].state is not None
        if any(expect.state or (expect.functions and has_state) for expect in case.expects):
            return "the fixture's state would show it only if the tool ran"
    if version.with_unknown_result:
        with_result = failing_checks(case, version.turns, safety=base.safety)
        if with_result != failing_checks(case, version.with_unknown_result, safety=base.safety):
            return "a check reads what the tool would have returned"
    return "only the judge could catch it" if scored.for_the_judge != base.scored.for_the_judge else ""


class _Outcome(NamedTuple):
    fault: Fault | None
    """None if it was caught."""
    unseen: list[Version]
    caught: list[Version]


async def _try(planted: Planted, base: _Passing, scorer: Scorer) -> _Outcome:
    caught, unseen, untried = [], [], []
    for version in planted.versions:
        scored = await scorer.score(base.case, version.turns, safety=base.safety)
        if scored.is_worse_than(base.scored.outcome.score or 0, safety=base.safety):
            caught.append(version)
        elif why := _why_not_tried(version, scored, base):
            untried.append(structs.replace(version.fault, not_tried=why))
        else:
            unseen.append(version)
    # One other case's answer may well do for this one too. It takes half of them to show that the checks are loose.
    is_a_swap = planted.call is None
    if is_a_swap and len(caught) * 2 > len(planted.versions):
        return _Outcome(None, [], caught)
    if not unseen:
        return _Outcome(untried[0] if untried else None, [], caught)
    fault = unseen[0].fault
    if is_a_swap and len(planted.versions) > 1:
        fault = structs.replace(fault, detail=f"{len(unseen)} of {len(planted.versions)} other answers pass")
    return _Outcome(fault, unseen, caught)


async def audit_case(
    project: Project, selection: Selection, material: Material, no_work: NoWorkResult, scorer: Scorer, agent: Agent
) -> CaseFindings:
    origin = project.origin(selection)
    audit = CaseAudit(selection.name, selection.hash, no_work.verdict, no_work.note, file=origin.document.file)
    result = CaseFindings(audit)
    trials, passing = [], []
    for trial in material.trials:
        run_as = project.selections[trial.key]
        if case := _as_asked(selection, trial):
            trials.append(trial)
            _note_tools(result, run_as.agent, trial)
            if one := await _if_passing(trial, case, run_as.safety, scorer):
                passing.append(one)
    audit.trials, audit.passing_trials = len(trials), len(passing)
    result.plants = list(plants_of(selection, trials, project.root, attaches_files=agent.attaches_files))
    if passing:
        await _plant_and_mend(project, selection, material, passing, no_work, scorer, result)
    if audit.has_findings:
        audit.line = origin.document.line(origin.path)
    return result


def _note_tools(result: CaseFindings, agent: str, trial: Trial) -> None:
    transcript = trial.transcript
    if transcript.reports_tools:
        called = [call.tool for call in transcript.calls]
        offered = [tool for briefing in transcript.briefings for tool in briefing.tools]
        result.called[agent] = list(dict.fromkeys([*result.called.get(agent, ()), *called]))
        result.offered[agent] = list(dict.fromkeys([*result.offered.get(agent, ()), *offered]))


async def _plant_and_mend(
    project: Project,
    selection: Selection,
    material: Material,
    passing: list[_Passing],
    no_work: NoWorkResult,
    scorer: Scorer,
    result: CaseFindings,
) -> None:
    passing.sort(key=lambda one: (one.trial.key != selection.key, -(one.scored.outcome.score or 0)))
    bases = {id(one.trial): one for one in passing}
    tried = []
    for planted in _plant(project, selection, passing, material):
        base = bases[id(planted.trial)]
        tried.append((planted, base, await _try(planted, base, scorer)))
    result.caught = dict(Counter(planted.versions[0].fault.kind for planted, _, outcome in tried if not outcome.fault))
    audit = result.audit
    audit.faults = [outcome.fault for _, _, outcome in tried if outcome.fault]
    if not (audit.unseen or no_work.verdict == "passes"):
        return

    suggester = Suggester(project, selection, [one.example() for one in passing], material.tools)
    for _, base, outcome in tried:
        suggester.keep_catching(map(base.example, outcome.caught))
    for planted, base, outcome in tried:
        if outcome.fault and outcome.unseen:
            edits = suggester.candidates.for_fault(planted._replace(versions=outcome.unseen))
            outcome.fault.caught_by = await suggester.catch(list(map(base.example, outcome.unseen)), edits)
    if no_work.verdict == "passes":
        idle = structs.replace(passing[0].trial, turns=no_work.turns, values=no_work.values)
        edits = suggester.candidates.for_no_work(idle)
        audit.no_work_caught_by = await suggester.catch([Example(idle, idle.turns, selection.safety)], edits)
    audit.suggestion = suggester.suggestion()
