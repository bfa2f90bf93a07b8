"""Agents of Pydantic AI, the OpenAI Agents SDK and LangChain. None is imported until a project has imported it."""

import sys
from collections.abc import Collection
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from proctor.agents.frameworks import patches
from proctor.agents.recorder import Recorder
from proctor.transcripts.answers import as_transcript
from proctor.transcripts.transcript import Transcript
from proctor.user_code.hooks import when_imported

if TYPE_CHECKING:
    from proctor.agents.frameworks.base import FrameworkAgent


class _Framework(NamedTuple):
    adapter: str
    packages: frozenset[str]
    marker: str
    """A module that shows it to be imported. A project may well have a package of its own that is called "agents"."""
    home_of_tools: str
    """Its tools can be stubbed once this module has loaded, and none can run before."""
    versions: patches.Versions


_FRAMEWORKS = (
    _Framework("pydantic_ai", frozenset({"pydantic_ai"}), "pydantic_ai.agent", "pydantic_ai", patches.PYDANTIC_AI),
    _Framework("openai_agents", frozenset({"agents"}), "agents.run_context", "agents", patches.OPENAI_AGENTS),
    _Framework(
        "langchain",
        frozenset({"langchain_core", "langgraph"}),
        "langchain_core.messages",
        "langchain_core.tools.base",
        patches.LANGCHAIN,
    ),
)
_NEED = "run or list a framework's agent"


def packages_of(value: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _framework_of(value: Any) -> _Framework | None:
    for framework in _FRAMEWORKS:
        if framework.marker in sys.modules and framework.packages & packages_of(value):
            return framework
    return None


def _adapter(framework: _Framework) -> "type[FrameworkAgent]":
    """The public hooks of a newer version are worth a try. An older one lacks some."""
    if framework.versions.is_older_installed:
        raise framework.versions.refusal(_NEED)
    try:
        adapter: type[FrameworkAgent] = import_module(f"{__name__}.{framework.adapter}").ADAPTER
    except (ImportError, AttributeError) as error:
        raise framework.versions.refusal(_NEED) from error
    return adapter


def framework_of(value: Any) -> "type[FrameworkAgent] | None":
    """Return the adapter for the framework that a value's class comes from, if it comes from one."""
    framework = _framework_of(value)
    return _adapter(framework) if framework else None


def watch_imported(stubs: Collection[str] | None, diverted: Collection[str] = ()) -> None:
    """Follow and stub the frameworks that are loaded, since any agent may call on any of them.

    A version that Proctor does not know is left to its traffic. No stub holds in it, but those of `diverted` functions.
    """
    for framework in _FRAMEWORKS:
        if framework.marker not in sys.modules:
            if stubs:
                _stub_once_imported(framework)
        elif framework.versions.are_installed:
            _adapter(framework).follow()
            if stubs:
                _adapter(framework).stub()
        elif stubs and (unsafe := set(stubs).difference(diverted)):
            raise framework.versions.refusal(f'stub "{min(unsafe)}"')


@cache
def _stub_once_imported(framework: _Framework) -> None:
    """A turn may be the first to import a framework, and its real tools must not run in that turn either."""

    def stub(_: ModuleType) -> None:
        if framework.marker in sys.modules and framework.versions.are_installed:
            _adapter(framework).follow()
            _adapter(framework).stub()

    when_imported(framework.home_of_tools, stub)


def read_result(value: Any, recorder: Recorder) -> Transcript | None:
    """A function's answer, if that is a framework's result, state or messages."""
    messages = value.get("messages") if isinstance(value, dict) else value
    last = messages[-1] if isinstance(messages, list) and messages else value
    if not (framework := _framework_of(last)):
        return None
    if framework.versions.are_installed:
        return _adapter(framework).read_result(value, recorder)
    if isinstance(value, dict) and value.get("structured_response") is not None:
        return _only_the_answer(value["structured_response"])
    found = [getattr(last, name) for name in ("final_output", "output", "text") if hasattr(last, name)]
    return _only_the_answer(found[0]) if found else None


def _only_the_answer(answer: Any) -> Transcript:
    """As if the function had returned it, so that the calls come from the traffic."""
    return as_transcript(str(answer) if isinstance(answer, str) else answer)
