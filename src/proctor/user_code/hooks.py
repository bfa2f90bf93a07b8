"""Wraps functions of other libraries, so that Proctor can follow and stub what an agent does through them."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, cast

from proctor.errors import SetupError


def hook(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function around one of a library's, which it gets as its first argument.

    Sub-agents are built and run out of Proctor's sight, so only a hook in the library can follow or stub them.
    Outside a trial, each hook passes its call straight on.
    """
    if not hasattr(owner, name):
        fix = "Install the version that Proctor's extra for it asks for."
        raise SetupError.of(f"This version of its framework has no {owner.__name__}.{name}.", fix)
    original = getattr(owner, name)

    def install(around: Callable[..., Any]) -> None:
        def plain(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await around(original, *args, **kwargs)

        setattr(owner, name, wraps(original)(awaited if inspect.iscoroutinefunction(around) else plain))

    return install


class _LoadingModule(ModuleType):
    """A module that one thread is still importing. Another thread that asks for what it lacks waits for the rest.

    `import` waits so, but OpenAI's SDK takes an HTTP client straight from `sys.modules`. It would crash whenever
    Proctor loads that client, for a role or for the list of prices, while trials are under way.
    """

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            __import__(self.__name__)  # This returns at once in the thread that is importing.
        return self.__getattribute__(name)


class _ImportWatcher:
    def __init__(self, name: str, act: Callable[[ModuleType], None]) -> None:
        self.name = name
        self.acts = [act]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self.name or not (spec := PathFinder.find_spec(name, path)):
            return None

        @hook(spec.loader, "create_module")
        def _create(original: Any, spec: ModuleSpec) -> Any:
            return original(spec) or _LoadingModule(spec.name)

        @hook(spec.loader, "exec_module")
        def _execute(original: Any, module: ModuleType) -> None:
            original(module)
            if type(module) is _LoadingModule:  # unless it has given itself another class
                cast(ModuleType, module).__class__ = ModuleType
            for act in self.acts:
                act(module)

        return spec


def when_imported(name: str, act: Callable[[ModuleType], None]) -> None:
    """Act on a module now, or as soon as it is loaded, which may be in the middle of a trial."""
    if name in sys.modules:
        act(sys.modules[name])
    elif watchers := [one for one in sys.meta_path if isinstance(one, _ImportWatcher) and one.name == name]:
        watchers[0].acts.append(act)  # only one finder gets to load a module
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, act))
