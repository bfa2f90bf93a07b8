"""A forked copy of the worker has the hooks, but no trial to count in. It can only say that it has asked a model."""

import mmap
import os

_MARK_BYTES = 8

_shared: mmap.mmap | None = None
_is_copy = False


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_share_memory, after_in_child=_become_a_copy)


def is_forked_copy() -> bool:
    return _is_copy


def tell_of_a_request() -> None:
    """A random mark needs no lock, where a count would."""
    if _shared:
        _shared[:] = os.urandom(_MARK_BYTES)


def last_request() -> bytes:
    """It changes whenever a forked copy asks a model."""
    return _shared[:] if _shared else bytes(_MARK_BYTES)


def run_trials_here() -> None:
    """A copy that makes trials of its own, as a forked test runner does, is nobody's sub-agent."""
    global _shared, _is_copy
    if _is_copy:
        _shared, _is_copy = None, False


def _share_memory() -> None:
    global _shared
    _shared = _shared or mmap.mmap(-1, _MARK_BYTES)


def _become_a_copy() -> None:
    global _is_copy
    _is_copy = True
