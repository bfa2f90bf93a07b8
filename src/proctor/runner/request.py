"""What a run or a gate is asked to do."""

from typing import Literal

from msgspec import Struct, structs

from proctor.cases.selecting import Narrowing
from proctor.errors import SetupError
from proctor.models.settings import RecordingMode


class RunRequest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    suites: tuple[str, ...] = ()
    smoke: bool = False
    only: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    """The keys of the last run's failures. They are looked up at the start, so that a resumed run has the same."""
    runs: int | None = None
    """Whole rounds. By default `run` makes 2, `gate` 1, a recorded run 5, and a safety suite at least 3."""
    record: bool = False
    top_up: bool = False
    """For `run`: record it on main's kept answers, and pay only for the requests that differ."""
    shard: tuple[int, int] | None = None
    lane: str | None = None
    base: str | None = None
    strict: bool = False
    fresh: bool = False
    """For `gate`: reuse none of main's answers, and no earlier verdict."""
    recordings: RecordingMode | None = None
    """In place of the setting under [models]."""
    route: str | None = None
    """For `run`: the model that the agents use, in place of those of their roles."""
    # How the work is done, which a resumed run may change:
    concurrency: int | None = None
    executor: Literal["local", "ray"] = "local"
    resume: bool = False

    def __post_init__(self) -> None:
        if self.route and self.record:
            raise SetupError.of(
                "A run on another route cannot be a baseline.", "Put the route in [roles] to record it."
            )
        if self.top_up and self.shard:
            raise SetupError.of("A top-up cannot be sharded.", "Give each machine other suites instead.")
        for name, value in (("runs", self.runs), ("concurrency", self.concurrency)):
            if value is not None and value < 1:
                raise SetupError.of(f"{name} is {value}, which would measure nothing.", "Give 1 or more.")

    @property
    def narrowing(self) -> Narrowing:
        return Narrowing(only=self.only, tags=self.tags, kinds=self.kinds, failed=self.failed)


def what_is_measured(request: RunRequest) -> RunRequest:
    return structs.replace(request, concurrency=None, executor="local", resume=False)
