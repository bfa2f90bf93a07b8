"""Which trial the code that is running belongs to, and so which stubs hold for it and where its calls are counted.

Tasks inherit their trial through context variables. A thread that the agent starts does not. Its calls are counted
only in a trial that has the worker to itself, so any trials that it finds side by side are made again, one at a time.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

from msgspec import UNSET, UnsetType

from proctor.agents import child_stubs
from proctor.agents.context import Context
from proctor.agents.recorder import Recorder
from proctor.errors import TrialError
from proctor.traffic import forks

_current: ContextVar[Recorder | None] = ContextVar("recorder")
_in_agent: ContextVar[bool] = ContextVar("in_agent", default=False)
_open: set[Recorder] = set()
_stubbed_for_good: set[str] | None = None
"""In a process that is a worker's alone, every tool that a trial has stubbed."""


def keep_stubs_for_good() -> None:
    """From now on no stub is taken off, so that work which a trial leaves running can never reach the real tool."""
    global _stubbed_for_good
    _stubbed_for_good = set()


def stubs_are_for_good() -> bool:
    return _stubbed_for_good is not None


def turn_here() -> Recorder | UnsetType | None:
    """The turn that started the code that is running: None for code that is no agent's, and UNSET if nothing says."""
    return _current.get(UNSET)


def running_turns() -> list[Recorder]:
    return list(_open)


def turn_of_unknown_work() -> Recorder | UnsetType:
    """The turn that has the worker to itself. If there is none, every running trial is to be made again."""
    running = running_turns()
    if len(running) == 1 and running[0].context.runs_alone:
        return running[0]
    for other in running:
        other.context.met_unknown_thread = True
    return UNSET


def _owner() -> Recorder | UnsetType | None:
    recorder = turn_here()
    return turn_of_unknown_work() if recorder is UNSET else recorder


def current() -> Recorder | None:
    """The recorder of the turn that is running here, if that is known."""
    return _owner() or None


def leave_agent() -> None:
    """What runs from here on in this task, such as a fixture, is not an agent and gets real tools."""
    _current.set(None)


@contextmanager
def recording(context: Context, aliases: Mapping[str, str]) -> Iterator[Recorder]:
    """Count what is called in this block as one turn of the context's trial."""
    recorder = Recorder(context, aliases)
    if _stubbed_for_good is not None and recorder.stubs:
        _stubbed_for_good.update(recorder.stubs, (tool for tool, alias in aliases.items() if alias in recorder.stubs))
    _current.set(recorder)
    _open.add(recorder)
    child_stubs.note_turn(recorder, recorder.stubs)
    forks.run_trials_here()
    last_forked_request = forks.last_request()
    try:
        yield recorder
    finally:
        if forks.last_request() != last_forked_request:
            # Made again alone, the trials that had no part in it are cleared.
            context.traffic.turn.has_unread_requests = context.met_unknown_thread = True
        _open.discard(recorder)
        child_stubs.note_turn(recorder, None)
        leave_agent()


def is_recording() -> bool:
    """Whether any turn is running, or has run and left stubs behind."""
    return bool(_open or _stubbed_for_good)


def is_nested() -> bool:
    """Whether an agent that starts here is a sub-agent. On a thread of its own, it is one if another is at work."""
    recorder = current()
    if recorder and recorder.tools_at_work:
        return True
    return _in_agent.get() if _current.get(UNSET) is not UNSET else bool(recorder and recorder.agents_at_work)


@contextmanager
def nesting() -> Iterator[None]:
    """Any agent that starts in this block, in whichever framework, is a sub-agent."""
    recorder = current()
    at_work = recorder.agents_at_work if recorder else []
    at_work.append(None)
    outer = _in_agent.get()
    _in_agent.set(True)
    try:
        yield
    finally:
        _in_agent.set(outer)  # a token would not do, since a stream may be closed in another context
        at_work.pop()


def stub_for(tool: str) -> Any:
    """The canned result that this call gets, or UNSET if the tool may really run."""
    recorder = _owner()
    if recorder is None:
        return UNSET
    if recorder is not UNSET and forks.is_forked_copy() and (handed_on := child_stubs.for_forks()):
        return handed_on.stub_for(recorder.aliases.get(tool, tool))
    if recorder is not UNSET:
        return deepcopy(recorder.stubs.get(recorder.aliases.get(tool, tool), UNSET))
    if tool in (_stubbed_for_good or ()) or any(other.aliases.get(tool, tool) in other.stubs for other in list(_open)):
        raise TrialError(f'the stubbed tool "{tool}" was called on a thread that belongs to no running trial')
    return UNSET
