"""Keeps the stubs of plain functions in force in the processes that `multiprocessing` starts.

A new interpreter imports the real tools again. Any child may also serve later trials, as a pool does, so it looks up
each result in a file that has the stubs of the turns that are running.
"""

import os
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

from proctor.agents.diverting import divert, function_of
from proctor.errors import TrialError
from proctor.user_code.hooks import hook, when_imported


class _Tool(NamedTuple):
    name: str
    module: str
    path: str
    """Its qualified name in the module."""


@dataclass
class Instructions:
    """The process that unpickles this diverts the tools as it imports them."""

    tools: list[_Tool]
    file: Path
    starter: int
    """The id of the turn that started it."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _add_to_new_interpreters(lambda: self)
        for tool in self.tools:
            when_imported(tool.module, partial(self._divert, tool))

    def _divert(self, tool: _Tool, module: ModuleType) -> None:
        found: Any = module
        for name in tool.path.split("."):
            found = getattr(found, name, None)
        if function := function_of(found):
            divert(tool.name, function, self.stub_for)

    def stub_for(self, tool: str) -> Any:
        try:
            turns = msgspec.json.decode(self.file.read_bytes(), type=dict[int, dict[str, Any]])
        except FileNotFoundError:
            turns = {}
        owners = [turns[self.starter]] if self.starter in turns else turns.values()
        results = [stubs.get(tool, UNSET) for stubs in owners]
        if not results or any(result != results[0] for result in results):
            raise TrialError(f'the stubbed tool "{tool}" was called in a process that belongs to no running trial')
        return results[0]


class _Parent:
    def __init__(self) -> None:
        self.tools: list[_Tool] = []
        self._turns: dict[int, dict[str, Any]] = {}
        self._file: Path | None = None
        """None until there is a child to read it."""
        self._lock = Lock()
        self.for_forks: Instructions | None = None

    def before_fork(self, turn_here: Callable[[], object]) -> None:
        self.for_forks = self.instructions(turn_here)

    def after_fork(self) -> None:
        self._lock, self._file = Lock(), None

    def instructions(self, turn_here: Callable[[], object]) -> Instructions | None:
        if not self.tools:
            return None
        with self._lock:
            self._file = self._file or Path(tempfile.gettempdir(), f"proctor-stubs-{uuid.uuid4().hex}")
            self._write(self._file)
            return Instructions(list(self.tools), self._file, id(turn_here()))

    def note_turn(self, turn: object, stubs: dict[str, Any] | None) -> None:
        """Note the stubs of a turn that begins, or with None, that it has ended."""
        with self._lock:
            if stubs is None:
                del self._turns[id(turn)]
            else:
                self._turns[id(turn)] = stubs
            if self._file:
                self._write(self._file)

    def _write(self, path: Path) -> None:
        if not self._turns:
            path.unlink(missing_ok=True)
            return
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(self._turns, enc_hook=str))
        Path(draft).replace(path)


_parent = _Parent()
note_turn = _parent.note_turn


def hand_on(name: str, function: FunctionType, turn_here: Callable[[], object]) -> Callable[[], None]:
    """Have the children that start from now on stub a function. Returns what undoes that."""
    _watch_for_children(turn_here)
    _parent.tools.append(tool := _Tool(name, function.__module__, function.__qualname__))
    return partial(_parent.tools.remove, tool)


@cache
def _watch_for_children(turn_here: Callable[[], object]) -> None:
    _add_to_new_interpreters(partial(_parent.instructions, turn_here))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=partial(_parent.before_fork, turn_here), after_in_child=_parent.after_fork)


def for_forks() -> Instructions | None:
    """A forked copy has the diverted functions already, but knows of no later turn."""
    return _parent.for_forks


def _add_to_new_interpreters(instructions: Callable[[], Instructions | None]) -> None:
    def watch(spawn: ModuleType) -> None:
        @hook(spawn, "get_preparation_data")
        def _prepare(original: Any, name: str) -> Any:
            return original(name) | {"proctor_stubs": instructions()}

    when_imported("multiprocessing.spawn", watch)
