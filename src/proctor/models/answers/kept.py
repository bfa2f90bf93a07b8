"""What is kept of a trial's model calls."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from msgspec import Struct

from proctor.models.exchange import Answer
from proctor.models.intervals import covered_seconds

OVERLAP_SECONDS = 0.01
"""Requests that overlap by less than this follow each other, and only the clocks differ."""


class Destination(Struct, frozen=True, omit_defaults=True):
    """The provider that a request goes to."""

    address: str
    """A role's base URL, or the URL that an agent's own client asks."""
    route: str = ""
    """For a role, its first route."""


class KeptRequest(Struct, frozen=True, omit_defaults=True):
    """All that decides a request's answer."""

    destination: Destination
    path: str = ""
    body: dict[str, Any] = {}
    headers: dict[str, str] = {}
    method: str = "POST"
    hash: str = ""
    """Set where the rest does not say exactly what was sent. The request is then known by this hash of its bytes."""

    @property
    def is_of_first_format(self) -> bool:
        """Such a recording has the hash, and at most the body besides."""
        return not self.destination.address


class Moment(Struct, frozen=True, array_like=True):
    """When a request was made, in seconds since the epoch."""

    asked: float
    trial_began: float
    agent_loaded: float
    local_zone: int
    """The machine's offset from UTC, in seconds."""


class Exchange(Struct, frozen=True, omit_defaults=True):
    """A request and its answer."""

    role: str
    request: KeptRequest
    answer: Answer
    asked: datetime
    """In the time zone of the machine that asked."""
    seconds: float = 0.0
    """How long the model took."""
    trial_age: float = 0.0
    agent_age: float = 0.0
    """The seconds since the trial began, and since the agent was loaded. A request may tell the time of either."""
    not_reusable: str = ""
    """Why a gate may not reuse it. A recording replays it all the same."""

    @property
    def moment(self) -> Moment:
        asked, zone = self.asked.timestamp(), self.asked.utcoffset()
        return Moment(asked, asked - self.trial_age, asked - self.agent_age, int(zone.total_seconds()) if zone else 0)


class KeptTrial(Struct, omit_defaults=True):
    """One trial's exchanges, in the order in which they were asked."""

    number: int
    made: datetime
    """For a trial that reused answers, when the trial was made that they came from."""
    exchanges: list[Exchange] = []
    fresh_ids: list[str] = []
    """The ids in its requests that the case's other trials show to be new each time."""
    not_reusable: str = ""
    """Why a gate may reuse none of it."""
    outcome: Any = None
    """The trial's `Outcome` as plain data, since that type is in a higher layer."""

    def can_spare_the_agent(self, testing_roles: Collection[str]) -> bool:
        """Whether it has an answer to the agent that may be reused."""
        return not self.not_reusable and any(
            not (one.not_reusable or one.role in testing_roles) for one in self.exchanges
        )


class KeptCase(Struct):
    """What one file holds."""

    key: str
    hash: str = ""
    """Of the case as it was when the outcomes were scored."""
    trials: list[KeptTrial] = []
    vouched_by: str = ""
    """For main's answers, the id of the recorded run that has the file's digest. It is not in the file."""

    def trial(self, number: int) -> KeptTrial | None:
        return next((trial for trial in self.trials if trial.number == number), None)

    def put(self, trial: KeptTrial) -> None:
        """Add a trial, in place of any that has its number."""
        others = [other for other in self.trials if other.number != trial.number]
        self.trials = sorted([*others, trial], key=lambda each: each.number)


def model_seconds(exchanges: Iterable[Exchange]) -> float:
    """How long a trial waited for these answers. Requests that overlapped count once."""
    return covered_seconds((one.asked.timestamp(), one.asked.timestamp() + one.seconds) for one in exchanges)
