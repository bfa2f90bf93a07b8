"""What the regression test is told, asks for and answers. This is plain data, and loads no numpy."""

from typing import Literal

from msgspec import Struct

from proctor.errors import SetupError

ConclusionKind = Literal["worse", "not-worse", "undecided", "base-moved"]


class Observation(Struct, frozen=True, gc=False):
    """One scored trial."""

    passed: bool  # the hard checks
    soft: float | None = None  # the mean of the soft checks, where there are any and they were scored


class TrialRequest(Struct, frozen=True, gc=False):
    """One more trial of a case, on the change or on the base commit."""

    case: str
    control: bool = False


class SequentialSettings(Struct, frozen=True):
    """How strict the test is, and what it may spend."""

    alpha: float = 0.05  # the most that the test may find a harmless change worse, over all of a lane
    drop: float = 0.05  # the fall in the mean that is worth finding
    budget: float = 12.0  # reruns, in calls a case; a lane of under 10 cases gets the allowance of 10

    def __post_init__(self) -> None:
        if not 0 < self.alpha <= 0.5:
            raise SetupError.of(f"alpha is {self.alpha}.", "Give a share above 0 and at most 0.5, such as 0.05.")
        if not 0 < self.drop < 1:
            raise SetupError.of(f"drop is {self.drop}.", "Give a share between 0 and 1: 5 points is 0.05.")
        if not 0 <= self.budget < float("inf"):
            raise SetupError.of(f"The rerun budget is {self.budget}.", "Give the trials a case, 0 or more.")


class Conclusion(Struct, frozen=True):
    """What the test found about one kind of check. No case is in two of the lists."""

    outcome: ConclusionKind
    worse: list[str] = []  # named as regressed
    suspects: list[str] = []  # drove a "worse" without being nameable, or were left undecided
    base_moved: list[str] = []  # worse than in the baseline on the base commit too
    fixed: list[str] = []  # the chance that any is named wrongly is at most alpha
    flaky: list[str] = []  # failed here, but pass too, and show no change
    net: float = 0.0  # the change of the mean, on whole rounds
    smallest_drop: float = 1.0  # the smallest slip of the mean that would be caught four times in five
    calls_to_decide: int | None = None  # when undecided: about how many more calls it would take


class Decision(Struct, frozen=True):
    """The test's answer for a lane."""

    hard: Conclusion
    soft: Conclusion | None = None  # None when there were no soft scores to compare
    rounds: int = 1  # whole rounds of the change; later trials went to suspects, and would bias a mean
    controlled: bool = False  # trials of the base commit took part in the answer
    control_broken: bool = False  # the base commit passed nothing, not even what the change passes, and was ignored

    @property
    def regressed(self) -> bool:
        return any(part is not None and part.outcome == "worse" for part in (self.hard, self.soft))
