"""The shape of a check and of its score."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from msgspec import Struct

from proctor.text.wording import join
from proctor.transcripts.transcript import Transcript

if TYPE_CHECKING:
    from proctor.checks.expect import Expect

CellFormat = Literal["text", "text or JSON", "lines", "names", "YAML", "number", "whole number", "flag"]
"""How a value is typed in one cell of a sheet. Lines and names are lists; names may also be parted by commas."""


class Score(Struct, frozen=True):
    """From 0 to 1, with a reason that names what differed."""

    value: float
    reason: str = ""

    @staticmethod
    def ok() -> "Score":
        return _OK

    @staticmethod
    def fail(reason: str) -> "Score":
        return Score(0.0, reason)

    @staticmethod
    def share(faults: list[str], out_of: int) -> "Score":
        """Credit for the parts that were right, and the faults of the others."""
        return Score(1 - len(faults) / out_of, join(faults, "; ")) if faults else _OK

    @staticmethod
    def mean(scores: "list[Score]") -> "Score":
        """Equal credit for each part, and the reasons of those that fell short."""
        short = [score.reason for score in scores if score.value < 1]
        return Score(sum(score.value for score in scores) / len(scores), join(short, "; ")) if short else _OK


_OK = Score(1.0)


class Check(Struct, frozen=True):
    """A pure function of a transcript. The class attributes tell the rest of Proctor how to treat the check."""

    name: ClassVar[str]
    """The key of `expect` that asks for this check."""
    soft_by_default: ClassVar[bool] = False
    """It adds to the case's score and does not fail it, unless the case lists it under `hard`."""
    adds_to_defaults: ClassVar[bool] = False
    """A case's list or mapping extends the one in the suite's defaults, and does not replace it."""
    applies_when_empty: ClassVar[bool] = False
    """An empty value, as in `calls: []`, still asks for the check."""
    forbids: ClassVar[bool] = False
    """A failure stands whatever the agent would have done next, so half a transcript can prove it."""
    reported_first: ClassVar[bool] = False
    """Its reason goes before those of other checks, so that it survives when a long message is cut short."""
    reason_stands_alone: ClassVar[bool] = False
    """Its reason is clear without the check's name before it, as "never called find_order" is."""
    cell_format: ClassVar[CellFormat] = "YAML"
    """How its value is typed in a suite that is a sheet."""
    placeholders_as: ClassVar[Literal["value", "text", "phrases", "pattern"]] = "value"
    """What ${name} in its value becomes: the fixture's value as it is, text, a list of texts, or an escaped pattern."""
    is_pure: ClassVar[bool] = True
    """False for the checks that call users' code or a model. Scoring awaits those, and never builds their class."""

    @classmethod
    def build(cls, value: Any, expect: "Expect", safety: bool) -> Self:
        """Make the check from `value`, which `expect` holds under its name. By default that is its only field."""
        return cls(value)

    def provable_early(self) -> Self | None:
        """As much of the check as half a transcript can fail for good."""
        return self if self.forbids or getattr(self, "everything_shown", False) else None

    def score(self, transcript: Transcript) -> Score:
        """Score what the agent did. Raise `TrialError` if the transcript cannot tell."""
        raise NotImplementedError
