"""One case's trials on both sides, and the pair of them that is most worth reading."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from proctor.results.trial import Outcome, Trial
from proctor.text.wording import as_text

CHANCE = 0.05
"""A difference is reported only if chance would give it no more often than this."""


class Failure(NamedTuple):
    """The way in which a trial went wrong."""

    checks: tuple[str, ...]
    tools: tuple[str, ...]
    crashed: bool

    @classmethod
    def of(cls, outcome: Outcome) -> "Failure":
        checks = {*outcome.failed_checks, *outcome.as_the_base_checks_it.failed_checks}
        return cls(tuple(sorted(checks)), tuple(sorted(outcome.failed_tools)), outcome.crashed)


def worst(outcomes: Sequence[Outcome]) -> list[int]:
    """The positions of the trials that went wrong in the most usual way."""
    troubled = (
        [at for at, one in enumerate(outcomes) if one.status == "failed"]
        or [at for at, one in enumerate(outcomes) if one.failed_tools]
        or [at for at, one in enumerate(outcomes) if one.score != 1]
        or range(len(outcomes))
    )
    [(usual, _)] = Counter(Failure.of(outcomes[at]) for at in troubled).most_common(1)
    return [at for at in troubled if Failure.of(outcomes[at]) == usual]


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
        bad = [of_the_change] if of_the_change else [self.change[at] for at in worst([t.outcome for t in self.change])]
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
