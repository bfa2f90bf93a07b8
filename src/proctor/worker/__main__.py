"""The start of a worker's process, and the supervisor that ends it with everything that it started.

The process forks before it imports anything else. The child is the worker. The parent runs none of the project's code,
so it always notices when the run closes the worker's input, be that on purpose or by being killed.
"""

import os
import sys
import threading
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36
"""The prctl option by which Linux hands a process its orphaned descendants, daemons too."""


def _kill_when_input_closes(worker: int) -> None:
    import select
    import signal

    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    if sys.platform != "linux":  # only now can the worker's children still be found
        _kill_descendants(worker)
    with suppress(ProcessLookupError):
        os.kill(worker, signal.SIGKILL)


def _kill_descendants(ancestor: int) -> None:
    from proctor.worker.descendants import kill_descendants  # most workers leave none, and psutil is slow to import

    kill_descendants(ancestor)


def _supervise(worker: int) -> None:
    """Wait for the worker, kill whatever it left running, and exit as a shell would report its end."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    threading.Thread(target=_kill_when_input_closes, args=(worker,), daemon=True).start()
    ended = None
    while ended != worker:
        ended, status = os.wait()
    with suppress(ChildProcessError):  # raised once no child is left
        while True:
            os.waitpid(-1, os.WNOHANG)
            _kill_descendants(os.getpid())
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    child = os.fork() if hasattr(os, "fork") else 0
    if child:
        _supervise(child)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)  # so that code which signals its own process group cannot reach the supervisor

    from proctor.garbage import rare_collections

    with rare_collections():
        from proctor.worker.process import main

        main()
