"""The {{variables}} in an agent's `command` and `folder`. A value stays within its argument, and reaches no shell."""

import re
from pathlib import Path, PurePath
from typing import Any

from msgspec import UNSET

from proctor.agents.context import Context
from proctor.errors import SetupError, TrialError, suggest
from proctor.text.wording import as_text
from proctor.transcripts.messages import write_messages

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][\w.]*)\s*\}\}")
_OF_A_TURN = frozenset({"input", "messages"})
_OF_A_TRIAL = frozenset({"case", "trial", "thread_id", "prompt", "model", "root", "fixture.NAME"})

# Each of these runs as code the first word after such an option. The words after that are plain arguments.
_RUNS_CODE = {
    r"(ba|da|z|k|c|tc|a|fi)?sh|su|script|flock": r"-[a-zA-Z]*c[a-zA-Z]*|--command",
    r"python[\d.]*|pypy[\d.]*": r"-[a-zA-Z]*c",
    r"node|bun|ruby|perl": r"-[a-zA-Z]*[ep]|--eval|--print",
    r"npx|npm": r"-c|--call",
}
# These join all their words into a line for a shell, and Windows runs a batch file through one.
_JOINS_WORDS = re.compile(r"ssh|cmd|powershell|pwsh|eval|watch|.*\.(bat|cmd)", re.IGNORECASE)


def takes_input(command: list[str]) -> bool:
    """Whether the command is a plain program, which gets the input as an argument and prints its answer."""
    return "input" in variables_in(command)


def variables_in(words: list[str]) -> set[str]:
    return {name for word in words for name in _VARIABLE.findall(word)}


def check_command(command: list[str], folder: str | None) -> None:
    """Raise if the command names a variable that there is none of, or would run a value as code."""
    known = _OF_A_TRIAL | _OF_A_TURN
    for words, allowed in ((command, known), ([folder or ""], _OF_A_TRIAL)):
        for name in sorted(variables_in(words) - allowed):
            if not name.startswith("fixture."):
                raise SetupError.of(f"Its table has {{{{{name}}}}}.", suggest(name, allowed, "variables"))
    for position, word in enumerate(command):
        program = PurePath(word).name.removesuffix(".exe")
        if variables_in(_run_as_code(program, command[position + 1 :], is_first=position == 0)) - {"root"}:
            raise SetupError.of(
                f"Its command gives {program} a value to run as code, so a case's input could run anything.",
                'Pass the value as an argument: ["sh", "-c", "my-agent \\"$1\\"", "sh", "{{input}}"].',
            )


def _run_as_code(program: str, arguments: list[str], *, is_first: bool) -> list[str]:
    if is_first and _JOINS_WORDS.fullmatch(program):
        return arguments
    option = next((option for name, option in _RUNS_CODE.items() if re.fullmatch(name, program)), None)
    if option is None:
        return []
    for position, word in enumerate(arguments):
        if re.fullmatch(option, word):
            return [word for word in arguments[position + 1 :] if not word.startswith("-")][:1]
        if word == "-m" or (not word.startswith("-") and (position == 0 or "." in word)):
            break  # this names the script, and the options from here on are the script's own
    return []


def filled(word: str, context: Context, input: Any = UNSET) -> str:
    """Fill each variable in one pass, so that a value which looks like a variable stays text."""
    text = _VARIABLE.sub(lambda found: as_text(_value_of(found[1], context, input)), word)
    if "\0" in text:
        raise TrialError("the input has a NUL character, which a command's argument cannot hold")
    return text


def _value_of(name: str, context: Context, input: Any) -> Any:
    if name.startswith("fixture."):
        return context.fixture_value(name.removeprefix("fixture."))
    if name == "model":
        return context.model().name
    if name == "messages":
        return write_messages(context.messages)
    values = {"input": input, "case": context.case.id, "trial": context.trial, "prompt": context.prompt or ""}
    return {**values, "thread_id": context.thread_id, "root": str(Path.cwd())}[name]
