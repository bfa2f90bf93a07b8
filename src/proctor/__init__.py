"""Test LLM agents, and gate merges on the result.

The types for suites and agents are here. What the commands do is in `proctor.api`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.agents.context import Context
    from proctor.cases import (
        Argument,
        Call,
        Case,
        Defaults,
        Expect,
        JudgedArgument,
        JudgeQuestion,
        Relax,
        Retrieval,
        SimulatedUser,
        Suite,
        Turn,
    )
    from proctor.checks import Score
    from proctor.errors import ProctorError, RunStopped, SetupError, TrialError
    from proctor.models.chat import Reply, Request
    from proctor.project.project import Project
    from proctor.prompts.load import load_prompt
    from proctor.results.run import Run
    from proctor.results.trial import Trial
    from proctor.transcripts.transcript import Message, ToolCall, Transcript, Usage

__all__ = [
    "Argument", "Call", "Case", "Context", "Defaults", "Expect", "JudgeQuestion", "JudgedArgument", "Message",
    "ProctorError", "Project", "Relax", "Reply", "Request", "Retrieval", "Run", "RunStopped", "Score", "SetupError",
    "SimulatedUser", "Suite", "ToolCall", "Transcript", "Trial", "TrialError", "Turn", "Usage", "load_prompt",
]  # fmt: skip

# Each name is imported on first use, so that an app that only calls `load_prompt` needs only the standard library,
# and the pytest plugin costs nothing in a project that does not use Proctor.
_MODULE_OF = {
    "Argument": "proctor.cases",
    "Call": "proctor.cases",
    "Case": "proctor.cases",
    "Context": "proctor.agents.context",
    "Defaults": "proctor.cases",
    "Expect": "proctor.cases",
    "JudgeQuestion": "proctor.cases",
    "JudgedArgument": "proctor.cases",
    "Message": "proctor.transcripts.transcript",
    "ProctorError": "proctor.errors",
    "Project": "proctor.project.project",
    "Relax": "proctor.cases",
    "Reply": "proctor.models.chat",
    "Request": "proctor.models.chat",
    "Retrieval": "proctor.cases",
    "Run": "proctor.results.run",
    "RunStopped": "proctor.errors",
    "Score": "proctor.checks",
    "SetupError": "proctor.errors",
    "SimulatedUser": "proctor.cases",
    "Suite": "proctor.cases",
    "ToolCall": "proctor.transcripts.transcript",
    "Transcript": "proctor.transcripts.transcript",
    "Trial": "proctor.results.trial",
    "TrialError": "proctor.errors",
    "Turn": "proctor.cases",
    "Usage": "proctor.transcripts.transcript",
    "load_prompt": "proctor.prompts.load",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'proctor' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
