"""What `why` found: the edits behind a red run, and the cases that it could not put down to any."""

from typing import Literal

from msgspec import Struct

EditKind = Literal["edited", "added", "deleted", "renamed", "replaced"]
"""All but the first are of a whole file. One is "replaced" if it has no lines to speak of, or too many."""


class Place(Struct, kw_only=True):
    """One edit, where a reader can find it."""

    file: str
    """From the project's folder."""
    first_line: int
    last_line: int
    """In the code that was red. Lines that were deleted are known by the line that follows them."""
    kind: EditKind = "edited"
    diff: str = ""
    """The old lines after "-" and the new ones after "+". That of a long edit is cut short."""

    def __str__(self) -> str:
        if self.kind != "edited":
            return f"{self.file} ({self.kind})"
        last = f"-{self.last_line}" if self.last_line > self.first_line else ""
        return f"{self.file}:{self.first_line}{last}"


class Pairs(Struct):
    """Fresh pairs of trials, each of which had one trial with an edit and one without it."""

    count: int = 0
    failed_with: int = 0
    failed_without: int = 0
    same_answers: bool = False
    """Both trials of every pair had the same answers from the model."""

    def __str__(self) -> str:
        pairs = f"{self.count} {'pairs on the same model answers' if self.same_answers else 'fresh pairs'}"
        return f"In {pairs}, {self.failed_with} trials failed with it and {self.failed_without} with it undone."


class Cause(Place, kw_only=True):
    cases: list[str]
    evidence: Pairs
    harm: int = 1
    """Causes with the same number do their harm only together."""
    inseparable: bool = False
    """It was undone along with the others of its harm, since the agent does not run with only some of them."""
    commit: str | None = None
    subject: str = ""
    """The commit that made the edit, where commits were searched."""


Reason = Literal["provider-moved", "base-as-bad", "not-reproduced", "unconfirmed", "stopped", "cannot-run", "new-cases"]


class Unexplained(Struct, omit_defaults=True):
    """Cases for which no edit was found. Only "provider-moved" is an answer; the other reasons are "could not tell"."""

    cases: list[str]
    reason: Reason
    message: str
    next_step: str = ""
    """What it would take to tell."""
    suspects: list[Place] = []
    """Edits that the trials point to, and that fresh pairs have not confirmed."""
