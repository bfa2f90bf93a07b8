"""The faults of an agent's own model clients, which the agent or its framework may hide."""

from dataclasses import dataclass

from proctor.errors import RunStopped, TrialError


@dataclass(eq=False)
class Outage:
    fault: TrialError | RunStopped | None
    """None while only an error's status is known, and for good if the error turns out to be the agent's own."""
    asker: tuple[str, str] | None
    """The model and system prompt of the request, or None for one that is no conversation, such as an embedding."""
    began: float
    """When the request was sent."""
    was_reported: bool = False
    """A model has since been given a tool's result, which may be the news of this fault."""


class Outages:
    """The provider faults of one turn that no retry or fallback has made good."""

    def __init__(self) -> None:
        self._open: list[Outage] = []

    @property
    def worst(self) -> TrialError | RunStopped | None:
        """The fault to report, if there is one. One that stops the run goes before one that errors the trial."""
        faults = (each.fault for each in self._open if each.fault)
        return max(faults, key=lambda fault: isinstance(fault, RunStopped), default=None)

    def add(self, outage: Outage) -> None:
        self._open.append(outage)

    def retried_by(self, asker: tuple[str, str] | None, *, brings_results: bool) -> list[Outage]:
        """The faults that an answer to a request which begins now would make good.

        A model that only hears of a tool's failure is no fallback for that tool's model. From then on, only the
        model that failed can make the fault good, when the tool is tried again.
        """
        if brings_results:
            for outage in self._open:
                outage.was_reported = True
            return []
        return [
            outage
            for outage in self._open
            if outage.asker == asker or (asker and outage.asker and not outage.was_reported)
        ]

    def make_good(self, outages: list[Outage]) -> None:
        for outage in outages:
            if outage in self._open:
                self._open.remove(outage)
