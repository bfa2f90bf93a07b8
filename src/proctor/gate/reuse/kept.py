"""Which of main's kept trials a gate replays, and in which order."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proctor.cases import Selection
from proctor.models.answers.kept import OVERLAP_SECONDS, KeptCase, KeptTrial, model_seconds
from proctor.models.answers.playback import OnMiss, Playback
from proctor.results.trial import Outcome
from proctor.runner.kept_answers import kept_outcome
from proctor.verdict.cases import tally

_QUICK_SECONDS = 0.1
"""A trial whose own code takes no longer than this is too quick for anyone to wait for."""


@dataclass(eq=False)
class Kept:
    """One trial of main: its answers, and how it ended."""

    answers: KeptTrial
    outcome: Outcome
    is_paced: bool = False
    """Its replays wait for each answer as long as main did."""

    def playback(self, on_miss: OnMiss) -> Playback:
        return Playback(self.answers, on_miss, is_paced=self.is_paced)

    @property
    def model_seconds(self) -> float:
        return model_seconds(exchange for exchange in self.answers.exchanges if exchange.role != "judge")

    @property
    def has_parallel_requests(self) -> bool:
        spent = sum(exchange.seconds for exchange in self.answers.exchanges if exchange.role != "judge")
        return spent - self.model_seconds > OVERLAP_SECONDS

    @property
    def own_seconds(self) -> float:
        """The time of its tools and other code, which a replay takes again."""
        return self.outcome.seconds - self.model_seconds


@dataclass
class KeptTrials:
    """The trials that main has of one case."""

    all: list[Kept]
    """In the order in which they were made."""
    is_comparable: bool
    """Their outcomes are by the checks that the base commit has now."""
    mostly_fail: bool
    chosen: list[Kept] = field(default_factory=list)
    """Those to replay. The first is a passing one if there is any, since that has the most to lose."""
    live_seconds: float = 0.0
    """How long a live gate would spend on the case, and so its replays may."""

    @property
    def own_seconds(self) -> float:
        """Of its quickest trial, which is the one that imports and other trials disturbed least."""
        return min(one.own_seconds for one in self.all)

    @property
    def is_quick(self) -> bool:
        return self.own_seconds <= _QUICK_SECONDS

    def how_many_fit(self, seconds: float) -> int:
        """The number of its trials that can be replayed in that time, and at least one."""
        return len(self.all) if self.is_quick else max(1, int(seconds / self.own_seconds))

    def give_up_replays(self, seconds: float) -> None:
        """Make up for time spent waiting for a model. A trial that alone calls some tool stays chosen."""
        count = self.how_many_fit(self.live_seconds - seconds)
        self.chosen, others = self.chosen[:count], self.chosen[count:]
        for one in others:
            if not set(one.outcome.tools) <= {tool for chosen in self.chosen for tool in chosen.outcome.tools}:
                self.chosen.append(one)


def usable_trials(case: KeptCase, selection: Selection, deadline: float) -> KeptTrials | None:
    """The trials that say what main does with the case, or None if there is none. `selection` is the base's."""
    kept = [Kept(trial, kept_outcome(trial)) for trial in case.trials]
    scored = [one for one in kept if one.outcome.status != "errored"]
    # A trial that was cut off at its deadline has no answer to the request that it was waiting for.
    usable = [one for one in scored if _has_the_agents_answers(one, selection) and one.outcome.seconds < deadline]
    if not usable:
        return None
    return KeptTrials(usable, case.hash == selection.hash, tally([one.outcome for one in scored]).mostly_fails)


def _has_the_agents_answers(kept: Kept, selection: Selection) -> bool:
    return any(exchange.role not in selection.testing_roles for exchange in kept.answers.exchanges)


def choose_replays(cases: Mapping[str, KeptTrials], rounds: Mapping[str, int]) -> None:
    """Choose all of a case's trials, unless replaying them would take longer than its `rounds` would live.

    A trial that calls a tool which no chosen one calls is chosen too, as a live gate also goes looking for those.
    """
    for key, case in cases.items():
        case.live_seconds = rounds[key] * min(one.outcome.seconds for one in case.all)
        case.chosen = _most_different_first(case.all)[: case.how_many_fit(case.live_seconds)]
    called = {tool for case in cases.values() for one in case.chosen for tool in one.outcome.tools}
    for case in cases.values():
        for one in case.all:
            if not called.issuperset(one.outcome.tools):
                case.chosen.append(one)
                called.update(one.outcome.tools)


def _most_different_first(trials: list[Kept]) -> list[Kept]:
    ordered = sorted(trials, key=lambda one: one.outcome.status != "passed")
    first_of_each_path = {(one.outcome.status, one.outcome.tools): one for one in reversed(ordered)}.values()
    return sorted(ordered, key=lambda one: one not in first_of_each_path)
