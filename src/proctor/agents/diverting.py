"""Makes a function give a stub's result.

An agent may hold its tool in a list, a closure or another module, so replacing a name would miss some calls. The
function's code is replaced instead, which every reference to it shares.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from msgspec import UNSET


def function_of(tool: Any) -> FunctionType | None:
    while isinstance(tool, partial) or inspect.ismethod(tool):
        tool = tool.func if isinstance(tool, partial) else tool.__func__
    streams = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
    return tool if isinstance(tool, FunctionType) and not streams else None


def _forwarding_code(function: FunctionType) -> CodeType:
    """Code that calls the keyword argument `_proctor`. It must close over as many variables as what it replaces."""
    cells = [f"cell{number}" for number in range(len(function.__closure__ or ()))]
    define, wait = ("async def", "await") if inspect.iscoroutinefunction(function) else ("def", "")
    source = (
        f"def outer({', '.join(cells)}):\n"
        f"    {define} forward(*args, _proctor, **kwargs):\n"
        f"        if False: [{', '.join(cells)}]\n"
        f"        return {wait} _proctor(*args, **kwargs)\n"
    )
    code = compile(source, "<stub>", "exec")
    for _ in ("outer", "forward"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code


def divert(name: str, function: FunctionType, stub_for: Callable[[str], Any]) -> Callable[[], None]:
    """Make a function ask for its trial's stub before it runs. Returns what undoes that."""
    code, keywords, signature = function.__code__, function.__kwdefaults__, inspect.signature(function)
    real = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    real.__kwdefaults__ = keywords
    # A decorator's wrapper may be a plain function around an async one, whose callers await it.
    is_awaited = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))

    async def ready(value: Any) -> Any:
        return value

    def call(*args: Any, **kwargs: Any) -> Any:
        if (canned := stub_for(name)) is UNSET:
            return real(*args, **kwargs)
        signature.bind(*args, **kwargs)  # a call that the real tool would refuse must not pass
        return ready(canned) if is_awaited else canned

    def undo() -> None:
        function.__code__, function.__kwdefaults__ = code, keywords

    vars(function)["__signature__"] = signature
    function.__kwdefaults__ = {**(keywords or {}), "_proctor": call}
    function.__code__ = _forwarding_code(function)
    return undo
