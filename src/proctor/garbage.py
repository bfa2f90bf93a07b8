"""Tuning of the garbage collector, for as long as Proctor is at work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """Imports, cases and results make many objects and few cycles, so frequent collections would only cost time."""
    before = gc.get_threshold()
    gc.set_threshold(100_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def building_to_last() -> Iterator[None]:
    """For a block that makes very many objects, nearly all of which stay. The collector need not look at them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Together these move every object to the oldest generation, which is seldom collected.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
