"""`audit`: hands each case and its stored trials to a worker, and sums up what comes back."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice
from typing import get_args

import msgspec

from proctor.audit.exchange import CaseFindings, Material, OtherAnswer
from proctor.audit.record import Audit, FaultCount, FaultKind, HeldOut, ToolCoverage, save_audit
from proctor.audit.tools import coverage
from proctor.audit.unread import never_read
from proctor.cases import Selection
from proctor.cases.selection import SuitePlan, selections_of
from proctor.checks.tool_names import tool_mentions
from proctor.errors import RunStopped, SetupError
from proctor.project.project import Project
from proctor.results.trial import Trial
from proctor.runner.session import load_project, require_lint
from proctor.runner.worker_handle import WorkerLost
from proctor.runner.workers import Workers
from proctor.store.trial_log import TrialLog
from proctor.text.wording import counted
from proctor.worker.protocol import AuditCase, ListTools, ToolNames

MOST_RUNS = 20
ENOUGH_PASSES = 5
"""Older runs are read for a case only until it has this many passing trials."""
MOST_TRIALS = 20
"""Of one case."""
OTHER_ANSWERS = 8

_log = logging.getLogger(__name__)


class _StoredTrials:
    """Finds each case's newest trials, but for those of the base commit or of a prompt that was only tried."""

    def __init__(self, project: Project, stack: ExitStack) -> None:
        self._logs: dict[str, list[TrialLog]] = defaultdict(list)
        self.passes = Counter[str]()
        self.runs_read: set[str] = set()
        for run in islice(project.store.runs(), MOST_RUNS):
            wanted = [
                case
                for key, case in run.cases.items()
                if key in project.selections and case.tally.runs and self.passes[key] < ENOUGH_PASSES
            ]
            if not wanted or any(prompt.swapped for prompt in run.prompts.values()):
                continue
            try:
                log = stack.enter_context(project.store.reader(run.id))
            except SetupError as error:
                _log.info("Skipped run %s. %s", run.id, error.problems[0].message)
                continue
            for case in wanted:
                self._logs[case.key].append(log)
                self.passes[case.key] += case.passes

    def _all(self, key: str) -> Iterator[Trial]:
        for log in self._logs.get(key, ()):
            self.runs_read.add(log.path.stem)
            yield from (trial for trial in log.trials(key) if not trial.control and trial.outcome.status != "errored")

    def of(self, key: str) -> list[Trial]:
        return list(islice(self._all(key), MOST_TRIALS))

    def answers_among(self, selections: list[Selection]) -> list[OtherAnswer]:
        """The answers of a few passing cases, from all over the list. A held-out case lends none."""
        keys = [item.key for item in selections if self.passes[item.key] and not (item.held_out or item.case.options)]
        spread = dict.fromkeys(keys[len(keys) * step // OTHER_ANSWERS] for step in range(OTHER_ANSWERS if keys else 0))
        passing = (next((one for one in self._all(key) if one.outcome.status == "passed"), None) for key in spread)
        return [
            OtherAnswer(one.key, one.turns[-1].answer, one.turns[-1].output) for one in passing if one and one.turns
        ]


async def _tools_of(workers: Workers, project: Project, agent: str) -> ToolNames:
    """As in lint, a program or a service is asked only if it must have an answer, since some case names a tool."""
    settings = project.config.agents[agent]
    cases = (item.case for item in project.selections.values() if item.agent == agent)
    names_tools = any(any(tool_mentions(expect)) for case in cases for expect in case.expects)
    if (settings.command or settings.url) and settings.tools is None and not (settings.mcp or names_tools):
        return ToolNames(None)
    return await workers.ask(ListTools(agent=agent), ToolNames)


class _Auditor:
    def __init__(self, project: Project, workers: Workers, stored: _StoredTrials, tools: dict[str, ToolNames]) -> None:
        self._workers = workers
        self._stored = stored
        self._tools = tools
        self._ways: dict[str, list[Selection]] = defaultdict(list)
        """Every selection of each case. A suggestion has to hold for them all, in whichever suite."""
        by_agent: dict[str, list[Selection]] = defaultdict(list)
        for item in project.selections.values():
            self._ways[item.name].append(item)
            by_agent[item.agent].append(item)
        self._answers = {agent: stored.answers_among(selections) for agent, selections in by_agent.items()}

    def _material(self, selection: Selection) -> Material:
        ways = self._ways[selection.name]
        trials = [trial for way in ways for trial in self._stored.of(way.key)]
        if not trials:
            return Material()
        called = {tool for trial in trials for tool in trial.outcome.tools}
        listed = [self._tools[way.agent] for way in ways]
        nameable = called.intersection(*(tools.names or () for tools in listed))
        own = self._tools[selection.agent]
        return Material(
            trials,
            self._answers[selection.agent],
            {tool: own.parameters.get(tool) for tool in nameable},
            [tool for tool in own.elsewhere if tool in called],
            list(own.answers),
        )

    async def audit(self, selection: Selection) -> CaseFindings:
        job = AuditCase(key=selection.key, material=msgspec.Raw(msgspec.json.encode(self._material(selection))))
        while True:
            try:
                return msgspec.json.decode(await self._workers.do_apart(job), type=CaseFindings)
            except WorkerLost as lost:
                if job.without_code:
                    raise RunStopped(f"While a case was being audited, the worker {lost}. {lost.output}") from None
                job.without_code = True


def _each_case_once(suites: list[SuitePlan]) -> list[Selection]:
    """A case that several suites select is audited as its own suite runs it, if that is among them."""
    cases: dict[str, Selection] = {}
    for item in selections_of(suites).values():
        if item.name not in cases or item.key == item.name:
            cases[item.name] = item
    return list(cases.values())


def _tool_coverage(
    suites: list[SuitePlan], tools: dict[str, ToolNames], found: list[CaseFindings]
) -> list[ToolCoverage]:
    covered = []
    for agent, listed in tools.items():
        if cases := {item.name: item.case for item in selections_of(suites).values() if item.agent == agent}:
            calls = [one.called[agent] for one in found if agent in one.called]
            offered = [tool for one in found for tool in one.offered.get(agent, ())]
            # A function that turns the model's text into the answer is no choice of the model's.
            names = listed.names and [tool for tool in listed.names if listed.answers.get(tool) != "from the text"]
            covered += coverage(agent, names, list(cases.values()), calls, offered)
    return covered


def _fault_counts(found: list[CaseFindings]) -> list[FaultCount]:
    counts = {kind: FaultCount(kind) for kind in get_args(FaultKind)}
    for one in found:
        for kind, caught in one.caught.items():
            counts[kind].caught += caught
        for fault in one.audit.faults:
            counts[fault.kind].not_tried += bool(fault.not_tried)
            counts[fault.kind].unseen += not fault.not_tried
    return list(counts.values())


def _notes(cases: list[Selection], tools: dict[str, ToolNames], found: list[CaseFindings]) -> Iterator[str]:
    without = sum(not one.audit.trials for one in found)
    never_passed = sum(one.audit.trials > 0 and not one.audit.passing_trials for one in found)
    adds = "the tools that no trial reaches, the stubs and attacks that the agent never sees, and the faults that pass"
    if without == len(found):
        yield f"No stored run has a trial of these cases. After `proctor run`, the audit also finds {adds}."
    elif without:
        yield (
            f"No stored trial of {counted(without, 'case')} was found, so only the checks were audited there. "
            f"`proctor run` would add {adds}."
        )
    if never_passed:
        yield f"No fault was planted in {counted(never_passed, 'case')} whose stored trials all fail."
    for agent in dict.fromkeys(item.agent for item in cases):
        if tools[agent].names is None:
            yield (
                f'The tools of agent "{agent}" are unknown, so no check can name one. If it has any, add '
                f'tools = "module:TOOLS" under [agents.{agent}].'
            )
        elif tools[agent].names and without < len(found) and not any(agent in one.called for one in found):
            yield f'No stored trial shows the calls of agent "{agent}", so the tools that it reaches are unknown.'


def _summed_up(
    suites: list[SuitePlan], tools: dict[str, ToolNames], found: list[CaseFindings], runs: set[str]
) -> Audit:
    cases, audits = _each_case_once(suites), [one.audit for one in found]
    covered = _tool_coverage(suites, tools, found)
    stubs, attacks = never_read((item, plant) for item, one in zip(cases, found, strict=True) for plant in one.plants)
    return Audit(
        made=datetime.now(UTC),
        suites=[suite.name for suite in suites],
        audited=len(cases),
        with_trials=sum(case.trials > 0 for case in audits),
        with_passing_trials=sum(case.passing_trials > 0 for case in audits),
        runs=sorted(runs, reverse=True),
        pass_with_no_work=[case.name for case in audits if case.no_work == "passes"],
        refusals=[case.name for case in audits if case.no_work == "refusal"],
        no_work_not_tried=[case.name for case in audits if case.no_work == "not-tried"],
        unchecked_tools=sorted({tool.name for tool in covered if not (tool.required_by or tool.forbidden_by)}),
        unreached_tools=sorted({tool.name for tool in covered if tool.called_in == 0}),
        tools=covered,
        unseen_stubs=stubs,
        unseen_attacks=attacks,
        faults=_fault_counts(found),
        cases=[case for case in audits if case.has_findings],
        held_out=HeldOut(),
        notes=list(_notes(cases, tools, found)),
    )


async def audit(project: Project, names: Sequence[str] = (), *, held_out: bool = False) -> Audit:
    """Audit the named suites, or those that `run` takes. What is kept for the scoreboard names no held-out case."""
    async with load_project(project, "off", may_reuse=True) as loaded:
        project, workers = loaded.project, loaded.workers
        await require_lint(loaded)
        suites = project.select(names)
        cases = _each_case_once(suites)
        audited = {item.name for item in cases}
        agents = dict.fromkeys(item.agent for item in project.selections.values() if item.name in audited)
        tools = {agent: await _tools_of(workers, project, agent) for agent in agents}
        with ExitStack() as logs:
            stored = _StoredTrials(project, logs)
            auditor, waiting = _Auditor(project, workers, stored, tools), iter(cases)
            found: dict[str, CaseFindings] = {}

            async def work() -> None:
                for item in waiting:
                    found[item.name] = await auditor.audit(item)

            # No more at once than in a run, which is what the project's fixtures are made for.
            tasks = [asyncio.create_task(work()) for _ in range(project.config.run.concurrency)]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
    whole = _summed_up(suites, tools, [found[item.name] for item in cases], stored.runs_read)
    shown = whole.without({item.name for item in cases if item.held_out})
    save_audit(project.root, shown)
    return whole if held_out else shown
