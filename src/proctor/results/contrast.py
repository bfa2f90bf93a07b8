"""What sets a change's trials apart from the base's, in a group of cases that fail alike."""

from typing import Literal

from msgspec import Struct

from proctor.models.answers.playback import Difference, Place
from proctor.results.findings import FindingKind
from proctor.results.trial import Trial

Telling = Literal["differently", "alike", "same-replies", "unclear", "unseen", "unseen-on-one-side"]
"""What the model was told on the two sides.

"same-replies" is "alike", with a pair of trials in which the model also answered alike. "unclear" means that the trials
are too few to tell a difference from chance.
"""


class Share(Struct, frozen=True):
    count: int
    trials: int

    def __str__(self) -> str:
        return f"{self.count:,} of {self.trials:,}"

    @property
    def rate(self) -> float:
        return self.count / self.trials


class Habit(Struct, frozen=True):
    """Something that one side's trials do more often than the other's, by more than chance."""

    action: str
    """It reads on from a number of trials, such as "call find_order first"."""
    base: Share
    change: Share


class ToldDiff(Struct, frozen=True, omit_defaults=True):
    """A part of what the model was told that is one way in all the base's trials, and another in all the change's."""

    where: Place
    name: str
    """Of the tool or the setting."""
    case: str
    """The case that the lines are from."""
    lines: list[str] = []
    """Excerpts, each after "- " for the base or "+ " for the change. There are none where they may not be quoted."""
    more: int = 0
    """The lines that are left out."""

    @property
    def place(self) -> str:
        return Difference(self.where, self.name).place


class Answers(Struct, frozen=True):
    """An excerpt of how one trial of each side ended."""

    case: str
    base: str
    change: str


class Contrast(Struct, omit_defaults=True):
    """It quotes prompts, replies and tools' results. So history leaves it out, and no held-out case is in it."""

    finding: FindingKind
    cases: list[str]
    compared: int
    """How many of the cases the counts come from."""
    told: Telling
    failed_checks: tuple[str, ...] = ()
    failed_tools: tuple[str, ...] = ()
    crashed: bool = False
    is_with_kept_trials: bool = False
    """The base commit made no trial of some of the cases, so main's kept trials stand in for it there."""
    habits: list[Habit] = []
    """At most one that the base has more of, and then at most one of the change's."""
    diffs: list[ToldDiff] = []
    """In the order in which the model was told."""
    more_diffs: int = 0
    answers: Answers | None = None
    """Given where there are no diffs."""

    @property
    def story(self) -> tuple[object, ...]:
        """Two groups with the same story are one."""
        evidence = self.told, *(habit.action for habit in self.habits), *(diff.place for diff in self.diffs)
        return self.finding, self.failed_checks, self.failed_tools, self.crashed, evidence


class Row(Struct, frozen=True):
    """A step of two trials, such as a call or an answer. A side that has no such step has None."""

    label: str
    base: str | None
    change: str | None


class SideBySide(Struct):
    """One trial of each side of a case."""

    base: Trial
    change: Trial
    rows: list[Row]
    has_same_replies: bool
    """The model said the same in both, so their differences are not its doing."""
    contrast: Contrast
    """What holds over all the trials of the case."""
    other_diffs: list[ToldDiff]
    """What else these two trials' models were told differently, which may be chance."""
