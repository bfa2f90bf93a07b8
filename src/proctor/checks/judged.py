"""What the judge is asked about: the reply, and the arguments that the agent gave its tools."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, structs

from proctor.checks.arguments import ToolArgument
from proctor.files.strict import Strict
from proctor.text.wording import as_text
from proctor.transcripts.transcript import Message, Transcript

Rubric = Literal["correctness", "faithfulness"]


class JudgedArgument(ToolArgument, frozen=True, kw_only=True):
    """An argument that the judge reads in place of the reply, and what it is asked about it."""

    criteria: list[str] = []
    rubric: Rubric | None = None
    reference: str | None = None
    sources: list[str] = []
    tool_calls: bool = False


class JudgeQuestion(Strict, frozen=True, kw_only=True):
    """What the judge is asked about an answer, and what it may look at."""

    criteria: list[str] = []
    rubric: Rubric | None = None
    reference: str | None = None
    sources: list[str] = []
    tool_calls: bool = False
    arguments: Annotated[list[JudgedArgument], Meta(description="Tools' arguments, each judged by itself.")] = []

    @property
    def is_about_the_reply(self) -> bool:
        return bool(self.criteria or self.rubric) or not self.arguments

    @property
    def parts(self) -> int:
        """How many scores the judge gives."""
        return self.is_about_the_reply + len(self.arguments)


class Subject(NamedTuple):
    """One call of the judge. What it is to decide about stands in the transcript as the reply."""

    question: JudgeQuestion
    transcript: Transcript
    label: str = ""
    """The name of the argument, or nothing for the reply itself."""


def _subject(argument: JudgedArgument, transcript: Transcript) -> Subject:
    texts = list(dict.fromkeys(as_text(argument.value_in(call)) for call in argument.delivered(transcript)))
    criteria, text = argument.criteria, texts[0]
    if len(texts) > 1:
        criteria = [f"This holds for each of the reply's {len(texts)} texts: {criterion}" for criterion in criteria]
        text = "\n\n".join(f"Text {number}:\n{text}" for number, text in enumerate(texts, 1))
    question = JudgeQuestion(
        criteria=criteria,
        rubric=argument.rubric,
        reference=argument.reference,
        sources=argument.sources,
        tool_calls=argument.tool_calls,
    )
    # The judge sees neither the agent's own account of what it sent, nor the call as a source for itself.
    judged = argument.attempted(transcript)
    last_input = max((at for at, message in enumerate(transcript.messages) if message.role == "user"), default=-1)
    earlier = [structs.replace(message, calls=[]) for message in transcript.messages[: last_input + 1]]
    others = [call for call in transcript.calls if call not in judged]
    return Subject(question, Transcript([*earlier, Message("assistant", text, others)]), argument.label)


def subjects(question: JudgeQuestion, transcript: Transcript) -> Iterator[Subject]:
    """What the judge is asked about, in order. An argument that the agent never gave is left out."""
    if question.is_about_the_reply:
        yield Subject(structs.replace(question, arguments=[]), transcript)
    for argument in question.arguments if transcript.reports_tools else ():
        if argument.why_missing(transcript) is None:
            yield _subject(argument, transcript)
