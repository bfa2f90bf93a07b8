"""The terms in which every forge's reader tells what its workflows would do on an event.

Lint makes up an event on which a lane is due, and each reader simulates its workflow files on it. The result is each
call of Proctor that they hold, with whatever would keep that call from running whole or its result from counting.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from proctor.ci.workflows.shell import Flaw, FlawKind, Invocation
from proctor.errors import Problem
from proctor.files.documents import Document, KeyPath
from proctor.files.layout import CONFIG
from proctor.project.ci_settings import BEFORE_MERGE, Lane, Trigger

TRUE_BASE = "the-base-of-the-change"
"""The value that a simulation gives to CI's own variables for the base, so that it can be recognised in a command."""
REWRITE_FIX = "Write the workflow again with `proctor ci init`; it keeps your own steps."
PATH_FILTER_FIX = "Remove it: the gate answers `not-needed` by itself, from the lane's `watch`."

_HARMLESS_WITH_A_VALUE = {"-C", "--lane", "--json", "--report", "--junit", "--concurrency", "--executor", "--runs"}
_TAKES_A_VALUE = _HARMLESS_WITH_A_VALUE | {"--base", "--only", "--tag", "--kind", "--shard", "--recordings"}
_HARMLESS = _HARMLESS_WITH_A_VALUE | {"--strict", "--resume", "--fresh"}


class SimulatedEvent(Struct, frozen=True):
    """An event that lint makes up, to see whether the workflows would run `lane` on it."""

    trigger: Trigger
    lane: str
    cron: str | None = None
    needs_label: bool = False
    tag: str = ""
    """A tag that would start a release."""

    @property
    def is_before_merge(self) -> bool:
        return self.trigger in BEFORE_MERGE


class Position(NamedTuple):
    file: str
    line: int | None

    @classmethod
    def of(cls, document: Document, path: KeyPath) -> "Position":
        return cls(document.file, document.line(path))

    def problem(self, message: str, fix: str = "", *, warning: bool = False) -> Problem:
        return Problem(message, fix, self.file, self.line, warning)


class CallProblem(Struct, frozen=True):
    """A flaw in a call of Proctor, at its place in a workflow. The message reads on from the name of the lane."""

    problem: Problem
    kind: FlawKind = "other"

    @classmethod
    def at(cls, document: Document, path: KeyPath, message: str, fix: str, kind: FlawKind = "other") -> "CallProblem":
        return cls(document.problem(path, message, fix), kind)


def would_run(problems: Iterable[CallProblem]) -> bool:
    """Tell whether a job, step or call with these problems runs at all on the event."""
    return all(one.kind != "not-run" for one in problems)


def undecided_condition(document: Document, path: KeyPath, event: SimulatedEvent) -> CallProblem:
    """Report a condition that the event alone does not decide. Before a merge that is an error."""
    if event.is_before_merge:
        fix = "A skipped job counts as a success. Remove the condition: use the lane's `label` and `watch` instead."
        return CallProblem.at(document, path, "this condition can skip it", fix)
    message = "lint cannot tell whether this condition holds"
    return CallProblem(document.problem(path, message, "Check it.", warning=True))


class ProctorCall(Struct, kw_only=True):
    """A `proctor` command in a workflow's job."""

    command: str
    lane: str | None
    project: Path | None
    """The root of the project that it runs in, or None if lint cannot tell."""
    position: Position
    job: str
    needs: list[str]
    """The jobs that its job waits for."""
    is_shard: bool
    problems: list[CallProblem]
    unseen_schedule: Problem | None = None
    """On a schedule, a warning if the forge keeps schedules outside the repository, where lint cannot check them."""


class OpaqueStep(NamedTuple):
    """A script, action or remote workflow that may call Proctor where lint cannot see."""

    description: str
    position: Position


class Simulation(Struct):
    """What some workflow files would do on one event."""

    calls: list[ProctorCall] = field(default_factory=list)
    opaque_steps: list[OpaqueStep] = field(default_factory=list)


class WorkflowFiles(ABC):
    """One forge's workflow files in a repository, parsed."""

    unreadable: list[Problem]
    """Why files that may run Proctor could not be parsed."""

    @abstractmethod
    def simulate(self, event: SimulatedEvent, *, every_file: bool) -> Simulation:
        """Find what the files would do on `event`. Without `every_file`, those without Proctor may be skipped."""

    def side_effects(self) -> Iterable[Problem]:
        """Report harm to something other than a lane, such as to the repository's secrets or to its other checks."""
        return ()

    def job_position(self, lane: str, files: Collection[str]) -> Position | None:
        """Return where in one of `files` the job of `lane` is or would be, to report that it lacks its command."""
        return None


def cron_of(lane: Lane) -> str:
    """Return a lane's schedule with single spaces, as workflows have it, or "" if it has none."""
    return " ".join((lane.cron or "").split())


def as_mapping(value: Any) -> dict[str, Any]:
    """Read a part of a workflow that should be a mapping, and may be missing or anything else."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Read a part of a workflow that may be missing, one value, a list, or a mapping whose keys are meant."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | dict) else [value]


def expand_variables(script: str, variables: Mapping[str, Any]) -> str:
    """Replace each $NAME and ${NAME} whose value is known."""

    def value(found: re.Match[str]) -> str:
        known = variables.get(found[1] or found[2])
        return str(known) if isinstance(known, str | int) else found[0]

    return re.sub(r"\$(?:(\w+)|\{(\w+)\})", value, script)


def read_call(
    invocation: Invocation,
    event: SimulatedEvent,
    *,
    root: Path,
    folder: str,
    position: Position,
    job: str,
    needs: list[str],
) -> ProctorCall:
    """Interpret the arguments of a `proctor` command whose step starts in `folder` of the repository at `root`."""
    options = list(_parse_options(invocation.arguments))
    command = next((value for name, value in options if not name), "")
    if command:
        options.remove(("", command))
    flaws = list(_gate_option_flaws(options, event)) if command == "gate" else []
    if invocation.flaw:
        flaws.append(invocation.flaw)
    given = dict(options)
    return ProctorCall(
        command=command,
        lane=given.get("--lane"),
        project=_project_root(root, [folder, invocation.folder, given.get("-C", "")]),
        position=position,
        job=job,
        needs=needs,
        is_shard="--shard" in given,
        problems=[CallProblem(position.problem(flaw.message, flaw.fix), flaw.kind) for flaw in flaws],
    )


def _parse_options(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Pair each option's name with its value. A positional argument has the name ""."""
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
        elif not equals and name in _TAKES_A_VALUE:
            yield name, next(words, "")
        else:
            yield name, value


def _gate_option_flaws(options: list[tuple[str, str]], event: SimulatedEvent) -> Iterator[Flaw]:
    """Report the options of `proctor gate` that would weaken the lane."""
    lane_decides = "Remove it: proctor.toml says what the lane runs."
    for name, value in options:
        if name == "--base":
            if value.removeprefix("origin/") != TRUE_BASE:
                fix = "Remove it: the gate finds the base from the event."
                yield Flaw(f"its base is replaced by --base {value}", fix)
        elif name == "--recordings":
            if value not in ("off", "record"):
                fix = "Set it under [models] instead."
                yield Flaw(f"--recordings {value} lets a change bring its own answers", fix)
        elif name == "--record":
            if event.is_before_merge:
                yield Flaw("--record makes a baseline of a change that is not merged", lane_decides)
        elif name in ("--only", "--tag", "--kind", "--failed", "--smoke") or (not name and "$" not in value):
            argument = f"{name} {value}".strip()
            yield Flaw(f"its suites are narrowed by `{argument}`", lane_decides)
        elif name not in _HARMLESS and name != "--shard":
            yield Flaw(f"lint cannot follow the argument `{name or value}`", "Remove it, or write it out.")


def _project_root(root: Path, folders: list[str]) -> Path | None:
    """Find the project that Proctor would open after changing into each of `folders` in turn."""
    if any("$" in folder for folder in folders):
        return None
    start = root.joinpath(*folders).resolve()
    return next((folder for folder in (start, *start.parents) if (folder / CONFIG).is_file()), start)
