"""What a trial is handed to replay, and what it tells of that afterwards."""

from typing import Literal

from msgspec import Struct

from proctor.models.answers.kept import KeptTrial

OnMiss = Literal["error", "live", "stop"]
"""What becomes of a request with no kept answer: it errors the trial, it is sent, or it ends a probe."""

Place = Literal["model", "address", "setting", "system", "tool", "result", "message", "extra", "not-reusable"]

_PLACES: dict[Place, str] = {
    "model": "the model",
    "address": "the address",
    "setting": "the setting",
    "system": "the system prompt",
    "tool": "the definition of the tool",
    "result": "the result of the tool",
    "message": "a message",
    "extra": "a request that was not made before",
    "not-reusable": "an answer that cannot be reused",
}


class Difference(Struct, frozen=True, omit_defaults=True):
    """Where a request first differs from the nearest one that is kept."""

    where: Place
    name: str = ""
    """Of the setting or the tool."""
    kept: str = ""
    now: str = ""
    """Short excerpts of both sides. Where nothing differs and the answer cannot be reused, `kept` says why."""
    role: str = ""

    @property
    def place(self) -> str:
        """A phrase by which a report can count differences, such as 'the result of the tool "find_order"'."""
        place = _PLACES[self.where]
        return f'{place} "{self.name}"' if self.name else place.replace("the tool", "a tool")

    @property
    def sentence(self) -> str:
        if self.where == "extra":
            return "The trial made no such request before."
        if self.where == "not-reusable":
            return f"The nearest answer cannot be used, since {self.kept}."
        return f"It differs in {self}."

    def __str__(self) -> str:
        if self.where in ("extra", "not-reusable"):
            return f"{self.place}: {self.kept}" if self.kept else self.place
        return f"{self.place}: {self.now or 'nothing'}, where it was {self.kept or 'nothing'}"


class Playback(Struct, omit_defaults=True):
    """How a trial gets its answers."""

    kept: KeptTrial | None = None
    """The trial is given each of its exchanges at most once. It may hold only some of those that were kept."""
    on_miss: OnMiss = "live"
    keeps: bool = False
    """The account is to hold the trial's own exchanges, whether they were reused or live."""
    is_paced: bool = False
    """Each answer takes as long as the model did, so that the agent's own timers and races go as they would live."""
    is_recording: bool = False
    """The answers are committed ones, so a role's address does not count, and every one of them may be replayed."""


class TapeAccount(Struct, omit_defaults=True):
    """What a trial did with the answers that it was handed."""

    used: list[int] = []
    unused: list[int] = []
    """Positions in the exchanges that it was handed."""
    live: dict[str, int] = {}
    """By role, the requests that were let through to a provider."""
    difference: Difference | None = None
    """That of the first request that had no answer among those that were handed."""
    stopped: bool = False
    """A probe ended at a request that it had no answer to, so its outcome says nothing of the agent."""
    kept: KeptTrial | None = None
    overlapped: bool = False
    """In a paced trial, a request came while another was waiting for its answer."""
    has_unseen_calls: bool = False
    """The trial seems to have asked a model in a way that could not be read."""
    new_ids: list[str] = []
    """Those that it sent where the kept trial had fresh ones."""
    key_names: list[str] = []
    """Where answers are kept, the variables that hold keys which the agent's own clients may need."""

    @property
    def is_exact(self) -> bool:
        """Whether the trial made the requests that it was handed, all of them and no other."""
        return bool(self.used) and not (self.unused or self.live or self.difference)
