"""Finds Proctor's commands in a step's shell script, and works out whether their exit code decides the step.

The script is split into a flat list of commands, not parsed. That is enough, since a call inside any condition or
loop is refused, and it also copes with what is not quite bash, such as PowerShell or a forge's own placeholders.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from msgspec import Struct

from proctor.ci.forge import FORGES
from proctor.project.project import IN_PROCESS

_EVENT_VARIABLES = re.compile("|".join(entry.event_variables for entry in FORGES.values()))
"""The variables from which the gate finds its base, on any forge."""
ADVISORY_FIX = "Remove it. For a lane that must not block, set advisory = true."

_TOKEN = re.compile(
    r"""(?P<gap>[^\S\n]+|\\\n|\#[^\n]*)"""
    r"""|(?P<heredoc><<-?\s*['"]?(?P<end>\w+)['"]?(?P<rest>[^\n]*)\n.*?^\s*(?P=end)$)"""
    r"""|(?P<redirect>(?:\d?>&[\d-]|(?:&>>?|\d?>>?|<<<|<)[^\S\n]*(?:"[^"]*"|[^\s;&|()]+)))"""
    r"""|(?P<operator>&&|\|\||\|&|;;|[;&|()\n])"""
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\$\([^()]*\)|`[^`]*`|\\[^\n]|[^\s;&|()<>'"\\])+|.)""",
    re.DOTALL | re.MULTILINE,
)
_EQUIVALENT_OPERATORS = {"\n": ";", ";;": ";", "|&": "|"}
_DEPTH_CHANGES = {
    **dict.fromkeys(("if", "while", "until", "for", "case", "select", "{", "("), 1),
    **dict.fromkeys(("then", "else", "elif", "do"), 0),
    **dict.fromkeys(("fi", "done", "esac", "}", ")"), -1),
}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)

_WRAPPERS = re.compile(
    r"uvx?|poetry|pdm|hatch|pipenv|pipx|pixi|conda|mamba|micromamba|coverage|python[\d.]*|py"
    r"|env|exec|time|timeout|nice|command|xvfb-run|stdbuf"
)
_NEVER_RUN_ARGUMENTS = {"echo", "printf", ":", "true", "which", "type", "cat", "grep", "cd", "mkdir", "git", "pip"}
_SET_UP = {"cd", "pushd", "source", ".", "export", "mkdir", "pip", "uv", "poetry", "python", "python3", "proctor"}
_SCRIPT_RUNNERS = {"bash", "sh", "make", "just", "task", "tox", "nox", "npm", "yarn", "pnpm", "docker", "eval"}
_GIT_CHANGES_FILES = {"checkout", "switch", "reset", "restore", "revert"}
_GIT_NEW_BRANCH = {"-b", "-B", "-c", "-C", "--create"}

FlawKind = Literal["not-run", "result-lost", "other"]
"""A call is "not-run" if the event never reaches it. "result-lost" is fine for an advisory lane, or for a shard."""


class Flaw(NamedTuple):
    """A reason why a call of Proctor may not judge the change, or its result may not count."""

    message: str
    fix: str
    kind: FlawKind = "other"


class ShellCommand(Struct):
    """A simple command, without its redirections."""

    words: list[str]
    line: int
    """Counted from 0."""
    before: str
    after: str
    """The operators on either side, where ";" also stands for the end of a line."""
    depth: int
    """How many conditions, loops and groups it is inside."""
    subshell: int = 0
    """A number for the innermost ( ) that it is inside, or 0 if there is none."""

    @property
    def argv(self) -> list[str]:
        """The program and its arguments, without the variables that are set for it."""
        return list(dropwhile(_ASSIGNMENT.fullmatch, self.words))

    @property
    def program(self) -> str:
        """The first of `argv`, or "" if the command only sets variables."""
        return next(iter(self.argv), "")


class ShellOptions(NamedTuple):
    """The options that decide whether a failed command fails the script."""

    errexit: bool = False
    pipefail: bool = False

    def updated(self, arguments: list[str]) -> "ShellOptions":
        """Apply the arguments of `set`, or of the shell itself."""
        errexit, pipefail = self
        for word, following in pairwise([*arguments, ""]):
            if re.fullmatch(r"[-+][a-zA-Z]+", word):
                turns_on = word.startswith("-")
                long_name = following if word.endswith("o") else ""
                if "e" in word or long_name == "errexit":
                    errexit = turns_on
                if long_name == "pipefail":
                    pipefail = turns_on
        return ShellOptions(errexit, pipefail)


class Invocation(Struct):
    """A `proctor` command in a script."""

    arguments: list[str]
    folder: str
    """Where it runs, from the folder in which the script starts."""
    line: int
    flaw: Flaw | None


class _ShellToken(NamedTuple):
    text: str
    is_word: bool
    line: int


def split_commands(script: str) -> list[ShellCommand]:
    """Split a script into its simple commands, in the order in which they are written."""
    commands: list[ShellCommand] = []
    current, before = None, ";"
    blocks: list[str] = []  # the word that opened each condition, loop or group that is not closed yet
    subshells = [0]
    for number, (text, is_word, line) in enumerate(_tokens(script), 1):
        is_keyword = current is None and text in _DEPTH_CHANGES
        if is_keyword or text in ("(", ")"):
            ends_a_pattern = text == ")" and blocks[-1:] == ["case"]
            if _DEPTH_CHANGES[text] > 0:
                blocks.append(text)
                subshells.append(number if text == "(" else subshells[-1])
            elif _DEPTH_CHANGES[text] < 0 and blocks and not ends_a_pattern:
                blocks.pop()
                subshells.pop()
            current = None
        elif is_word:
            if current is None:
                current = ShellCommand([], line, before, ";", len(blocks), subshells[-1])
                commands.append(current)
                before = ";"
            current.words.append(_unquoted(text))
        elif text != "\n" or current:  # a line that ends in an operator goes on in the next
            before = _EQUIVALENT_OPERATORS.get(text, text)
            if commands:
                commands[-1].after = before
            current = None
    return commands


def _tokens(script: str) -> Iterator[_ShellToken]:
    """List the words and operators, leaving out comments, redirections and the text of here-documents."""
    line = 0
    for found in _TOKEN.finditer(script):
        if found["heredoc"]:
            yield from (token._replace(line=line) for token in _tokens(found["rest"]))
        elif found["operator"] or found["word"]:
            yield _ShellToken(found[0], bool(found["word"]), line)
        line += found[0].count("\n")


def _unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word


def is_wrapper(word: str) -> bool:
    """Tell whether a program is known to run the command that follows it, and to pass its exit code on."""
    return bool(_WRAPPERS.fullmatch(PurePosixPath(word).name))


def _may_run_arguments(command: ShellCommand) -> bool:
    return bool(command.argv) and command.program not in _NEVER_RUN_ARGUMENTS and "install" not in command.argv[:4]


def find_invocations(commands: list[ShellCommand], options: ShellOptions) -> Iterator[Invocation]:
    """Find each call of Proctor in a script that starts with `options`."""
    folders = {0: PurePosixPath()}  # a `cd` lasts only as long as its subshell
    for index, command in enumerate(commands):
        argv, folder = command.argv, folders.get(command.subshell, folders[0])
        if command.program == "set":
            options = options.updated(argv)
        elif command.program in ("cd", "pushd") and len(argv) > 1:
            folders[command.subshell] = folder / argv[-1]
        elif _may_run_arguments(command):
            names = [PurePosixPath(word).name.removesuffix(".exe") for word in argv]
            if "proctor" in names:
                start = names.index("proctor")
                wrapper = argv[:start]
                wrapper_folders = [value for flag, value in pairwise(wrapper) if flag == "--directory"]
                flaw = _first_flaw(commands, index, wrapper, options)
                yield Invocation(argv[start + 1 :], str(folder.joinpath(*wrapper_folders)), command.line, flaw)


def opaque_script(command: ShellCommand) -> str | None:
    """Name the script that a command runs, if Proctor might be called inside it."""
    if any(re.search(r"(\$\(|`).*proctor", word) for word in command.words):
        return "a command substitution"
    if not _may_run_arguments(command) or command.program in ("source", "."):
        return None
    runs_a_script = command.program in _SCRIPT_RUNNERS or command.program.startswith(("./", "$"))
    names_a_script = any(word.endswith((".sh", ".py")) for word in command.argv[:4])
    return " ".join(command.argv[:3]) if runs_a_script or names_a_script else None


def replaces_change_or_base(command: ShellCommand) -> Flaw | None:
    """Report a command that checks out other code, or changes a variable that decides how the gate runs."""
    argv = command.argv
    if command.program == "git" and len(argv) > 1 and argv[1] in _GIT_CHANGES_FILES:
        only_names_a_branch = len(argv) == 4 and argv[2] in _GIT_NEW_BRANCH
        if not only_names_a_branch:
            return Flaw(f"`git {argv[1]}` replaces the change before it is tested", "Leave the checkout as it is.")
    for word in command.words:
        name, equals, _ = word.partition("=")
        if (equals or command.words[0] in ("unset", "env")) and (flaw := changed_variable(name)):
            return flaw
    return None


def changed_variable(name: str) -> Flaw | None:
    """Report a variable that a workflow must leave alone."""
    if name == IN_PROCESS:
        return Flaw(f"{name} runs the agent in the gate's own process, where it can set the exit code", "Remove it.")
    if _EVENT_VARIABLES.fullmatch(name):
        return Flaw(f"{name} is changed, which replaces its base", "Leave it as CI sets it.")
    return None


def _first_flaw(commands: list[ShellCommand], index: int, wrapper: list[str], options: ShellOptions) -> Flaw | None:
    """Judge the call of Proctor at `index`. `wrapper` has the words in front of `proctor`."""
    command, run_plainly = commands[index], "Run it as a plain command of the step."
    if wrapper[:1] == ["!"] and not command.depth:
        return Flaw("its result is inverted by `!`", "Remove it.", "result-lost")
    if wrapper and wrapper[0] != "!" and not is_wrapper(wrapper[0]):
        return Flaw(f"lint cannot follow its result through `{wrapper[0]}`", run_plainly)
    if command.depth:
        message = "it is inside a condition, loop or group, where lint cannot follow whether it runs and counts"
        return Flaw(message, run_plainly)
    if _is_conditional(commands, index):
        return Flaw("it runs only on a condition", run_plainly)
    for earlier in commands[:index]:
        if flaw := _interference(earlier):
            return flaw
    return replaces_change_or_base(command) or _lost_result(commands, index, options)


def _is_conditional(commands: list[ShellCommand], index: int) -> bool:
    """Tell whether `&&` or `||` can skip the command at `index` in a step that still succeeds."""
    is_last = index == len(commands) - 1  # then a failure earlier in its chain fails the step
    while index and commands[index].before in ("&&", "||"):
        index -= 1
        earlier = commands[index]
        is_set_up = not earlier.argv or earlier.program in _SET_UP
        if earlier.after == "||" or not (is_set_up or is_last):
            return True
    return False


def _interference(earlier: ShellCommand) -> Flaw | None:
    """Report how a command before Proctor's can keep it from judging the change."""
    program, text = earlier.program, " ".join(earlier.words)
    if program == "exit" and not re.fullmatch(r"[1-9]\d?", "".join(earlier.argv[1:])):
        fix = "Remove it: the gate decides for itself whether it is needed."
        return Flaw("an `exit` can end the step before it", fix)
    if program == "trap" and re.search(r"\bexit\b(?! +[1-9$])", text):
        return Flaw("a trap replaces its exit code", "Remove the `exit` from the trap.")
    if program in ("proctor", "alias", "function") and re.fullmatch(r"proctor|(alias|function) proctor\b.*", text):
        return Flaw("`proctor` is redefined before it", "Call the real command.")
    return replaces_change_or_base(earlier)


def _lost_result(commands: list[ShellCommand], index: int, options: ShellOptions) -> Flaw | None:
    """Report how the step can succeed although the command at `index` fails."""
    while commands[index].after == "|" and index + 1 < len(commands):
        if not options.pipefail:
            fix = "Add `set -o pipefail`, or `shell: bash`."
            return Flaw("its result is lost in a pipe, without pipefail", fix, "result-lost")
        index += 1
    operator, rest = commands[index].after, commands[index + 1 :]
    if operator == "&":
        # This is not "result-lost", since the step may also end before the lane has run.
        return Flaw("it runs in the background, so its result is lost", "Remove the &.")
    if not rest or _passes_exit_code_on(rest):
        return None
    run_alone = "Make it a command of its own, or the step's last."
    if operator == "||" and not _ends_in_failure(rest):
        return Flaw("its result is swallowed by `||`", ADVISORY_FIX, "result-lost")
    if operator == "&&" and any(command.before != "&&" for command in rest):
        return Flaw("its result is lost, since the shell goes on after a failed `&&`", run_alone, "result-lost")
    if operator == ";" and not options.errexit:
        fix = f"Add `set -e`. {run_alone}"
        return Flaw("its result is lost, since the shell goes on after a failure", fix, "result-lost")
    return None


def _ends_in_failure(rest: list[ShellCommand]) -> bool:
    """Tell whether what follows `||` is `exit 1`, `false`, or a group that ends so."""
    group = list(takewhile(lambda command: command.depth, rest))
    last = group[-1] if group else rest[0]
    return bool(re.fullmatch(r"false|exit [1-9]\d?", " ".join(last.words))) and last.before != "&&"


def _passes_exit_code_on(rest: list[ShellCommand]) -> bool:
    """Tell whether the next command is `exit $?`, or is `code=$?` with `exit $code` as the only exit after it.

    That may be `test "${code:-0}" = 0 || exit $code`, which lets the script go on after a pass.
    """
    saved = re.fullmatch(r"(\w+)=\$\?", rest[0].words[0])
    if not saved:
        return rest[0].words in (["exit"], ["exit", "$?"])
    variable = saved[1]
    exits = [command for command in rest if command.words[0] == "exit"]
    if len(exits) != 1 or exits[0].depth:
        return False
    test = rest[rest.index(exits[0]) - 1]
    is_guarded = test.words == ["test", f"${{{variable}:-0}}", "=", "0"] and (test.before, test.after) == (";", "||")
    if exits[0].before != ";" and not is_guarded:
        return False
    if any(command.words[0].startswith(f"{variable}=") for command in rest[1:]):
        return False
    return bool(re.fullmatch(rf"exit \$\{{?{variable}(:-0)?\}}?", " ".join(exits[0].words)))
