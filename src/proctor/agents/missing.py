"""Tells an agent that was not given its context or its key from one that did badly.

A trial of such an agent says nothing of it, so the run stops with a message that names the setting.
"""

import os
import re
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import Any, NoReturn

from proctor.agents.context import Context
from proctor.agents.frameworks import packages_of
from proctor.agents.ownership import current
from proctor.errors import RunStopped, describe
from proctor.files.layout import CONFIG
from proctor.models.faults import chain_of
from proctor.models.keys import how_to_set
from proctor.text.wording import as_text
from proctor.transcripts.answers import UnusableAnswer
from proctor.user_code.missing import what_is_missing

_CONTEXT_ATTRIBUTES = {"pydantic_ai": "deps", "agents": "context", "langgraph": "context", "langchain": "context"}
"""By package, where the object that a framework hands to tools and nodes has the app's own context."""
_NODE_LACKS = re.compile(r"Cannot find (?:package|module) '([@a-z][\w@/.-]*)'")
_KEY_VARIABLE = re.compile(r"\b[A-Z][A-Z\d_]*_(?:API_KEY|AUTH_TOKEN)\b")


def missing_setting(error: BaseException, context: Context) -> RunStopped | None:
    """The fault behind an agent's exception, if that is a context, a variable or an import path that it lacks."""
    if problem := what_is_missing(error):
        return RunStopped(f"{problem.message} {problem.fix}")
    is_a_programs_end = isinstance(error, UnusableAnswer) and not context.traffic.asked_a_model
    if is_a_programs_end and (package := _NODE_LACKS.search(str(error))):
        fix = "Install the program's dependencies, as with `npm install`, or set `folder` in its table."
        return RunStopped(f'Node cannot find the package "{package[1]}". {fix}')
    return missing_context(error, context)


def missing_context(error: BaseException, context: Context) -> RunStopped | None:
    """The fault, if the agent's code used a context, and neither its table nor the case gave it one."""
    if not context.lacks_deps:
        return None
    for link in chain_of(error, set()):
        if isinstance(link, AttributeError | TypeError) and "'NoneType'" in str(link):
            for frame, line in walk_tb(link.__traceback__):
                if _reads_empty_context(frame):
                    file = Path(os.path.relpath(frame.f_code.co_filename)).as_posix()
                    return RunStopped(
                        f"The agent reads its context at {file}:{line}, and was given none ({describe(link)}). "
                        f'Add deps = "module:function" to its table in {CONFIG}, naming a function or a class that '
                        "makes one, or give its cases a `fixture`."
                    )
    return None


def _reads_empty_context(frame: FrameType) -> bool:
    if str(frame.f_globals.get("__name__")).startswith(("proctor.", "pydantic_ai.", "langgraph.", "agents.run")):
        return False
    for value in list(frame.f_locals.values()):
        for package in packages_of(value) & _CONTEXT_ATTRIBUTES.keys():
            name = _CONTEXT_ATTRIBUTES[package]
            # LangChain's middleware and tools get an object that holds the runtime.
            if name in frame.f_code.co_names and getattr(getattr(value, "runtime", value), name, ...) is None:
                return True
    return False


def note_missing_context(error: BaseException) -> None:
    """Stop the run for a tool that lacked its context, though its framework hands the exception to the model."""
    if (recorder := current()) and (fault := missing_context(error, recorder.context)):
        recorder.context.meter.note(fault)


def missing_key(last_words: str, context: Context) -> RunStopped | None:
    """The fault, if an agent gave up before it asked any model, and its last words name a key that is not set."""
    if context.traffic.asked_a_model or context.meter.uses or "a model" in context.reach:
        return None
    for name in _KEY_VARIABLE.findall(last_words):
        # A case may well ask about a key, and the answer then repeats its name.
        is_asked_about = name in as_text(context.traffic.inputs)
        if not os.environ.get(name, "").strip() and name not in context.traffic.placeholder_keys and not is_asked_about:
            return RunStopped(f"The agent asked no model, and says that it needs {name}. {how_to_set(name)}")
    return None


class Missing:
    """Stands for a value that the agent's context must have, and that nobody has supplied yet.

    It does no harm while the agent leaves it alone, as when its tools are stubbed. Any use stops the run with `fix`.
    """

    def __init__(self, name: str, fix: str) -> None:
        self._message = f"The agent uses `{name}`, which has no value yet. {fix}"

    def __repr__(self) -> str:
        return "Missing()"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # libraries probe for such names, as when they copy a value
            raise AttributeError(name)
        self._stop()

    def _stop(self, *_: Any, **__: Any) -> NoReturn:
        fault = RunStopped(self._message)
        if recorder := current():  # the agent may catch the exception
            recorder.context.meter.note(fault)
        raise fault

    __call__ = __getitem__ = __iter__ = __contains__ = __str__ = __enter__ = __aenter__ = __fspath__ = _stop
    __exit__ = __aexit__ = _stop
