"""What can go wrong, sorted by whose fault it is: the setup's, or the measurement's."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, structs

from proctor.redaction import redact


class Problem(Struct, frozen=True, omit_defaults=True):
    """One thing wrong with a project: where, what, and the fix."""

    message: str
    fix: str = ""
    file: str = ""
    line: int | None = None
    warning: bool = False

    def __post_init__(self) -> None:
        structs.force_setattr(self, "message", redact(self.message))
        structs.force_setattr(self, "fix", redact(self.fix))

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.line else self.file
        head = "  ".join(filter(None, [where, ("warning: " if self.warning else "") + self.message]))
        return f"{head}\n  {self.fix}" if self.fix else head


class ProctorError(Exception):
    """The base of every error that Proctor raises on purpose."""

    def __str__(self) -> str:
        return redact(super().__str__())


class SetupError(ProctorError):
    """Usage, config or cases are wrong, and no model was called. Exit code 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))

    @classmethod
    def of(cls, message: str, fix: str = "", file: str = "", line: int | None = None) -> Self:
        return cls(Problem(message, fix, file, line))


class Conflict(SetupError):
    """A decision was made on something that has changed since it was shown, so nothing was saved."""


class TrialError(ProctorError):
    """One trial could not be measured, through no fault of the agent. It is never a pass and never a zero."""


class RunStopped(ProctorError):
    """No further trial can be measured: a bad key, spent quota or budget, a full disk. Exit code 3."""


def suggest(name: str, known: Iterable[str], plural: str = "names") -> str:
    """A sentence that offers the nearest of `known`, or else lists some."""
    from difflib import get_close_matches

    options = sorted(known)
    by_folded = {option.casefold(): option for option in options}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    if not options:
        return f"There are no {plural}."
    return f"Known {plural}: {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}."


def pasting_fix(text: str, line: int | None) -> str | None:
    """The fix for a syntax error that came with text pasted from a chat or a web page, and is hard to see."""
    if text.lstrip().startswith("```"):
        return "Remove the ``` lines."
    near = text.split("\n")[max((line or 1) - 2, 0) : line]
    return "Replace the no-break space there with a plain one." if "\xa0" in "".join(near) else None


def missing_extra(extra: str, purpose: str) -> SetupError:
    """The fix names the extra's own packages, since no index has Proctor."""
    from importlib.metadata import requires

    marked = (requirement.partition(";") for requirement in requires("proctor-evals") or ())
    packages = [f'"{name.strip()}"' for name, _, marker in marked if marker.replace('"', "'").endswith(f"'{extra}'")]
    return SetupError.of(f'{purpose} needs the "{extra}" extra.', f"Run: pip install {' '.join(packages)}")


def describe(error: BaseException) -> str:
    """An exception as one phrase, such as "KeyError: 'order'"."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, ProctorError):
        return str(error)
    return f"{type(error).__name__}: {redact(str(error))}" if str(error) else type(error).__name__
