"""One trial's answers: those that it was handed, and those that it got."""

from proctor.models.answers.kept import Destination
from proctor.models.exchange import Answer, ProviderCall


class Tape:
    """Its methods may be called from any thread."""

    def find(self, role: str, destination: Destination, call: ProviderCall) -> Answer | None:
        """Return the kept answer to a request, or None if the request is to be sent.

        Where no request may be sent, a miss raises `TrialError`, which the caller gives to `Meter.note`.
        """
        return None

    def add(self, role: str, destination: Destination, call: ProviderCall, answer: Answer) -> None:
        """Keep the answer to a request that `find` had none for. Failed attempts are not added."""
