"""Hooks in Python's HTTP clients, through which every model SDK sends. Any other request passes straight on."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType

from proctor.traffic.passage import OpenPassage
from proctor.user_code.hooks import when_imported

_HOOKS = {
    "httpx": ("httpx_hooks", "watch"),
    "httpx2": ("httpx_hooks", "watch"),
    "aiohttp": ("aiohttp_hooks", "watch"),
    "urllib3": ("urllib_hooks", "watch_urllib3"),
    "urllib.request": ("urllib_hooks", "watch_urllib"),
}


def _watch(file: str, function: str, open_passage: OpenPassage, library: ModuleType) -> None:
    watch: Callable[[ModuleType, OpenPassage], None] = getattr(import_module(f"{__name__}.{file}"), function)
    watch(library, open_passage)


def watch_clients(open_passage: OpenPassage) -> None:
    """Hook each client now, or when it is imported. Call this once in a process."""
    for library, (file, function) in _HOOKS.items():
        when_imported(library, partial(_watch, file, function, open_passage))
