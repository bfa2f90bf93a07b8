"""The first step of a gate's trials: every case that main has answers for is run on them."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from proctor.baselines.by_check import tool_hash
from proctor.baselines.pooling import Baseline
from proctor.cases import Selection
from proctor.gate.plan import GatePlan
from proctor.gate.regression import Sides
from proctor.gate.reuse.kept import Kept, KeptTrials, choose_replays, usable_trials
from proctor.gate.reuse.replays import CaseScreen, Replayer, Screened
from proctor.gate.reuse.starts import Starts
from proctor.results.findings import Finding
from proctor.results.run import Tally
from proctor.results.trial import Trial
from proctor.runner.kept_answers import kept_answers
from proctor.runner.scheduler import Slot
from proctor.runner.session import Measurement
from proctor.stats.protocol import Observation
from proctor.text.wording import counted
from proctor.verdict.evidence import Ruling
from proctor.verdict.spending import trial_uses

_PACED_CASES = 8
"""So many slow cases get one replay each in real time, side by side, which takes as long as one live trial."""
_MOST_PLACES = 3
_WHY_NOT = {
    "too old": "are older than a baseline may be",
    "not main's": "are not those that main's history vouches for",
    "damaged": "are damaged, or were edited",
    "gateway edited": "are from before an edit to the files of a model gateway",
}

_log = logging.getLogger(__name__)


@dataclass
class Screening:
    """What main's kept answers showed. Each mapping is by the key under which the gate runs a case."""

    kept: dict[str, KeptTrials] = field(default_factory=dict)
    cases: dict[str, Screened] = field(default_factory=dict)
    why_not: dict[str, str] = field(default_factory=dict)
    """For each case whose answers are at hand and cannot be used."""
    held: set[str] = field(default_factory=set)
    """The cases in which main has done worse than its baseline."""
    spending_held: set[str] = field(default_factory=set)
    """On main, those whose baseline has kept its spending through a top-up, so that a rise goes on blocking."""

    @property
    def settled(self) -> dict[str, int]:
        """The cases that need no live trial, each with the number of its replays."""
        return {key: len(case.trials) for key, case in self.cases.items() if case.is_settled}

    @property
    def rulings(self) -> dict[str, Ruling]:
        return {key: case.ruling for key, case in self.cases.items() if case.ruling}


async def screen(
    measurement: Measurement, plan: GatePlan, replayer: Replayer, starts: Starts, accepted: Collection[str]
) -> Screening:
    """Replay the kept trials. Those that count become their cases' first trials, and `starts` is filled."""
    trials, screening = measurement.trials, _read(measurement, plan)
    choose_replays(screening.kept, measurement.rounds(1))
    share = measurement.session.loaded.share

    screens = {
        key: CaseScreen(
            replayer,
            trials.selections[key],
            kept,
            is_accepted=key in accepted,
            may_go_live=not trials.has(Slot(key, 1)),
        )
        for key, kept in screening.kept.items()
    }
    depend_on_timing = []

    async def try_in_real_time(key: str) -> None:
        depend_on_timing.append(await screens[key].depends_on_timing())

    def count_others(case: CaseScreen, counting: list[Trial]) -> None:
        others = [trial for trial in case.made if not any(trial is one for one in counting)]
        share.extra_trials += len(others)
        share.extra_control_trials += sum(trial.control for trial in others)
        share.extra_uses += [use for trial in others for use in trial.outcome.uses]

    async def screen_case(key: str) -> None:
        screened = screening.cases[key] = await screens[key].screen(is_paced=any(depend_on_timing))
        starts.by_case[key] = screened.starts
        count_others(screens.pop(key), [*screened.trials, *screened.of_the_base])
        for control, made in ((False, screened.trials), (True, screened.of_the_base)):
            for number, trial in enumerate(made, 1):
                slots.append(Slot(key, number, control))
                trials.keep(slots[-1], trial)
                trial.turns, trial.requests = [], []  # only outcomes stay in memory

    slots: list[Slot] = []
    paced = _slowest_of_each_path(screening.kept, trials.selections)[: min(trials.concurrency, _PACED_CASES)]
    await trials.for_each_case(paced, try_in_real_time)
    # These may have paid for a trial already, which a stop would lose if they came last.
    await trials.for_each_case(list(dict.fromkeys([*paced, *screens])), screen_case)
    await trials.make(slots)
    for case in screens.values():  # those that a stop cut short
        count_others(case, [])
    _log.info("Kept answers settle %d of the %d cases that have any.", len(screening.settled), len(screening.kept))
    return screening


def _slowest_of_each_path(kept: Mapping[str, KeptTrials], selections: Mapping[str, Selection]) -> list[str]:
    """The cases in the order in which to look for a timer, which may be in any one agent or around any one tool.

    The slowest case of each agent comes first, then the slowest of each other set of tools, and then the rest.
    """
    agents, paths, rank = set(), set(), {}
    for key in sorted(kept, key=lambda key: -kept[key].chosen[0].model_seconds):
        agent, tools = selections[key].agent, frozenset(kept[key].chosen[0].outcome.tools)
        rank[key] = (agent in agents) + ((agent, tools) in paths)
        agents.add(agent)
        paths.add((agent, tools))
    return sorted(rank, key=rank.__getitem__)


def _read(measurement: Measurement, plan: GatePlan) -> Screening:
    if not plan.reuses:
        return Screening()
    on_base = {key: plan.versions.on_base.get(key, item) for key, item in measurement.trials.selections.items()}
    keys = {item.key for item in on_base.values()}
    project, stale_days = measurement.session.project, plan.settings.stale_days
    base = plan.base.commit if plan.base else None
    mains = kept_answers(project, plan.history, keys, plan.now, stale_days, plan.edits.base.cases, base)
    screening = Screening(held={key for key, item in on_base.items() if item.key in mains.held})
    if plan.is_main and plan.rules.cost_blocks:
        screening.spending_held = {key for key, item in on_base.items() if item.key in mains.topped_up}
    for key, item in on_base.items():
        if plan.is_main and key in screening.held:
            continue  # On its own failing answers, a red main would be untouched.
        if case := mains.cases.get(item.key):
            config = plan.base_config if item.agent in plan.base_config.agents else plan.edits.ours.config
            if usable := usable_trials(case, item, config.deadline_of(item)):
                screening.kept[key] = usable
        elif why := _WHY_NOT.get(mains.missing[item.key]):
            screening.why_not[key] = why
    return screening


def with_kept_trials(sides: Sides, screening: Screening, replayer: Replayer) -> Sides:
    """Main's kept trials can prove the base sound. A case that runs on only some of them is compared with those."""
    narrowed = {
        key: _narrowed(sides.baselines[key], case.like, sides.trials.selections[key], is_held=key in screening.held)
        for key, case in screening.cases.items()
        if case.like and key in sides.baselines and screening.kept[key].is_comparable
    }
    for key in screening.spending_held & narrowed.keys():
        narrowed[key].used = sides.baselines[key].used
    reproduces_main = partial(_base_reproduces_main, screening, replayer) if screening.kept else None
    return replace(sides, baselines={**sides.baselines, **narrowed}, reproduces_main=reproduces_main)


async def _base_reproduces_main(screening: Screening, replayer: Replayer) -> bool:
    """Whether the base makes main's requests, and does as well on their answers, in every case that is tested live."""
    sides, settled = replayer.sides, screening.settled
    keys = [key for key in sides.trials.selections if key not in settled and sides.base_has(key)]
    if not all(key in screening.kept and screening.kept[key].is_comparable for key in keys):
        return False
    unproven = set(keys)

    async def prove(key: str) -> None:
        for kept in screening.kept[key].chosen:
            if not await replayer.base_reproduces(sides.trials.selections[key], kept):
                return
        unproven.discard(key)

    await sides.trials.for_each_case(keys, prove)
    return not unproven and any(one.outcome.status == "passed" for key in keys for one in screening.kept[key].chosen)


def _narrowed(baseline: Baseline, like: list[Kept], selection: Selection, *, is_held: bool) -> Baseline:
    outcomes = [one.outcome for one in like]
    if is_held:  # Its scores stay the baseline's, but the change is not to answer for what main spends.
        return structs.replace(baseline, used=trial_uses(selection, outcomes))
    tools: dict[str, Tally] = {}
    for outcome in outcomes:
        for tool in outcome.tools:
            worked = Tally(tool not in outcome.failed_tools, 1)
            tools[tool_hash(tool)] = tools.get(tool_hash(tool), Tally(0, 0)) + worked
    trials = [Observation(one.status == "passed", one.soft if baseline.scores_compare else None) for one in outcomes]
    return structs.replace(baseline, trials=trials, tools=tools, errors=0, used=trial_uses(selection, outcomes))


def reuse_notes(screening: Screening, selections: dict[str, Selection], shown: Collection[str]) -> Iterator[Finding]:
    """Say why cases were tested live: where their requests first differ, or what is wrong with their answers.

    `shown` are the places of which the report already has a diff.
    """
    differing = {key: case.difference for key, case in screening.cases.items() if case.difference}
    if count := sum(difference.role == "judge" for difference in differing.values()):
        yield Finding("note", "info", f"In {counted(count, 'case')}, only what the judge is asked is not as on main.")
    differing = {
        key: difference
        for key, difference in differing.items()
        if difference.role != "judge" and difference.place not in shown
    }
    for place, count in Counter(difference.place for difference in differing.values()).most_common(_MOST_PLACES):
        examples = (str(one) for key, one in differing.items() if one.place == place and not selections[key].held_out)
        message = f"In {counted(count, 'case')}, a request differs from main's"
        yield Finding("note", "info", message, detail=next(examples, place))
    if count := sum(case.has_unseen_calls for case in screening.cases.values()):
        message = f"{counted(count, 'case')} ran live, since the agent makes model calls that Proctor cannot read."
        yield Finding("note", "info", message)
    if count := len(screening.held - screening.kept.keys()):
        yield Finding(
            "note", "info", f"{counted(count, 'case')} ran live, since main last did worse than the baseline."
        )
    for why, count in Counter(screening.why_not.values()).items():
        message = f"The kept answers of {counted(count, 'case')} {why}. `proctor run --record` on main renews them."
        yield Finding("note", "info", message)
