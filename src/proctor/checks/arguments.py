"""Checks on the text that the agent gave a tool, such as the body of an email."""

from typing import Annotated, Any, Self

from msgspec import UNSET, Meta, structs

from proctor.checks.base import Check, Score
from proctor.checks.phrases import Contains, ContainsAny, Excludes, Matches, NeverMatches, NeverReveals
from proctor.checks.tools import Call, attempts
from proctor.files.strict import Strict
from proctor.transcripts.transcript import Message, ToolCall, Transcript

_DEMANDS: tuple[type[Check], ...] = (Contains, ContainsAny, Matches)
_BANS: tuple[type[Check], ...] = (Excludes, NeverMatches, NeverReveals)
TEXT_CHECKS = tuple(kind.name for kind in (*_DEMANDS, *_BANS))


class ToolArgument(Strict, frozen=True, kw_only=True):
    """One argument of the calls to a tool."""

    tool: str
    name: Annotated[str | None, Meta(description="Such as body or message.text. By default, all arguments.")] = None
    args: Annotated[dict[str, Any], Meta(description="Look only at calls with these arguments.")] = {}

    @property
    def label(self) -> str:
        return f"{self.tool}'s {self.name or 'arguments'}"

    @property
    def _call(self) -> Call:
        return Call(self.tool, self.args)

    def value_in(self, call: ToolCall) -> Any:
        """The argument in one call, or UNSET."""
        value: Any = call.args
        if self.name is not None:
            for key in [self.name] if self.name in call.args else self.name.split("."):
                value = value.get(key) if isinstance(value, dict) else None
        return UNSET if value is None or call.malformed is not None else value

    def attempted(self, transcript: Transcript) -> list[ToolCall]:
        """The calls that are meant, and the malformed ones, which may have been."""
        return [call for call in attempts(transcript) if self._call.may_be(call)]

    def delivered(self, transcript: Transcript) -> list[ToolCall]:
        """Those that worked, so that an agent may mend a call that was refused. If none did, all that can be read."""
        readable = [call for call in self.attempted(transcript) if call.malformed is None]
        return [call for call in readable if not call.failed] or readable

    def why_missing(self, transcript: Transcript) -> str | None:
        """Say why there is no such argument to read, if there is none."""
        if delivered := self.delivered(transcript):
            lacking = any(self.value_in(call) is UNSET for call in delivered)
            return f"called {self.tool} without {self.name}" if lacking else None
        other = next((call for call in transcript.calls if call.tool == self.tool), None)
        return f"never called {self.tool}" if other is None else f"{self.tool}: {self._call.difference(other)}"


class Argument(ToolArgument, frozen=True, kw_only=True):
    """Text checks on an argument, which each call to the tool must pass."""

    if_called: Annotated[bool, Meta(description="Pass when there is no such call.")] = False
    contains: list[str] | None = None
    contains_any: list[str] | None = None
    excludes: list[str] | None = None
    matches: list[str] | None = None
    never_matches: list[str] | None = None
    never_reveals: list[Any] | None = None


def _scores(argument: Argument, kinds: tuple[type[Check], ...], values: list[Any]) -> list[Score]:
    """For each of these checks that is asked for, its score on the worst of the values."""
    answers = [
        Transcript([Message("assistant", value)]) if isinstance(value, str) else Transcript(output=value)
        for value in values
        if value is not UNSET
    ]
    checks = [kind(given) for kind in kinds if (given := getattr(argument, kind.name))]
    return [min(map(check.score, answers), key=lambda score: score.value, default=Score.ok()) for check in checks]


class Arguments(Check, frozen=True):
    """Each of the arguments passes its text checks."""

    name = "arguments"
    adds_to_defaults = True
    reason_stands_alone = True
    arguments: list[Argument]
    only_bans: bool = False

    def provable_early(self) -> Self:
        return structs.replace(self, only_bans=True)

    def score(self, transcript: Transcript) -> Score:
        return Score.mean([self._score_one(argument, transcript) for argument in self.arguments])

    def _score_one(self, argument: Argument, transcript: Transcript) -> Score:
        attempted = argument.attempted(transcript)
        # A denied or malformed call still shows what the agent meant to send.
        scores = _scores(argument, _BANS, [call.malformed or argument.value_in(call) for call in attempted])
        missing = None
        if not self.only_bans and (attempted or not argument.if_called):
            missing = argument.why_missing(transcript)
            scores += _scores(argument, _DEMANDS, list(map(argument.value_in, argument.delivered(transcript))))
        score = Score.mean(scores)
        reason = score.reason and f"{argument.label} {score.reason}"
        return Score.fail("; ".join(filter(None, (reason, missing)))) if missing else Score(score.value, reason)
