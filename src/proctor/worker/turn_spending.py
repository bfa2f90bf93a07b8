"""What each turn of a trial spent on models, by the trial's meter."""

from msgspec import structs

from proctor.models.pool import Meter
from proctor.models.spending import cost_since
from proctor.transcripts.transcript import ModelUse, Transcript, Usage


class TurnSpending:
    def __init__(self, meter: Meter, role: str) -> None:
        """`role` is the agent's."""
        self._meter = meter
        self._role = role
        self._uses_before = meter.uses
        self._reused_before = 0
        self._without_requests: list[Transcript] = []
        self._has_requests = False

    def begin_turn(self) -> None:
        self._uses_before = self._meter.uses
        self._reused_before = self._meter.tape.answers_reused if self._meter.tape else 0

    @property
    def seconds_saved(self) -> float:
        """The time that the models would have taken for the answers that this turn reused."""
        return self._meter.tape.seconds_saved(self._reused_before) if self._meter.tape else 0.0

    def add_to(self, turn: Transcript) -> None:
        """Give a turn its tokens, cost and models. What the agent reports of itself holds only if none was seen."""
        before, now = self._uses_before, self._meter.uses
        if now is not before:
            turn.usage = _usage_since(before, now) or turn.usage
            turn.cost = cost_since(before, now)
            answering = [use for use in now if use.role == self._role] or now
            turn.model = ", ".join(sorted({model for use in answering for model in use.model.split(", ")} - {""}))
        if now is before and turn.usage is None and turn.cost is None:
            self._without_requests.append(turn)
        else:
            self._has_requests = True

    def end_conversation(self) -> None:
        """Once any turn shows that the agent's requests are seen, a turn with none was free and not unknown."""
        if self._has_requests:
            for turn in self._without_requests:
                turn.cost = 0.0


def _usage_since(before: list[ModelUse], after: list[ModelUse]) -> Usage | None:
    if any(use.usage is None for use in after):
        return None
    old, new = (structs.astuple(sum((use.usage for use in uses if use.usage), Usage())) for uses in (before, after))
    return Usage(*(total - earlier for total, earlier in zip(new, old, strict=True)))
