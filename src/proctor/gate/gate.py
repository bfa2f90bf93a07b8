"""`gate`: run the change, rerun what looks worse, try that on the base commit, and decide."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec import structs

from proctor.cases.selection import SuitePlan
from proctor.gate.accept import newly_accepted
from proctor.gate.bar import stricter_settings, weakened_cases, with_stricter_floors
from proctor.gate.base import Base
from proctor.gate.control import Control
from proctor.gate.manifest import Manifest, manifest_of
from proctor.gate.reruns import run_test
from proctor.project.config import CONFIG
from proctor.project.suite_files import EVALS
from proctor.results import Comparison, Finding, Run
from proctor.runner.request import OnProgress
from proctor.runner.session import Session
from proctor.runner.trials import Slot
from proctor.store.accepted import ACCEPTED, read_acceptances
from proctor.store.history import HISTORY, History
from proctor.verdict import decide
from proctor.verdict.acceptances import fitting, in_force
from proctor.verdict.baselines import find_baselines
from proctor.verdict.cases import tally
from proctor.verdict.evidence import Evidence, Rules
from proctor.verdict.suites import shortfalls

ROUNDS_BEFORE_BLAME = 3
"""For a case with nothing to compare with, and for a suite that looks to be under its floor."""


class Gate:
    def __init__(self, session: Session, base: Base | None) -> None:
        self.session = session
        self.project = project = session.project
        self.request = session.request
        self.base = base
        self.now = datetime.now(UTC)
        self.base_config = (base and base.config) or project.config
        self.settings = stricter_settings(project.config.gate, self.base_config.gate)
        replays = [config.models.recordings in ("replay", "fill") for config in (project.config, self.base_config)]
        if replays == [True, False] and not self.request.recordings:  # or a change could bring its own answers
            session.local.use_recordings("off")
        self.ours = manifest_of(project)
        self.control = Control(base, session.local.pool) if base and base.has_project else None
        if self.control:
            session.stack.push_async_callback(self.control.aclose)
        self.acceptances = read_acceptances(project.root)
        # Only the base commit's own history counts, so that a change cannot bring a baseline that suits it.
        commits = [*project.data_commits(self.base_config), base.commit] if base else []
        self.history = History(None if base else project.root, project.repository, commits)

    async def run(self, on_progress: OnProgress | None) -> Run:
        theirs = await self.base_manifest()
        suites = self.select(theirs or Manifest())
        self.trials = await self.session.begin(suites, on_progress, self.base.commit if self.base else None)
        rules = Rules(
            floor=self.settings.floor,
            strict=self.request.strict,
            undecided_blocks=self.settings.undecided == "block",
            drift_blocks=self.settings.drift == "block" and self.judge_may_block(),
            is_shard=self.request.shard is not None,
        )
        evidence = await self.gather(theirs or Manifest())
        results, findings = decide(suites, evidence, rules)
        while low := {
            key
            for _, keys in shortfalls(suites, results)
            for key in keys
            if evidence.planned[key] < ROUNDS_BEFORE_BLAME
        }:
            evidence = await self.topped_up(evidence, low)
            results, findings = decide(suites, evidence, rules)

        covered, accepted = newly_accepted(self.acceptances, self.project.selections, self.base, self.now)
        weakened = weakened_cases(theirs, self.ours, covered) if theirs else []
        findings = [*weakened, *accepted, *findings, *self.notes(theirs, evidence)]
        return self.session.end(results, findings, self.comparison(evidence))

    def judge_may_block(self) -> bool:
        if (policy := self.session.judge_policy()) is None:
            return True
        # Lint held the base's judge to its labels, so a change cannot disarm it by deleting them.
        base = self.base and self.base.config
        if base and base.gate.drift == "block" and base.judge.version == policy.version:
            return True
        from proctor.judge.calibration import calibration_status

        return calibration_status(self.project.root, policy, self.project.config.calibration).calibrated

    async def base_manifest(self) -> Manifest | None:
        """The base's cases. Reading them takes a checkout, so that is done only if they could differ from ours."""
        if not self.base or not self.control:
            return Manifest() if self.base else self.ours
        prefix = self.base.repository.prefix
        records = tuple(f"{prefix}{folder}/" for folder in (HISTORY, ACCEPTED))
        changed = [path for path in self.base.changed if not path.startswith(records)]
        sources = (f"{prefix}{EVALS}/", prefix + CONFIG)
        if any(self.project.loader.depends_on_other_files or path.startswith(sources) for path in changed):
            return await self.control.manifest()
        return self.ours

    def select(self, theirs: Manifest) -> list[SuitePlan]:
        request, ours, base_floor = self.request, self.project.config.gate.floor, self.base_config.gate.floor
        was_smoke = {key for key, standing in theirs.cases.items() if standing.smoke}
        suites = self.project.select(
            request.suites, smoke=request.smoke, only=request.only, shard=request.shard, also_smoke=was_smoke
        )
        return [with_stricter_floors(suite, theirs, ours, base_floor) for suite in suites]

    async def gather(self, theirs: Manifest) -> Evidence:
        """Make every trial that the verdicts on cases need."""
        trials, selections = self.trials, self.trials.selections
        policy = self.session.judge_policy()
        baselines = find_baselines(self.history, {key: item.hash for key, item in selections.items()}, policy)
        fitted = fitting(self.acceptances, self.project.selections, self.now)
        accepted = in_force(fitted, selections, baselines)
        control = self.control if self.settings.control and self.base and not self.base.is_the_change else None
        trials.control_executor = control
        on_base = {
            key
            for key, item in selections.items()
            if control and (was := theirs.cases.get(key)) and was.hash == item.hash
        }
        recorded = {
            key: baselines[key].trials if key in baselines else []
            for key, item in selections.items()
            if (key in baselines or key in on_base) and not item.safety and key not in accepted
        }
        planned = self.session.rounds(1)
        new = [key for key in selections if key not in recorded and key not in accepted and not selections[key].safety]
        planned |= {key: max(planned[key], ROUNDS_BEFORE_BLAME) for key in new}
        await trials.make_rounds(planned)

        decision = None
        if recorded and not trials.stopped:
            settings = self.settings.test
            if self.request.shard:  # the shards share one false-block rate
                settings = structs.replace(settings, alpha=settings.alpha / self.request.shard[1])
            same_judge = self.base_config.judge.version == self.project.config.judge.version
            rounds = min(planned[key] for key in recorded)
            decision = await run_test(trials, recorded, settings, rounds=rounds, control=control, same_judge=same_judge)

        failing = [key for key, outcomes in trials.by_case().items() if any(o.status == "failed" for o in outcomes)]
        guarded = [key for key in failing if selections[key].guarded and key in on_base and key not in accepted]
        await trials.make(Slot(key, number, True) for key in guarded for number in range(1, ROUNDS_BEFORE_BLAME + 1))
        trusted = trials.by_case(control=True) if control and not control.broken else {}
        on_base_too = {key: outcomes for key, outcomes in trusted.items() if outcomes and tally(outcomes).runs}
        uncompared = {key for key in failing if key not in baselines and key not in on_base_too}
        evidence = Evidence(
            {}, planned, accepted, baselines, on_base_too, recorded.keys() - uncompared, decision, fitted
        )
        return await self.topped_up(evidence, uncompared - accepted)

    async def topped_up(self, evidence: Evidence, keys: set[str]) -> Evidence:
        more = {key: max(rounds, ROUNDS_BEFORE_BLAME) for key, rounds in evidence.planned.items() if key in keys}
        await self.trials.make_rounds(more)
        return structs.replace(evidence, outcomes=self.trials.by_case(), planned={**evidence.planned, **more})

    def comparison(self, evidence: Evidence) -> Comparison:
        hard = evidence.decision.hard if evidence.decision else None
        return Comparison(
            base=self.base.commit if self.base else None,
            recorded=max((baseline.recorded for baseline in evidence.baselines.values()), default=None),
            controlled=bool(evidence.control),
            smallest_drop=hard.smallest_drop if hard else None,
            net=hard.net if hard else None,
        )

    def notes(self, theirs: Manifest | None, evidence: Evidence) -> Iterator[Finding]:
        recorded = self.comparison(evidence).recorded
        if recorded is None:
            instead = " Failing cases are compared with the base commit alone." if evidence.compared else ""
            how = "Make one on the main branch with `proctor run --record`, and commit evals/_history."
            yield Finding("note", "info", f"There is no baseline for these cases.{instead} {how}")
        elif self.now - recorded > timedelta(self.settings.stale_days):
            age = (self.now - recorded).days
            yield Finding("note", "warn", f"The baseline is {age} days old. Renew it with `proctor run --record`.")
        if other_judge := sum(not baseline.scores_compare for baseline in evidence.baselines.values()):
            renew = "Renew them with `proctor rescore RUN --record`."
            yield Finding(
                "note",
                "info",
                f"Another judge version scored {other_judge} baselines, so its scores were not compared. {renew}",
            )
        for problem in self.history.damaged.values():
            yield Finding("note", "warn", f"{problem.file} is left out of the baseline. {problem.message}")
        if self.control and self.control.broken:
            yield Finding(
                "note", "info", f"The base commit could not be run, so it excused nothing: {self.control.broken}"
            )
        if theirs is None or (theirs is not self.ours and theirs.unreadable):
            which = ", ".join(theirs.unreadable) if theirs else "any of its suites"
            yield Finding(
                "note",
                "warn",
                f"On the base commit, {which} could not be read whole, so edits to its cases may go unseen.",
            )
        if (config := self.project.config).judge.version != self.base_config.judge.version:
            yield Finding("note", "warn", f"This change brings judge version {config.judge.version}.")
        if self.settings.drift == "block" and not self.judge_may_block():
            yield Finding("note", "warn", "The judge is not calibrated, so drift in soft scores only warns.")
        if self.settings != self.project.config.gate:
            yield Finding(
                "note", "warn", "This change loosens [gate]. The base's stricter settings apply until it is merged."
            )
