"""The reasons for a verdict.

A finding on single cases gets its level and its words in verdict/cases.py. Reports show a new kind with no change.
"""

from typing import Literal

from msgspec import Struct

from proctor.redaction import redact

Level = Literal["fail", "error", "warn", "info"]

FindingKind = Literal[
    # What the change did to its own cases and settings.
    "bar", "acceptance",
    # The regression test's findings on the cases as a whole.
    "slip", "drift",
    # Findings on single cases: the rule that blocked them, or else their status.
    "safety", "pinned", "strict", "regressed", "worse-on-same-answers", "tool-fails", "errors-more",
    "worse-than-accepted", "check-fails",
    "failed", "fails-on-main", "base-moved", "undecided", "drifted", "errored", "unscored",
    "known-failure", "accepted", "fixed", "flaky",
    # Findings on suites.
    "floor", "errors", "cost",
    # How the run was measured.
    "stopped", "no-baseline", "note",
    # What a lane adds.
    "contract", "reused", "override", "next",
]  # fmt: skip
"""In the order in which a run lists them."""


class Finding(Struct, omit_defaults=True):
    """One reason for the verdict. No logic reads its words."""

    kind: FindingKind
    level: Level
    message: str
    """For people. If it is about cases, it reads on from their count: "2 cases" + " regressed".

    It is in Proctor's own words, unless the kind is "stopped". That message is an error's, and history leaves it out.
    It names no case, since a case may be held out later.
    """
    cases: list[str] = []
    """The keys of the cases that it is about."""
    suites: list[str] = []
    """The names of the suites that it is about as a whole."""
    detail: str = ""
    """What someone else wrote, such as an error. Reports show it after the message, and history leaves it out."""

    def __post_init__(self) -> None:
        self.message, self.detail = redact(self.message), redact(self.detail)

    @property
    def text(self) -> str:
        """The message with its detail."""
        return f"{self.message.removesuffix('.')}: {self.detail}" if self.detail else self.message
