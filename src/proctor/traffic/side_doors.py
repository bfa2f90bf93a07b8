"""Notices the ways to a model that pass no hooked client: bare http.client, and a program that the agent starts."""

import subprocess
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from proctor.models.placeholder_keys import missing_key, placeholder_in
from proctor.traffic.request import may_be_model_request
from proctor.traffic.trial import TrialTraffic
from proctor.user_code.hooks import hook, when_imported

# These run programs such as uname and ldconfig for themselves. The vendors' SDKs call them to fill in a header.
_LOOK_AT_THE_MACHINE = frozenset({"platform", "uuid", "ctypes", "sysconfig", "_osx_support", "_aix_support", "distro"})
_GO_BETWEENS = frozenset({"subprocess", "os", hook.__module__, __name__})


def _starter() -> str:
    """The package whose code is starting a program."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""


def watch_side_doors(traffic_here: Callable[[], TrialTraffic | None]) -> None:
    @hook(subprocess.Popen, "__init__")
    def _start(original: Any, *arguments: Any, **options: Any) -> None:
        if (traffic := traffic_here()) and _starter() not in _LOOK_AT_THE_MACHINE:
            traffic.turn.has_started_a_program = True
        original(*arguments, **options)

    def watch_connections(client: ModuleType) -> None:
        @hook(client.HTTPConnection, "request")
        def _request(original: Any, connection: Any, method: str, url: str, *arguments: Any, **options: Any) -> Any:
            body = arguments[0] if arguments else options.get("body")
            is_bare = not type(connection).__module__.startswith(("urllib3", "botocore"))
            if is_bare and may_be_model_request(method, url) and (traffic := traffic_here()):
                traffic.turn.has_unread_requests |= "model" in str(body)
            headers = arguments[1] if len(arguments) > 1 else options.get("headers")
            if is_bare and (lacked_key := placeholder_in(url, headers or {})):
                raise (
                    traffic.meter.note(missing_key(lacked_key))
                    if (traffic := traffic_here())
                    else missing_key(lacked_key)
                )
            return original(connection, method, url, *arguments, **options)

    when_imported("http.client", watch_connections)
