"""`rescore`: today's checks and judge on a stored run's transcripts, with no agent call."""

import msgspec
from msgspec import structs

from proctor.baselines.sources import BaselineSource, baseline_sources, is_of_another_branch, reviewed_history
from proctor.cases import Selection
from proctor.cases.selection import SuitePlan
from proctor.errors import Problem, SetupError
from proctor.project.project import Project
from proctor.redaction import MARK
from proctor.results.progress import OnProgress
from proctor.results.run import CaseResult, Run
from proctor.results.trial import Outcome, Trial
from proctor.runner.record import save
from proctor.runner.request import RunRequest
from proctor.runner.run import conclude
from proctor.runner.scheduler import Slot
from proctor.runner.session import begin, open_session
from proctor.runner.workers import Workers
from proctor.store.trial_log import TrialLog
from proctor.text.wording import counted
from proctor.worker.protocol import Rescore

_RECORD = "proctor run --record"


class _Rescorer:
    """An executor whose trials come from the store."""

    def __init__(self, logs: dict[str, TrialLog], workers: Workers) -> None:
        self.logs = logs
        """Where each case's trials are, by its key."""
        self.workers = workers

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        old = self.logs[selection.key].trial(selection.key, number)
        is_redacted = MARK.encode() in msgspec.json.encode(old.turns)
        if is_redacted and old.outcome.status == "passed":
            reason = "a key was blanked in its transcript, which checks can therefore not read; run the case again"
            return structs.replace(old, checks=[], outcome=Outcome("errored", None, reason=reason))
        if old.fault or is_redacted:  # the agent never finished, or what the checks saw is gone
            return structs.replace(old, outcome=structs.replace(old.outcome, uses=()))
        return await self.workers.rescore(Rescore(key=selection.key, trial=old))


def _named_run(project: Project, reference: str, *, record: bool) -> Run:
    run = project.store.find_ended(reference)
    if run.shard:
        raise SetupError.of(f"Run {run.id} is one shard, and no whole run.", "Make a run without --shard.")
    if record and run.watched:
        raise SetupError.of(f"Run {run.id} is a round of --watch, on reused answers.", f"Make a live one: {_RECORD}")
    if record and is_of_another_branch(project, run, reviewed_history(project)):
        raise SetupError.of(
            f"Run {run.id} was made on another branch, so it cannot be this one's baseline.",
            "Name no run, to renew the baseline's own.",
        )
    return run


def _runs_of_the_baseline(project: Project) -> list[BaselineSource]:
    sources = baseline_sources(project, project.selections)
    if not sources:
        raise SetupError.of("There is no baseline to renew.", f"Record one on the main branch: {_RECORD}")
    missing = [
        Problem(
            f"The baseline of {counted(len(keys), 'case')} is run {run.id}, whose transcripts are not on this machine.",
            f"Rescore it on a machine that has them, or record a new baseline on the main branch: {_RECORD}",
        )
        for run, keys in sources
        if not project.store.has_trials(run.id)
    ]
    if missing:
        raise SetupError(*missing)
    return sources


def _suites_of(project: Project, sources: list[BaselineSource]) -> list[SuitePlan]:
    """Today's suites, with those of their cases that the runs have."""
    keys = {key for source in sources for key in source.keys}
    subsets = {result.name: result.subset for source in reversed(sources) for result in source.run.suites}
    suites = []
    for name, plan in project.suites.items():
        if name in subsets and (kept := [item for item in plan.selections if item.key in keys]):
            is_whole = len(sources) > 1 and len(kept) == len(plan.selections)
            suites.append(structs.replace(plan, selections=kept, subset=None if is_whole else subsets[name]))
    return suites


def _as_one(runs: list[Run]) -> Run:
    """The newest of the runs, claiming only what is true of them all."""
    newest = runs[0]
    return structs.replace(
        newest,
        dirty=any(run.dirty or run.commit != newest.commit for run in runs),
        replayed=any(run.replayed for run in runs),
        prompts={
            agent: version
            for agent, version in newest.prompts.items()
            if all(run.prompts.get(agent, version) == version for run in runs)
        },
    )


async def rescore(
    project: Project, reference: str | None = None, *, record: bool = False, on_progress: OnProgress | None = None
) -> Run:
    """With no `reference`, it takes the last run, or if it is to `record`, the runs that the baseline comes from."""
    named = None if record and reference is None else _named_run(project, reference or "last", record=record)
    async with open_session(project, "rescore", RunRequest(record=record)) as session:
        project = session.project
        sources = [BaselineSource(named, set(named.cases))] if named else _runs_of_the_baseline(project)
        logs: dict[str, TrialLog] = {}
        earlier: dict[str, CaseResult] = {}
        slots: list[Slot] = []
        for run, keys in sources:
            log = session.loaded.stack.enter_context(project.store.reader(run.id))
            logs |= dict.fromkeys(keys, log)
            slots += [Slot(key, number) for key, number in sorted(log.slots()) if key in keys]
            earlier |= {key: case for key, case in run.cases.items() if key in keys}
        suites = _suites_of(project, sources)
        if not suites:
            raise SetupError.of(f"None of the cases of run {sources[0].run.id} exists now.", "Make a new run.")
        measurement = await begin(session, suites, on_progress, _Rescorer(logs, session.loaded.workers))
        trials = measurement.trials
        await trials.make(slot for slot in slots if slot.key in trials.selections)
        if named and any(finding.kind == "stopped" for finding in named.findings):
            trials.stopped = trials.stopped or f"Run {named.id} was stopped before its end. Resume it first."
        rounds = {key: len(earlier[key].rounds) or 1 for key in trials.selections}
        # A gate has compared these errors with the base commit's. That holds unless today's checks add more.
        weighed = [
            key
            for key in trials.selections
            if earlier[key].errors_weighed and len(trials.scored(key)) >= earlier[key].tally.runs
        ]
        run = await conclude(measurement, rounds, _as_one([source.run for source in sources]), weighed, earlier)
        save(measurement, run)
        return run
