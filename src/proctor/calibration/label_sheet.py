"""Reads and writes label sheets: YAML files of replies that people score, in an editor or through Proctor.

A sheet never holds the judge's scores, which would sway whoever labels it.
"""

import re
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from proctor.cases import JudgeQuestion
from proctor.errors import Problem, SetupError
from proctor.files.decoding import decode
from proctor.files.documents import YamlDocument
from proctor.files.io import digest, refuse_newer
from proctor.files.strict import Share, Strict
from proctor.files.yaml_writer import as_yaml_form, with_entry
from proctor.judge.prompt import RUBRICS, criteria_of
from proctor.text.folding import fold
from proctor.text.wording import as_text
from proctor.transcripts.transcript import Message, ToolCall, Transcript

FORMAT = 1
Labeller = Literal["person", "model"]

_INSTRUCTIONS = """\
# Give each reply a `score` from 0 to 1: the share of its criteria that it meets. Say why in `note`.
# Where a model gives the score, set `by: model`. Then run: proctor calibrate
"""


class Author(Struct, frozen=True):
    """Who gives a label."""

    by: Labeller = "person"
    name: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """What tells authors apart. "Ana" and "ana" are one."""
        return self.by, fold(self.name)

    def __str__(self) -> str:
        return self.name or f"an unnamed {self.by}"


class Label(Struct, frozen=True):
    """A score and the reason for it. A reply that waits has no score, and may have a note."""

    score: float | None = None
    note: str = ""

    @property
    def version(self) -> str:
        return digest(msgspec.json.encode(self))


class JudgedReply(Strict, frozen=True, kw_only=True):
    """All that the judge sees of one answer, and the label that it was given."""

    case: str = ""
    kind: str | None = None
    input: str
    conversation: list[Message] = []
    """What was said before the reply, when the user spoke more than once."""
    reference: str | None = None
    sources: list[str] = []
    calls: list[ToolCall] | None = None
    reply: str
    criteria: list[str] = []
    rubric: Literal["correctness", "faithfulness"] | None = None

    score: Share | None = None
    note: str | None = None
    by: Labeller | None = None
    name: str | None = None
    """Which person, or which model."""

    @classmethod
    def of(cls, question: JudgeQuestion, input: Any, transcript: Transcript, **about: Any) -> "JudgedReply":
        """Take from a trial what the judge would be shown. `about` has further fields, such as `case`."""
        said = [Message(line.role, line.text) for line in transcript.messages if line.role != "system" and line.text]
        last_reply = max((index for index, line in enumerate(said) if line.role == "assistant"), default=0)
        earlier = said[:last_reply]
        spoke_again = any(line.role == "user" and line.text != as_text(input) for line in earlier)
        shows_calls = transcript.reports_tools and (question.tool_calls or question.rubric == "faithfulness")
        output = "" if transcript.output is None else as_text(transcript.output)
        return cls(
            input=as_text(input),
            conversation=earlier if spoke_again else [],
            reference=question.reference,
            sources=question.sources,
            calls=[structs.replace(call, id="") for call in transcript.calls] if shows_calls else None,
            reply="\n\n".join(dict.fromkeys(filter(None, [transcript.answer, output]))),
            criteria=question.criteria,
            rubric=question.rubric,
            **about,
        )

    @property
    def id(self) -> str:
        """A hash of what is judged, so an edited reply is a new one. White space, which editors trim, is left out."""
        texts = [self.input, self.reply, self.reference or "", *self.sources, *(m.text for m in self.conversation)]
        return digest(msgspec.json.encode([[text.split() for text in texts], self.criteria, self.rubric, self.calls]))

    @property
    def label(self) -> Label:
        return Label(self.score, self.note or "")

    @property
    def author(self) -> Author:
        return Author(self.by or "person", self.name or "")

    def labelled(self, label: Label, author: Author) -> "JudgedReply":
        """Return the reply with this label. One without a score is nobody's."""
        author = Author() if label.score is None else author
        name = author.name.strip() or None
        return structs.replace(self, score=label.score, note=label.note or None, by=author.by, name=name)

    @property
    def question(self) -> JudgeQuestion:
        return JudgeQuestion(
            criteria=self.criteria,
            rubric=self.rubric,
            reference=self.reference,
            sources=self.sources,
            tool_calls=self.calls is not None,
        )

    @property
    def transcript(self) -> Transcript:
        answer = Message("assistant", self.reply, self.calls or [])
        return Transcript([*self.conversation, answer], reports_tools=self.calls is not None)

    @property
    def sections(self) -> list[tuple[str, str]]:
        """What to show whoever labels it, as titles and texts."""
        calls = "\n".join(as_text(msgspec.to_builtins(call)) for call in self.calls or ())
        if self.calls == []:
            calls = "No tool was called."
        sections = [
            ("Input", self.input),
            ("Conversation", "\n".join(f"{line.role}: {line.text}" for line in self.conversation)),
            ("Reference", self.reference or ""),
            *(("Source", source) for source in self.sources),
            ("Tool calls", calls),
            ("Reply", self.reply or "(empty)"),
            ("Criteria", "\n".join(f"{n}. {text}" for n, text in enumerate(criteria_of(self.question), 1))),
        ]
        return [(title, text) for title, text in sections if text]


class _LabelSheet(Strict, frozen=True, kw_only=True):
    format: int
    replies: list[JudgedReply]


@lru_cache(maxsize=1024)  # Lint and the report both read the labels, and the scoreboard does for every page.
def parse_sheet(text: str, file: str) -> list[JudgedReply]:
    """Read a sheet's replies, or raise a SetupError with all that is wrong in it."""
    document = YamlDocument(file, text)
    if document.data is None:
        raise SetupError.of("The sheet is empty.", "Restore it from git, or delete it.", file)
    version = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(version, int):
        refuse_newer(version, FORMAT, file)
    problems: list[Problem] = []
    sheet = decode(document.data, _LabelSheet, document, (), problems)
    for index, reply in enumerate(sheet.replies if sheet else ()):
        if reply.score is not None and reply.by is None:
            fix = "Add `by: person` or `by: model`."
            problems.append(document.problem(("replies", index, "score"), "The label does not say who made it.", fix))
        if not reply.criteria and not reply.rubric:
            problems.append(document.problem(("replies", index), "The reply has no criteria.", "Add `criteria:`."))
    if sheet is None or problems:
        raise SetupError(*problems)
    return sheet.replies


def sheet_text(replies: list[JudgedReply]) -> str:
    """Write a new sheet, with instructions at its top and blanks for the labels that are missing."""
    used = {reply.rubric for reply in replies}
    rubrics = "".join(f"# The rubric {name}: {text}\n" for name, text in RUBRICS.items() if name in used)
    body = "\n".join(map(_item_text, replies))
    return f"{_INSTRUCTIONS}{rubrics}format: {FORMAT}\nreplies:\n\n{body}"


def _item_text(reply: JudgedReply) -> str:
    label = {"score": reply.score, "note": reply.note, "by": reply.by or "person"}
    shown = {key: value for key, value in msgspec.to_builtins(reply).items() if key not in label}
    # The space lets a score be typed straight after its key.
    return re.sub(r"(?m)^  (?:score|note):$", r"\g<0> ", as_yaml_form([shown | label]))


def with_reply(text: str, reply: JudgedReply) -> str:
    """Return the text of a sheet that `sheet_text` wrote, with one more reply at its end."""
    return f"{text}\n{_item_text(reply)}"


def with_label(text: str, index: int, label: dict[str, Any]) -> str:
    """Return a sheet's text with one reply's label replaced, and people's comments and layout as they were."""
    for name, value in label.items():
        text = with_entry(text, ("replies", index), name, value, before="by")
    return text
