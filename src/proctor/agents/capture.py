"""Gives each model request that a Python agent makes to the traffic of the trial that it is for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import UNSET

from proctor.agents.ownership import running_turns, turn_here, turn_of_unknown_work
from proctor.errors import TrialError
from proctor.models.own_requests import is_proctors_own
from proctor.models.placeholder_keys import missing_key, placeholder_in
from proctor.traffic import forks
from proctor.traffic.clients import watch_clients
from proctor.traffic.inputs import is_for_another
from proctor.traffic.passage import Passage, open_passage
from proctor.traffic.request import is_model_upload, is_unread_conversation, read_request
from proctor.traffic.side_doors import watch_bare_connections, watch_programs
from proctor.traffic.trial import TrialTraffic

if TYPE_CHECKING:
    from proctor.traffic.children import Children

_refusals: list[list[str]] = []
_own_refusals: ContextVar[list[str]] = ContextVar("refusals")


@cache
def watch_model_traffic() -> None:
    """From now on, what this process's agents ask of models passes through their trials' traffic."""
    watch_clients(_open_passage)
    watch_bare_connections(_traffic_here)
    watch_programs(_lead_program)
    forks.watch_forks()


@contextmanager
def refusing_model_requests() -> Iterator[list[str]]:
    """No request to a model leaves this process during the block. The list gets those that its own code tried."""
    watch_model_traffic()
    refused: list[str] = []
    _refusals.append(refused)
    token = _own_refusals.set(refused)
    try:
        yield refused
    finally:
        _own_refusals.reset(token)
        _refusals[:] = [other for other in _refusals if other is not refused]


def _refuse(url: str) -> TrialError:
    own = _own_refusals.get(None)
    # A thread does not say which block started it, so it may be any of them.
    for refused in list(_refusals) if own is None else [own]:
        refused.append(url)
    return TrialError("no request to a model may be made here")


def _traffic_here() -> TrialTraffic | None:
    recorder = None if is_proctors_own() else turn_here()
    return recorder.context.traffic if recorder else None


def _owner_of(starter: TrialTraffic | None, body: bytes) -> TrialTraffic | None:
    """Whose a request is, given the trial that started the task, thread or program that sends it, if that is known.

    What one trial starts may go on to serve others, as the worker of a queue does.
    """
    running = [turn.context.traffic for turn in running_turns()]
    if starter and (starter.is_cut_off or not running):
        return starter
    others = (other.inputs for other in running if other is not starter)
    if starter and not starter.is_over and not is_for_another(body, starter.inputs, others):
        return starter
    recorder = turn_of_unknown_work()
    # Otherwise every running trial is now to be made again, so any of them can pay for the request.
    return recorder.context.traffic if recorder else next(iter(running), None)


@cache
def _children() -> "Children":
    from proctor.traffic.children import Children

    return Children(_owner_of)


def _lead_program(environment: dict[str, str], folder: Path) -> dict[str, str] | None:
    running = [turn.context for turn in running_turns()]
    # Proctor starts its own programs on the loop, so one from a thread that says nothing is some agent's.
    is_from_unknown_thread = turn_here() is UNSET and running and not running[0].meter.is_on_its_loop
    traffic = _traffic_here()
    if traffic is None and not is_from_unknown_thread:
        return None
    if traffic:
        traffic.turn.has_started_a_program = True
    table = (traffic or running[0].traffic).meter.pool.table
    return _children().environment(environment, folder.absolute(), traffic, table)


def _open_passage(url: str, headers: Mapping[str, str], body: bytes | None) -> Passage | None:
    if is_proctors_own():
        return None
    request, lacked_key = read_request(url, headers, body or b""), placeholder_in(url, headers)
    is_for_a_model = bool(request) or (is_model_upload(url, headers) if body is None else is_unread_conversation(body))
    if not (is_for_a_model or lacked_key):
        return None
    if _refusals and is_for_a_model:
        raise _refuse(url)
    traffic = None
    if turn_here() is not None and forks.is_forked_copy():
        forks.tell_of_a_request()
    elif turn_here() is not None:
        traffic = _owner_of(_traffic_here(), body or b"")
    if lacked_key and not (request and traffic):  # no stored answer can take the place of this one
        raise traffic.meter.note(missing_key(lacked_key)) if traffic else missing_key(lacked_key)
    return open_passage(traffic, request) if traffic else None
