"""Agents of Pydantic AI, the OpenAI Agents SDK and LangChain. None is imported until a project has imported it."""

import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from proctor.agents.recorder import Recorder
from proctor.transcripts.transcript import Transcript

if TYPE_CHECKING:
    from proctor.agents.frameworks.base import FrameworkAgent

_ADAPTERS = {
    "pydantic_ai": "pydantic_ai",
    "agents": "openai_agents",
    "langchain_core": "langchain",
    "langgraph": "langchain",
}
# A project may well have a package of its own that is called "agents".
_MARKER_MODULES = {
    "pydantic_ai": "pydantic_ai.agent",
    "agents": "agents.run_internal",
    "langchain_core": "langchain_core.tools",
}


def packages_of(value: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


@cache
def _adapter(package: str) -> "type[FrameworkAgent]":
    adapter: type[FrameworkAgent] = import_module(f"{__name__}.{_ADAPTERS[package]}").ADAPTER
    return adapter


def framework_of(value: Any) -> "type[FrameworkAgent] | None":
    """Return the adapter for the framework that a value's class comes from, if it comes from one."""
    for package in packages_of(value) & _ADAPTERS.keys():
        if package != "agents" or _MARKER_MODULES[package] in sys.modules:
            return _adapter(package)
    return None


def watch_imported() -> None:
    """Hook the frameworks that are loaded, since any agent may call on any of them."""
    for package, marker in _MARKER_MODULES.items():
        if marker in sys.modules:
            _adapter(package)


def read_result(value: Any, recorder: Recorder) -> Transcript | None:
    """A function's answer, if that is a framework's result, state or messages."""
    messages = value.get("messages") if isinstance(value, dict) else value
    sample = messages[-1] if isinstance(messages, list) and messages else value
    framework = framework_of(sample)
    return framework.read_result(value, recorder) if framework else None
