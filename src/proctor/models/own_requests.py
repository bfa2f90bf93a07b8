"""Marks the requests that Proctor itself sends, so that the hooks in HTTP clients do not take them for an agent's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_own: ContextVar[bool] = ContextVar("is_own_request", default=False)


@contextmanager
def as_proctors_own() -> Iterator[None]:
    outer = _is_own.set(True)
    try:
        yield
    finally:
        _is_own.reset(outer)


def is_proctors_own() -> bool:
    return _is_own.get()
