"""What `run` and `gate` share: lint first, a store for the trials, and the record at the end."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from time import monotonic
from typing import Literal

import msgspec
from msgspec import structs

from proctor.cases.selection import SuitePlan, selections_of
from proctor.errors import SetupError
from proctor.git import TreeState
from proctor.lint import find_problems
from proctor.project.project import Project, is_a_record
from proctor.results import Comparison, Finding, JudgePolicy, PromptVersion, Run, SuiteResult
from proctor.runner.fingerprint import fingerprint
from proctor.runner.local import Executor, LocalExecutor, local_executor
from proctor.runner.model_notes import is_metered, model_findings
from proctor.runner.request import OnProgress, RunRequest
from proctor.runner.resume import START, Start, find_resumable, new_start, refuse_changes
from proctor.runner.shards import shard_notes
from proctor.runner.trials import Trials
from proctor.store import history
from proctor.store.files import digest
from proctor.store.trials import TrialLog
from proctor.verdict import worst
from proctor.verdict.baselines import find_baselines, hold_regressed

Command = Literal["run", "gate", "rescore", "sweep"]

SAFETY_ROUNDS = 3
RECORDED_ROUNDS = 5


class Session:
    """One run in the making. `begin` opens its store, and `end` gives its record."""

    def __init__(
        self, project: Project, command: Command, request: RunRequest, local: LocalExecutor, stack: AsyncExitStack
    ) -> None:
        self.project = project
        self.command = command
        self.local = local
        self.stack = stack
        self._began = monotonic()
        self.resumed = find_resumable(project.store, command, request) if request.resume else None
        how = {"concurrency": request.concurrency, "executor": request.executor}
        self.request = structs.replace(self.resumed.request, **how) if self.resumed else request
        if project.prompt_texts and (self.request.record or command == "gate"):
            raise _swapped_prompt()
        if self.request.recordings:
            local.use_recordings(self.request.recordings)
        self.tree: TreeState | None = project.repository.state() if project.repository else None

    async def begin(self, suites: list[SuitePlan], on_progress: OnProgress | None, base: str | None = None) -> Trials:
        self.suites, selections = suites, selections_of(suites)
        marks = fingerprint(self.project, selections, self.tree) | {"the base commit": base or ""}
        if self.resumed:
            refuse_changes(self.resumed, marks)
        self.start: Start = self.resumed or new_start(self.command, self.request, marks)
        self.log: TrialLog = self.stack.enter_context(self.project.store.writer(self.start.id, self.local.pool.redact))
        if self.resumed and self.project.store.has_ended(self.start.id):
            self.log.forget_errors()
        self.log.set_note(START, msgspec.json.encode(self.start))
        concurrency = self.request.concurrency or self.project.config.run.concurrency
        self.trials = Trials(selections, self.log, await self._executor(concurrency), concurrency, on_progress)
        self.local.pool.charge(self.trials.uses)
        return self.trials

    async def _executor(self, concurrency: int) -> Executor:
        if self.request.executor == "ray":
            from proctor.runner.ray_executor import ray_executor

            return await self.stack.enter_async_context(ray_executor(self.project, self.local.pool, concurrency))
        return self.local

    def rounds(self, usual: int) -> dict[str, int]:
        """How many whole rounds each case gets before any rerun."""
        rounds = self.request.runs or (RECORDED_ROUNDS if self.request.record else usual)
        for_safety = rounds if self.request.runs and self.command != "gate" else max(rounds, SAFETY_ROUNDS)
        return {key: for_safety if item.safety else rounds for key, item in self.trials.selections.items()}

    def judge_policy(self) -> JudgePolicy | None:
        judged = any(expect.judge for item in self.trials.selections.values() for expect in item.case.expects)
        return self.local.judge.policy if judged else None

    def end(self, suites: list[SuiteResult], findings: list[Finding], comparison: Comparison | None = None) -> Run:
        made = self.trials.made
        if self.trials.stopped:
            findings = [*findings, Finding("stopped", "error", self.local.pool.redact_text(self.trials.stopped))]
        if policy := self.judge_policy():
            findings = [*findings, *self._weigh_judge(policy, suites)]
        uses, recordings = self.trials.uses, self.local.pool.table.settings.recordings
        if self.command in ("run", "gate"):
            findings = [
                *findings,
                *model_findings(
                    self.trials.selections,
                    self.trials.by_case(),
                    route=self.request.route,
                    recordings=recordings,
                    judge=policy,
                ),
            ]
        run = Run(
            id=self.start.id,
            command=self.command,
            verdict=worst(findings),
            started=self.start.started,
            seconds=round(monotonic() - self._began, 3),
            commit=self.tree.commit if self.tree else None,
            dirty=self._is_dirty(),
            lane=self.request.lane,
            route=self.request.route,
            shard=self.request.shard,
            shard_notes=self.request.shard and shard_notes(self.project, self.request, self.suites, self.trials),
            agent_calls=0 if self.command == "rescore" else len(made),
            control_calls=sum(slot.control for slot in made),
            judge_calls=sum(use.calls for use in uses if use.role == "judge"),
            uses=uses,
            judge=policy,
            prompts=self._keep_prompts(),
            comparison=comparison,
            findings=findings,
            suites=suites,
        )
        if self.local.pool.has_replayed or (recordings == "replay" and any(map(is_metered, uses))):
            run.mark_replayed()
        self._annotate(run)
        return run

    def _weigh_judge(self, policy: JudgePolicy, suites: list[SuiteResult]) -> list[Finding]:
        """Say what people's labels make of the judge's scores."""
        from proctor.judge.calibration import calibration_status, corrected_score

        status = calibration_status(self.project.root, policy, self.project.config.calibration)
        for suite in suites:
            suite.corrected = corrected_score(status, suite, self.trials.selections)
        return [Finding("note", "warn", status.sentence)] if status.lapsed else []

    def save(self, run: Run) -> None:
        self.log.index()
        if self.request.record and not self.request.shard:
            record_run(self.project, run)
        self.project.store.save(run)

    def _is_dirty(self) -> bool:
        if not self.tree or not self.project.repository:
            return False
        paths = (self.project.repository.root / path for path in self.tree.modified + self.tree.untracked)
        return any(path.suffix != ".pyc" and not is_a_record(path, self.project.root) for path in paths)

    def _keep_prompts(self) -> dict[str, PromptVersion]:
        versions = {}
        for agent in sorted({item.agent for item in self.trials.selections.values()}):
            if (text := self.project.prompt(agent)) is not None:
                file = self.project.config.agents[agent].prompt or ""
                versions[agent] = PromptVersion(file, digest(text.encode()), agent in self.project.prompt_texts)
                self.log.set_note(f"prompt:{versions[agent].hash}", text.encode())
        return versions

    def _annotate(self, run: Run) -> None:
        """Add what only the project knows: each suite's route, and where each troubled case is written."""
        config, redact = self.project.config, self.local.pool.redact_text
        for suite in run.suites:
            if (suite.role or "agent") in config.roles:
                suite.route = config.table.routes(suite.role or "agent")[0]
            for case in suite.cases:
                if case.reason:
                    case.reason, case.error = redact(case.reason), redact(case.error)
                if case.status != "passed":
                    origin = self.project.origin(self.trials.selections[case.key])
                    case.file, case.line = origin.document.file, origin.document.line(origin.path)


def _swapped_prompt() -> SetupError:
    return SetupError.of("A run with a swapped prompt cannot be gated or recorded.", "Save the prompt in its file.")


def record_run(project: Project, run: Run) -> None:
    """Write a run to the history, marking the cases whose baseline must not move to it."""
    if any(prompt.swapped for prompt in run.prompts.values()):
        raise _swapped_prompt()
    earlier = (other for other in project.history() if other.id != run.id)
    hashes = {key: case.hash for key, case in run.cases.items()}
    hold_regressed(run, find_baselines(earlier, hashes, run.judge, existing=project.selections))
    history.record(project.root, run)


@asynccontextmanager
async def open_session(project: Project, command: Command, request: RunRequest) -> AsyncIterator[Session]:
    async with AsyncExitStack() as stack:
        local = await stack.enter_async_context(local_executor(project))
        if errors := [problem for problem in await find_problems(project, local.agent) if not problem.warning]:
            raise SetupError(*errors)
        yield Session(project, command, request, local, stack)
