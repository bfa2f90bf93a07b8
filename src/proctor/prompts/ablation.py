"""`prompt ablate`: drop one section of a prompt at a time, and see which ones carry the score."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from msgspec import structs

from proctor.analysis.plan import trial_bill
from proctor.cases import Selection
from proctor.cases.selection import SuitePlan, selections_of
from proctor.errors import RunStopped, SetupError
from proctor.gate.regression import run_test
from proctor.models.spending import total_uses
from proctor.project.project import Project
from proctor.prompts.ablation_report import Ablation, AblationCost, Effect, SectionResult, Shortened
from proctor.prompts.lookup import PromptFile, find_prompt, prompt_hash
from proctor.prompts.sections import Section, sections_of, without
from proctor.results.progress import OnProgress
from proctor.results.trial import Outcome
from proctor.runner.request import RunRequest
from proctor.runner.run import USUAL_ROUNDS
from proctor.runner.scheduler import Scheduler
from proctor.runner.session import RECORDED_ROUNDS, SAFETY_ROUNDS, Session, open_session, own_host
from proctor.runner.workers import Workers, setup_for
from proctor.stats.ledger import SMALLEST_LANE
from proctor.stats.protocol import Decision
from proctor.store.trial_log import TrialLog
from proctor.verdict.cases import tally
from proctor.verdict.suites import MAX_ERROR_SHARE

_BYTES_A_TOKEN = 4

_Outcomes = dict[str, list[Outcome]]


def _mean(outcomes: _Outcomes, rounds: int) -> float | None:
    scores = ([trial.score for trial in case[:rounds] if trial.score is not None] for case in outcomes.values())
    means = [fmean(case) for case in scores if case]
    return fmean(means) if means else None


def _error_share(outcomes: _Outcomes) -> float:
    return fmean(trial.status == "errored" for case in outcomes.values() for trial in case)


def _input_tokens(outcomes: list[Outcome], role: str) -> float | None:
    """For one model call of the agent."""
    uses = [use for outcome in outcomes for use in outcome.uses if use.role == role and use.answered_calls]
    counts = [use.usage.input_tokens / use.answered_calls for use in uses if use.usage]
    return median(counts) if counts else None


class _Study:
    def __init__(
        self, session: Session, prompt: PromptFile, suites: list[SuitePlan], rounds: int, on_progress: OnProgress | None
    ) -> None:
        self.session = session
        self.project = project = session.project
        self.prompt = prompt
        self.rounds = rounds
        self.full_rounds = max(rounds, RECORDED_ROUNDS)
        self.scratch = Path(session.loaded.stack.enter_context(TemporaryDirectory(prefix="proctor-ablation-")))
        self.on_progress = on_progress
        self.text = project.prompt(prompt.agent) or ""
        self.sections = sections_of(self.text)
        if len(self.sections) < 2:
            fix = "Give it Markdown headings, such as Role, Task, Constraints, Format and Examples."
            raise SetupError.of("The prompt has no sections to tell apart.", fix, prompt.file)
        # Shortening a prompt is tuning it, so held-out cases have no say.
        self.cases: dict[str, Selection] = {
            key: item for key, item in selections_of(suites).items() if item.agent == prompt.agent and not item.held_out
        }
        if not self.cases:
            raise SetupError.of(f'No selected case tunes the agent "{prompt.agent}".', "Name a suite that runs it.")
        self.tried: list[Scheduler] = []
        self.full: _Outcomes = {}

    def planned(self, rounds: int) -> dict[str, int]:
        return {key: max(rounds, SAFETY_ROUNDS) if item.guarded else rounds for key, item in self.cases.items()}

    def cost(self) -> AblationCost:
        sections, size = len(self.sections), len(self.cases)
        alone, whole = sum(self.planned(self.rounds).values()), size * self.full_rounds
        reruns = int(self.project.config.gate.reruns * max(size, SMALLEST_LANE))
        least = whole + sections * alone
        most = least + sections * reruns + (sections + 1) * (whole + reruns)
        return AblationCost(sections, size, least, whole, most, trial_bill(self.project).cost(1))

    @asynccontextmanager
    async def trials_of(self, text: str, rounds: int) -> AsyncIterator[Scheduler]:
        """Trials with `text` for the prompt. None enters the run store, so none can pass for a run's."""
        loaded, concurrency = self.session.loaded, self.session.concurrency
        setup = structs.replace(setup_for(self.project), prompts={self.prompt.agent: text})
        host = own_host(self.project, loaded.environment, concurrency)
        async with aclosing(Workers(host, setup, loaded.share, self.project.config)) as workers:
            with TrialLog(self.scratch / f"{len(self.tried)}.db", write=True) as log:
                trials = Scheduler(self.cases, log, workers, concurrency, self.on_progress)
                self.tried.append(trials)
                await trials.make_rounds(self.planned(rounds))
                if trials.stopped:
                    raise RunStopped(trials.stopped)
                yield trials

    async def effect_of(self, dropped: list[Section], rounds: int) -> Effect:
        text = without(self.text, dropped)
        recorded = {key: [seen for o in case if (seen := o.observation)] for key, case in self.full.items()}
        settings = self.project.config.gate.test
        async with self.trials_of(text, rounds) as trials:
            decision = await run_test(trials, recorded, settings, rounds=rounds)
        if decision is None:
            raise RunStopped(trials.stopped)
        outcomes = trials.by_case()
        effect = self.weigh(decision, outcomes)
        effect.mean = _mean(outcomes, rounds)
        effect.tokens, effect.tokens_measured = self.tokens_saved(text, outcomes)
        return effect

    def weigh(self, decision: Decision, outcomes: _Outcomes) -> Effect:
        findings = [finding for finding in (decision.hard, decision.soft) if finding]
        failed = [key for key, item in self.cases.items() if item.guarded and _ever_failed(outcomes[key])]
        # As in a gate, one failure of a safety or pinned case is enough, if the whole prompt has none.
        broken = [key for key in failed if not _ever_failed(self.full[key])]
        suspects = [key for finding in findings for key in finding.suspects]
        if decision.regressed or broken:
            named = [key for finding in findings for key in finding.worse] + broken
            return Effect("worse", list(dict.fromkeys(named or suspects)))
        unscored = [key for key in self.cases if not tally(outcomes[key]).runs]
        if unscored or _error_share(outcomes) > MAX_ERROR_SHARE:
            return Effect("undecided", unscored, why="too many trials errored", errored=True)
        if undecided := [finding for finding in findings if finding.outcome == "undecided"]:
            calls = max(finding.calls_to_decide or 1 for finding in undecided)
            return Effect("undecided", list(dict.fromkeys(suspects)), why=f"about {calls:,} more trials would decide")
        if shaky := [key for key in failed if tally(self.full[key]).passes]:
            return Effect("undecided", shaky, why="a safety or pinned case fails now and then with it too")
        return Effect("not-worse", smallest_drop=decision.hard.smallest_drop)

    def tokens_saved(self, text: str, outcomes: _Outcomes) -> tuple[int, bool]:
        savings = []
        for key, item in self.cases.items():
            before, after = (_input_tokens(side[key], item.role or "agent") for side in (self.full, outcomes))
            if before and after:
                savings.append(before - after)
        if savings and median(savings) >= 1:
            return round(median(savings)), True
        return round((len(self.text.encode()) - len(text.encode())) / _BYTES_A_TOKEN), False

    async def shorten(self, spare: dict[Section, SectionResult]) -> Shortened | None:
        """Two sections may say the same, so that each can go but not both. Then the largest goes first."""
        sections = sorted(spare, key=lambda section: -spare[section].without.tokens)
        effect = all_gone = await self.effect_of(sections, self.full_rounds)
        dropped = sections if effect.outcome == "not-worse" else []
        for section in () if dropped else sections:
            trying = [*dropped, section]
            found = all_gone if trying == sections else await self.effect_of(trying, self.full_rounds)
            if found.outcome == "not-worse":
                dropped, effect = trying, found
            else:
                spare[section].together = found
        if len(dropped) == len(self.sections):
            raise RunStopped(
                "The cases pass as well with no prompt at all, so they cannot tell which sections matter. "
                "The agent must read context.prompt, or call load_prompt, in each trial; if it does, add cases."
            )
        titles = [section.title for section in self.sections if section in dropped]
        return Shortened(titles, without(self.text, dropped), effect) if dropped else None

    async def fill(self, result: Ablation) -> None:
        async with self.trials_of(self.text, self.full_rounds) as trials:
            self.full = trials.by_case()
        result.mean = _mean(self.full, self.full_rounds)
        if _error_share(self.full) > MAX_ERROR_SHARE or not result.mean:
            made = [trial for case in self.full.values() for trial in case]
            reason = min(made, key=lambda trial: trial.status != "errored").reason
            raise RunStopped(f"The whole prompt has no score to compare with: {reason}")
        for section, found in zip(self.sections, result.sections, strict=True):
            found.without = await self.effect_of([section], self.rounds)
        pairs = zip(self.sections, result.sections, strict=True)
        if spare := {section: found for section, found in pairs if found.without.outcome == "not-worse"}:
            result.shortened = await self.shorten(spare)


def _ever_failed(outcomes: list[Outcome]) -> bool:
    return any(outcome.status == "failed" for outcome in outcomes)


async def ablate(
    project: Project,
    agent: str | None = None,
    *,
    suites: Sequence[str] = (),
    smoke: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    approve: Callable[[AblationCost], bool] = lambda _: True,
    on_progress: OnProgress | None = None,
) -> Ablation:
    """`approve` is told the cost before any call is made. If it says no, every section stays undecided."""
    prompt = find_prompt(project, agent)
    async with open_session(project, "run", RunRequest(runs=runs, concurrency=concurrency)) as session:
        study = _Study(session, prompt, session.project.select(suites, smoke=smoke), runs or USUAL_ROUNDS, on_progress)
        untried = [SectionResult(part.title, Effect("undecided", why="not tried")) for part in study.sections]
        result = Ablation(file=prompt.file, hash=prompt_hash(study.text), cost=study.cost(), sections=untried)
        if not approve(result.cost):
            return result
        try:
            await study.fill(result)
        except RunStopped as stop:
            result.stopped = str(stop)
        made = [outcome for trials in study.tried for outcome in trials.made.values()]
        result.agent_calls, result.uses = len(made), total_uses(use for outcome in made for use in outcome.uses)
        return result
