"""Makes a thread that an agent starts, and work that it gives to a pool, part of its trial."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import cache
from queue import Queue
from threading import Thread
from typing import Any

from proctor.agents.hooks import hook
from proctor.agents.recorder import carried, current, take_work_from

_SENDERS = "_proctor_senders"


def _is_proctors() -> bool:
    """Whether Proctor called the hooked function. Its own threads serve every trial, and a provider is no sub-agent."""
    return str(sys._getframe(3).f_globals.get("__name__")).startswith("proctor.")


def _start(original: Any, thread: Thread) -> Any:
    if current() and not _is_proctors():
        vars(thread)["run"] = carried(thread.run, thread)
    return original(thread)


def _submit(original: Any, pool: ThreadPoolExecutor, work: Any, /, *args: Any, **options: Any) -> Any:
    # A worker that this starts will serve other trials too, so it must not be taken for this one's.
    return Context().run(original, pool, work if _is_proctors() else carried(work), *args, **options)


def _put(original: Any, queue: "Queue[Any]", *args: Any, **options: Any) -> Any:
    # Two senders are enough to show that a queue is shared.
    if (recorder := current()) and len(senders := vars(queue).setdefault(_SENDERS, set())) < 2:
        senders.add(recorder)
    return original(queue, *args, **options)


def _get(original: Any, queue: "Queue[Any]", *args: Any, **options: Any) -> Any:
    item = original(queue, *args, **options)
    take_work_from(tuple(vars(queue).get(_SENDERS, ())))
    return item


@cache
def follow_threads() -> None:
    hook(Thread, "start")(_start)
    hook(ThreadPoolExecutor, "submit")(_submit)
    hook(Queue, "put")(_put)
    hook(Queue, "get")(_get)
