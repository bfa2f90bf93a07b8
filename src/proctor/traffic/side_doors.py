"""Notices the ways to a model that pass no hooked client: bare http.client, and a program that the agent starts."""

import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from proctor.models.placeholder_keys import missing_key, placeholder_in
from proctor.traffic import forks
from proctor.traffic.request import may_be_model_request
from proctor.traffic.trial import TrialTraffic
from proctor.user_code.hooks import hook, when_imported

LeadProgram = Callable[[dict[str, str], Path], dict[str, str] | None]
"""Given a program's environment and folder, gives the environment that it is to get, or None if it is no agent's."""

# These run programs such as uname and ldconfig for themselves. The vendors' SDKs call them to fill in a header.
_LOOK_AT_THE_MACHINE = frozenset({"platform", "uuid", "ctypes", "sysconfig", "_osx_support", "_aix_support", "distro"})
_GO_BETWEENS = frozenset({"subprocess", "os", hook.__module__, __name__})


def _starter() -> str:
    """The package whose code is starting a program."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""


class _Environment:
    """Becomes the environment of the process that unpickles it, which need not import Proctor."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, ("import os; os.environ.clear(); os.environ.update(variables)", {"variables": self._variables})


def watch_programs(lead: LeadProgram) -> None:
    parameters = list(inspect.signature(subprocess.Popen.__init__).parameters)[1:]

    @hook(subprocess.Popen, "__init__")
    def _start(original: Any, process: Any, *arguments: Any, **options: Any) -> None:
        if not forks.is_forked_copy() and _starter() not in _LOOK_AT_THE_MACHINE:
            given = dict(zip(parameters, arguments, strict=False)) | options
            variables = os.environ if given.get("env") is None else given["env"]
            environment = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
            if led := lead(environment, Path(os.fsdecode(given.get("cwd") or "."))):
                arguments, options = (), given | {"env": led}
        original(process, *arguments, **options)

    def watch_new_interpreters(spawn: ModuleType) -> None:
        # multiprocessing takes no environment, but its "spawn" and "forkserver" unpickle this before all else.
        @hook(spawn, "get_preparation_data")
        def _prepare(original: Any, name: str) -> Any:
            led = None if forks.is_forked_copy() else lead(dict(os.environ), Path())
            return original(name) | ({"proctor": _Environment(led)} if led else {})

    when_imported("multiprocessing.spawn", watch_new_interpreters)


def watch_bare_connections(traffic_here: Callable[[], TrialTraffic | None]) -> None:
    def note_unread_request() -> None:
        if (traffic := traffic_here()) and forks.is_forked_copy():
            forks.tell_of_a_request()
        elif traffic:
            traffic.turn.has_unread_requests = True

    def watch_connections(client: ModuleType) -> None:
        @hook(client.HTTPConnection, "request")
        def _request(original: Any, connection: Any, method: str, url: str, *arguments: Any, **options: Any) -> Any:
            body = arguments[0] if arguments else options.get("body")
            is_bare = not type(connection).__module__.startswith(("urllib3", "botocore"))
            if is_bare and may_be_model_request(method, url) and "model" in str(body):
                note_unread_request()
            headers = arguments[1] if len(arguments) > 1 else options.get("headers")
            if is_bare and (lacked_key := placeholder_in(url, headers or {})):
                raise (
                    traffic.meter.note(missing_key(lacked_key))
                    if (traffic := traffic_here())
                    else missing_key(lacked_key)
                )
            return original(connection, method, url, *arguments, **options)

    when_imported("http.client", watch_connections)
