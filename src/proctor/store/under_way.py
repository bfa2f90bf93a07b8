"""What others can know of a run that has not ended. Its trials are locked while it goes, so this has its own file."""

from datetime import datetime

from msgspec import Struct

from proctor.results.progress import Progress
from proctor.results.run import Command

FORMAT = 1


class UnderWay(Struct, kw_only=True):
    """It has no text from a user or a model, so any page may show it."""

    format: int = FORMAT
    id: str
    started: datetime
    command: Command | None = None
    """None, like the rest, for a run that left no such file."""
    commit: str | None = None
    dirty: bool = False
    progress: Progress | None = None
