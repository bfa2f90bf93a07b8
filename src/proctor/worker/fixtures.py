"""Fresh state for each trial, and the values that a case takes from it."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import copy_context
from typing import Any

from proctor.agents.context import Context
from proctor.agents.ownership import leave_agent
from proctor.transcripts.answers import plain
from proctor.user_code.calling import wants

CallUserCode = Callable[..., Awaitable[Any]]


class Fixture:
    """A function that returns the state, or yields it and then cleans up. It may be async or a context manager."""

    def __init__(self, make: Callable[..., Any], call: CallUserCode) -> None:
        if inspect.isgeneratorfunction(make):
            make = contextmanager(make)
        elif inspect.isasyncgenfunction(make):
            make = asynccontextmanager(make)
        self._make = make
        self._call_as_agent = call
        self._leave: Callable[..., Any] | None = None

    async def set_up(self, context: Context) -> Any:
        leave_agent()
        self._variables = copy_context()
        before = dict(self._variables)
        arguments = [context] if wants(self._make, 0, "context") else []
        value = await self._enter(await self._call(self._make, *arguments))
        # A context variable is how an app's own tools find the state of their trial.
        for variable, setting in self._variables.items():
            if variable not in before or setting is not before[variable]:
                variable.set(setting)
        return value

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await self._call_as_agent(self._variables.run, function, *arguments)

    async def _enter(self, made: Any) -> Any:
        for enter, leave in (("__aenter__", "__aexit__"), ("__enter__", "__exit__")):
            if hasattr(made, enter):
                value = await self._call(getattr(made, enter))
                self._leave = getattr(made, leave)
                return value
        return made

    async def snapshot(self, value: Any) -> Any:
        state = value.get("state") if isinstance(value, Mapping) else getattr(value, "state", None)
        return plain(await self._call(state) if callable(state) else state)

    async def tear_down(self) -> None:
        if self._leave:
            await self._call(self._leave, None, None, None)


def look_up(context: Context, name: str) -> Any:
    """The value of ${name}: a key or attribute of the fixture, with dots for depth, or the agent's prompt."""
    if name == "prompt" and context.prompt is not None:
        return context.prompt
    return context.fixture_value(name)
