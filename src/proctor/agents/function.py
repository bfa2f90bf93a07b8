"""An agent that is a Python function, sync or async."""

import inspect
from collections.abc import Callable
from typing import Any

from proctor.agents.answers import as_transcript
from proctor.agents.context import Context
from proctor.agents.protocol import Agent
from proctor.errors import SetupError
from proctor.transcript import Transcript


def is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__))) or inspect.isasyncgenfunction(
        function
    )


def wants(function: Callable[..., Any], position: int, name: str) -> bool:
    """Whether a function declares the optional parameter that Proctor would pass at `position`.

    One with a default is the function's own business, unless it has that very name.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in
        return False
    if len(parameters) <= position or parameters[position].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return False
    return parameters[position].default is inspect.Parameter.empty or parameters[position].name in (name, "ctx")


class FunctionAgent(Agent):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.blocking = not is_async(function)
        self.takes_context = wants(function, 1, "context")
        try:
            inspect.signature(function).bind(*[None] * (1 + self.takes_context))
        except TypeError as error:
            fix = "An agent function takes the input and, if it wants one, a context."
            raise SetupError.of(f"Its entry cannot be called with an input: {error}.", fix) from None

    async def answer(self, input: Any, context: Context) -> Transcript:
        arguments = (input, context) if self.takes_context else (input,)
        value = await context.in_thread(self.function, *arguments) if self.blocking else self.function(*arguments)
        if not isinstance(value, str) and inspect.isawaitable(value):
            value = await value
        return as_transcript(value, input, context.messages)
