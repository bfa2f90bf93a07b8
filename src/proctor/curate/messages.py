"""A message that a user really sent, and finding those in a conversation or in a table's row."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Any

from msgspec import Struct, structs

from proctor.curate.candidates import ExpectedLabel
from proctor.curate.payloads import TEXT_NAMES, has_media, items_in, role_of, shown, unwrap_json
from proctor.errors import Problem, SetupError
from proctor.files.sheets import column_name
from proctor.text.wording import as_text, counted, join, quote
from proctor.transcripts.calls import text_of
from proctor.transcripts.messages import read_messages
from proctor.transcripts.transcript import Message, Transcript

MESSAGE_COLUMNS = TEXT_NAMES
TIME_COLUMNS = (
    "created_at", "createdat", "sent_at", "timestamp", "@timestamp", "created", "time", "ts", "datetime", "date",
    "start_time",
)  # fmt: skip
LABEL_COLUMNS = ("label", "intent")
HAS_MEDIA = "a picture or a file that came with the message was left out"
FROM_A_REQUEST = "the input is from a request to a model, so it may have words that the agent put round the user's"
NO_MESSAGE = "No message from a user is in {}."
INNER_PROMPT = "Only a prompt that the agent wrote, and not what its user sent, is in {}."
NUDGE = "In {}, a user-role message follows a tool's result with no reply between, so it was taken as the agent's own."


class UserMessage(Struct):
    """A message that a user really sent, with what its source says about it."""

    input: Any
    origin: str
    time: Any = None
    """As the source has it. It is read only if the order matters."""
    label: ExpectedLabel = ""
    conversation: Sequence[Message] = ()
    position: int = 0
    """The index of this message in `conversation`."""
    logged: Transcript | None = None
    """What the agent did about it, where that does not simply follow it in `conversation`."""
    doubts: tuple[str, ...] = ()
    """What may be wrong or missing, to tell whoever uses it."""
    lacks_arguments: bool = False
    """The log has a call, but not its arguments."""
    shows_calls: bool = True
    """False if `conversation` may be only the words that were exchanged."""

    def transcript(self) -> Transcript:
        """The turn that this message opened, as a trial would have it."""
        asked = Message("user", as_text(self.input))
        if self.logged:
            return structs.replace(self.logged, messages=[asked, *self.logged.messages])
        later = islice(enumerate(self.conversation), self.position + 1, None)
        turn = takewhile(lambda entry: entry[1].role != "user" or is_nudge(self.conversation, entry[0]), later)
        steps = [message for _, message in turn if message.role != "system"]
        shows_calls = (self.shows_calls and bool(steps)) or any(message.calls for message in self.conversation)
        return Transcript([asked, *steps], reports_tools=shows_calls)


class Omissions:
    """What a source holds that gave no message, counted by the reason, so that nothing is lost in silence."""

    def __init__(self) -> None:
        self._origins: dict[tuple[str, str, str], list[str]] = {}
        self.turns: list[str] = []
        """Where each of those is in which the agent did something."""

    def add(self, reason: str, fix: str, unit: str, origin: str, *, is_a_turn: bool = False) -> None:
        """Note one `unit`, such as a trace. The `reason` has "{}" where their count goes."""
        self._origins.setdefault((reason, fix, unit), []).append(origin)
        if is_a_turn:
            self.turns.append(origin)

    def extend(self, other: "Omissions") -> None:
        self.turns += other.turns
        for key, origins in other._origins.items():
            self._origins.setdefault(key, []).extend(origins)

    @property
    def has_a_reason(self) -> bool:
        """Whether something was understood and left out, where else the source may be in an unknown format."""
        return any(reason != NO_MESSAGE for reason, _, _ in self._origins)

    @property
    def problems(self) -> list[Problem]:
        return [
            Problem(f"{reason.format(counted(len(origins), unit))} See {origins[0]}.", fix)
            for (reason, fix, unit), origins in self._origins.items()
        ]


class Columns(Struct, frozen=True, kw_only=True):
    """The columns that hold the message, its time and its labels. One not named is sought by its usual names."""

    message: str | None = None
    time: str | None = None
    labels: tuple[str, ...] = ()

    @property
    def message_names(self) -> tuple[str, ...]:
        return (column_name(self.message),) if self.message else MESSAGE_COLUMNS

    def among(self, names: Collection[str]) -> "Columns":
        """Choose the columns to read from those that a row has. One that is missing becomes None."""

        def pick(named: str | None, usual: tuple[str, ...]) -> str | None:
            wanted = (column_name(named),) if named else usual
            return next((name for name in wanted if name in names), None)

        labels = self.labels
        if not labels and (label := pick(None, LABEL_COLUMNS)):
            labels = (label,)
        return Columns(message=pick(self.message, MESSAGE_COLUMNS), time=pick(self.time, TIME_COLUMNS), labels=labels)

    def label_in(self, cells: dict[str, Any]) -> ExpectedLabel:
        """Read a row's label. Several label columns give a mapping, keyed by their names as the user typed them."""
        given = {}
        for name in self.labels:
            value = cells.get(column_name(name))
            if value is not None and str(value).strip():
                given[name] = str(value).strip()
        return given if len(self.labels) > 1 else "".join(given.values())

    def required_in(self, names: Sequence[str], source: str) -> "Columns":
        """Choose columns as `among` does, but refuse a table that lacks the messages or a column that was named."""

        def missing(column: str, flag: str) -> SetupError:
            fix = f"Name one with {flag}. There are {join(map(quote, names), most=12)}."
            return SetupError.of(f"There is no column {quote(column)}.", fix, source)

        found = self.among(names)
        message = found.message
        if not message and not self.message and len(names) == 1:
            message = names[0]
        if not message:
            raise missing(self.message or "message", "--column")
        if self.time and not found.time:
            raise missing(self.time, "--time-column")
        for label in self.labels:
            if label and column_name(label) not in names:
                raise missing(label, "--label-column")
        return Columns(message=message, time=found.time, labels=found.labels)


def is_nudge(messages: Sequence[Message], position: int) -> bool:
    """A user answers words. A user-role message straight after a call is how an agent talks to its model."""
    return position > 0 and bool(messages[position - 1].calls)


def user_messages_in(
    messages: list[Message], items: list[Any], origin: str, time: Any, label: ExpectedLabel, omissions: Omissions
) -> Iterator[UserMessage]:
    """Yield each message of the user in a conversation, which was read from `items`."""
    with_media = [each.text for item in filter(has_media, items) for each in read_messages([item], strict=False)]
    has_nudge = False
    for position, message in enumerate(messages):
        if message.role == "user" and is_nudge(messages, position):
            has_nudge = True
        elif message.role == "user" and (text := shown(message.text)):
            doubts = (HAS_MEDIA,) if message.text in with_media else ()
            yield UserMessage(text, origin, time, label, messages, position, doubts=doubts)
    if has_nudge:
        omissions.add(NUDGE, "", "conversation", origin)


def user_messages_in_row(
    cells: dict[str, Any], columns: Columns, origin: str, omissions: Omissions
) -> Iterator[UserMessage]:
    """Yield what the user sent in one row, whose message cell holds a text, a structure or a whole conversation."""
    if role_of(cells) not in (None, "user"):
        return
    value = unwrap_json(cells.get(columns.message or ""))
    time, label = cells.get(columns.time or ""), columns.label_in(cells)
    if not isinstance(value, dict | list):
        if text := shown(value):
            yield UserMessage(text, origin, time, label)
    elif (items := items_in(value)) is not None:
        yield from user_messages_in(read_messages(items, strict=False), items, origin, time, label, omissions)
    elif value:
        yield UserMessage(_words_of(value) or value, origin, time, label)


def _words_of(value: Any) -> str:
    """The text of a structure that is nothing but parts for text."""
    parts = value if isinstance(value, list) else [value]
    is_text = all(isinstance(part, dict) and part.keys() <= {"type", "text"} for part in parts)
    return shown(text_of(parts)) if is_text else ""


def _with_a_months_name(text: str) -> datetime | None:
    words = " ".join(re.sub(r"[,-]", " ", text).split())
    for day in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"):
        for hour in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"):
            with suppress(ValueError):
                return datetime.strptime(words, day + hour).replace(tzinfo=UTC)
    return None


def timestamp_of(time: Any, origin: str) -> float:
    """Convert a source's time to seconds since 1970. A time without a zone is UTC, and no time is the oldest."""
    if time in (None, ""):
        return 0.0
    with suppress(ValueError, TypeError):
        number = float(time)
        # Seconds, milliseconds, microseconds or nanoseconds since 1970.
        return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 0 <= number / unit < 1e11), 0.0)
    try:
        text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", str(time).strip().removesuffix(" UTC"))
        # With dots the day is always first. With slashes it may be the month.
        text = re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", text)
        moment = _with_a_months_name(text) if text[:7].strip("0123456789-") else None
        moment = moment or datetime.fromisoformat(text)
    except ValueError:
        message = f"The time {quote(time)} cannot be put in order."
        fix = "Write times year first, as 2026-01-31 14:05. `sample --random` needs none in a sheet or a log."
        raise SetupError.of(message, fix, origin) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def newest_first(messages: list[UserMessage]) -> list[UserMessage]:
    """Among equal times, or with none, a later message is more recent."""
    return sorted(messages, key=lambda message: timestamp_of(message.time, message.origin))[::-1]
