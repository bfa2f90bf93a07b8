"""One case's trials on both sides, and the pair of them that is most worth reading."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from proctor.results.trial import Outcome, Trial
from proctor.text.wording import as_text

CHANCE = 0.05
"""A difference is reported only if chance would give it no more often than this."""
_RARE = 0.25


class Failure(NamedTuple):
    """The way in which a trial went wrong."""

    checks: tuple[str, ...]
    tools: tuple[str, ...]
    crashed: bool

    @classmethod
    def of(cls, outcome: Outcome) -> "Failure":
        checks = {*outcome.failed_checks, *outcome.as_the_base_checks_it.failed_checks}
        return cls(tuple(sorted(checks)), tuple(sorted(outcome.failed_tools)), outcome.crashed)


def troubled(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The trials that failed, or else those that came nearest to it."""
    return (
        [one for one in outcomes if one.status == "failed"]
        or [one for one in outcomes if one.failed_tools]
        or [one for one in outcomes if one.score != 1]
        or list(outcomes)
    )


def usual_failure(outcomes: Sequence[Outcome], elsewhere: Mapping[Failure, int] = {}) -> Failure:
    """How a case mostly goes wrong. `elsewhere` counts the cases that go wrong in each way.

    A flaky case slips in ways of its own too, so a way that it shares with many others comes first, unless it is rare.
    """
    ways = Counter(map(Failure.of, troubled(outcomes)))
    return max(ways, key=lambda way: (elsewhere.get(way, 0) if ways[way] >= _RARE * ways.total() else 0, ways[way]))


def replies_of(trial: Trial) -> tuple[bytes, ...]:
    """What the model said at each step. The ids of its calls are left out, since they differ by chance."""
    return tuple(
        msgspec.json.encode([request.reply, [(call.tool, call.args, call.malformed) for call in request.calls]])
        for request in trial.requests
    )


def answer_of(trial: Trial) -> str:
    whole = trial.transcript
    given: Any = whole.answer or whole.output
    return trial.fault.partition("\n")[0] or ("" if given is None else as_text(given))


class CaseSides(NamedTuple):
    """Neither list is empty."""

    key: str
    base: list[Trial]
    change: list[Trial]
    shared_failure: Failure | None = None
    """The way in which it fails like other cases."""

    @property
    def failure(self) -> Failure:
        return usual_failure(
            [one.outcome for one in self.change], {self.shared_failure: 1} if self.shared_failure else {}
        )

    @property
    def is_with_kept_trials(self) -> bool:
        return self.base[0].is_kept

    def with_tools_renamed(self, new_names: Mapping[str, str]) -> "CaseSides":
        """Give the calls in the base's trials today's names, so that a mere rename is not taken for another call."""
        for trial in self.base if new_names else ():
            for call in (*trial.transcript.calls, *(call for request in trial.requests for call in request.calls)):
                call.tool = new_names.get(call.tool, call.tool)
            trial.outcome.tools = tuple(new_names.get(tool, tool) for tool in trial.outcome.tools)
            trial.outcome.failed_tools = tuple(new_names.get(tool, tool) for tool in trial.outcome.failed_tools)
        return self

    def pair(self, of_the_change: Trial | None = None) -> tuple[Trial, Trial]:
        """A typical bad trial of the change, and the good one of the base that goes the same way for longest."""
        failure, outcomes = self.failure, troubled([trial.outcome for trial in self.change])
        typical = [one for one in self.change if one.outcome in outcomes and Failure.of(one.outcome) == failure]
        bad = [of_the_change] if of_the_change else typical
        courses = {id(trial): _course(trial) for trial in (*self.base, *bad)}

        def fit(pair: tuple[Trial, Trial]) -> tuple[float, ...]:
            steps = zip(*(courses[id(trial)] for trial in pair), strict=False)
            alike = [old == new for old, new in steps]
            outcome = pair[0].outcome
            return (
                outcome.status == "passed",
                not outcome.failed_tools,
                [*alike, False].index(False),
                outcome.score or 0,
            )

        return max(((base, change) for base in self.base for change in bad), key=fit)


def _course(trial: Trial) -> Sequence[bytes]:
    return replies_of(trial) or [msgspec.json.encode((call.tool, call.args)) for call in trial.transcript.calls]
