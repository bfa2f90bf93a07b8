"""The result of `why`."""

from msgspec import Struct

from proctor.results.causes import Cause, Unexplained
from proctor.results.run import RequestCounts
from proctor.transcripts.transcript import ModelUse


class Explanation(Struct, kw_only=True):
    format: int = 1
    run: str
    """The id of the red run."""
    base: str
    """The commit that its code was compared with."""
    causes: list[Cause]
    unexplained: list[Unexplained]
    held_out: list[str]
    """Those of the cases that a report only counts."""
    trials: int
    resumed_trials: int
    """Those that an earlier search of the same run had made. They are not in the costs."""
    uses: list[ModelUse]
    model_requests: RequestCounts
    seconds: float

    @property
    def exit_code(self) -> int:
        """0 if there is an answer for any of the cases, and 3 if it could not tell."""
        return 0 if self.causes or any(one.reason == "provider-moved" for one in self.unexplained) else 3
