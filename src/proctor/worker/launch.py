"""Starting a worker's process. The command line does so before anything else, so this module imports little."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from subprocess import PIPE

if sys.platform == "win32":
    from asyncio.windows_utils import Popen  # an event loop can wait only on the pipes that this one makes
else:
    from subprocess import Popen

_ahead: list[tuple[str, dict[str, str], Popen[bytes]]] = []
"""A worker that nobody has taken yet, after the folder and the environment that it was started in."""


def start_process(folder: str, environment: Mapping[str, str]) -> Popen[bytes]:
    """A worker that has done nothing yet. It is the one that was started ahead, if that is just what a new one is."""
    if _ahead and _ahead[0][:2] == (folder, dict(environment)):
        return _ahead.pop()[2]
    _dismiss_ahead()
    # In a session of its own, so that Ctrl-C reaches the run alone, which then ends its workers in order.
    return Popen(
        [sys.executable, "-P", "-m", "proctor.worker"],
        cwd=folder,
        env=environment,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        bufsize=0,
        start_new_session=True,
    )


@contextmanager
def started_ahead() -> Iterator[None]:
    """Start a worker here and now for `start_process` to hand out. Until then it runs none of a project's code."""
    with suppress(OSError):  # whoever needs a worker will try again, and report it
        folder, environment = os.path.realpath("."), dict(os.environ)
        _ahead.append((folder, environment, start_process(folder, environment)))
    try:
        yield
    finally:
        _dismiss_ahead()


def _dismiss_ahead() -> None:
    if _ahead:
        with _ahead.pop()[2]:  # it ends when its input is closed
            pass
