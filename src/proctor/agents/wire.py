"""The JSON that a command or an endpoint gets and gives."""

from base64 import b64encode
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from proctor.agents.context import Context
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool, tools_of
from proctor.errors import TrialError
from proctor.text.wording import glimpse
from proctor.transcripts.answers import UnusableAnswer, as_transcript, plain
from proctor.transcripts.messages import is_message, write_messages
from proctor.transcripts.parts import refuse_unread_calls
from proctor.transcripts.transcript import Message, Transcript, Usage

PROTOCOL = 1
REQUEST_KEYS = frozenset(
    {"input", "messages", "case", "trial", "thread_id", "prompt", "model", "fixture", "files", "stubs", "approvals"}
)
REPLY_KEYS = frozenset({"text", "messages", "output", "error", "outage"})


class _WireUsage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _WireReply(Struct):
    text: str | None = None
    messages: list[dict[str, Any]] | None = None
    output: Any = None
    usage: _WireUsage | None = None
    model: str = ""
    error: Any = None
    outage: str | None = None


def _plain_fixture(fixture: Any) -> Any:
    """Return the fixture's plain values, since a connection or a function means nothing to another process."""
    if not isinstance(fixture, dict) and hasattr(fixture, "__dict__"):
        fixture = {name: value for name, value in vars(fixture).items() if not name.startswith("_")}
    if isinstance(fixture, dict):
        fixture = {name: value for name, value in fixture.items() if not callable(value)}
    return plain(fixture)


def write_request(input: Any, context: Context, settings: AgentSettings) -> dict[str, Any]:
    """Build the request for one turn."""
    own_names = {alias: called for called, alias in settings.aliases.items()}
    model = context.named_model()
    return {
        "protocol": PROTOCOL,
        "type": "answer",
        "input": plain(input),
        "messages": write_messages(context.messages),
        "case": context.case.id,
        "trial": context.trial,
        "thread_id": context.thread_id,
        "prompt": context.prompt,
        "model": model.name if model else None,
        "fixture": _plain_fixture(context.fixture),
        "files": [{"name": file.name, "base64": b64encode(file.read_bytes()).decode()} for file in context.files],
        "stubs": {own_names.get(name, name): value for name, value in (context.case.stubs or {}).items()},
        "approvals": context.case.approvals or [],
    }


def decode(line: bytes) -> Any:
    """Parse a line as JSON, or return UNSET if it is not."""
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return UNSET


def read_tools(reply: Any) -> list[AgentTool] | None:
    listed = reply.get("tools") if isinstance(reply, dict) else None
    return None if listed is None else tools_of(listed)


class Exchange:
    """One turn's lines: any number of messages as they happen, and then the reply."""

    def __init__(self, input: Any, context: Context) -> None:
        self._input = input
        self._context = context
        self._messages: list[dict[str, Any]] = []

    def take(self, line: Any) -> Transcript | None:
        """The transcript, if this is the reply. A line that is neither a message nor a reply is the program's log."""
        if is_message(line):
            self._messages.append(line)
            self._context.partial = self._so_far()
        elif isinstance(line, dict) and (not REPLY_KEYS.isdisjoint(line) or line.get("done") is True):
            return self._finish(line)
        elif isinstance(line, dict) and line.get("role") == "assistant":
            refuse_unread_calls(line)
            raise UnusableAnswer(f"gave a message in no format that Proctor reads: {glimpse(line)}")
        elif isinstance(line, dict):
            refuse_unread_calls({"type": line.get("type")})
        return None

    def _so_far(self) -> Transcript:
        return as_transcript(self._messages, self._input, self._context.messages) if self._messages else Transcript()

    def _finish(self, line: dict[str, Any]) -> Transcript:
        try:
            reply = msgspec.convert(line, _WireReply)
        except msgspec.ValidationError as error:
            raise UnusableAnswer(f"gave a reply that cannot be read: {error}") from None
        if not all(map(is_message, reply.messages or ())):
            raise UnusableAnswer("gave `messages` in no format that Proctor reads")
        self._messages = reply.messages or self._messages
        transcript = self._context.partial = self._so_far()
        if reply.outage:
            raise TrialError(f"the agent reports an outage: {reply.outage}")
        if reply.error:
            raise UnusableAnswer(f"reports an error: {reply.error}")
        unread = {key: value for key, value in line.items() if key not in (*_WireReply.__struct_fields__, "done")}
        if self._messages or reply.messages is not None:
            refuse_unread_calls(unread)
        if unread and reply.text is None and reply.output is None and not transcript.answer:
            raise UnusableAnswer(f'gave no `text` or `output`, and Proctor does not read "{min(unread)}"')
        transcript.reports_tools = bool(self._messages) or reply.messages is not None
        if reply.text is not None and reply.text != transcript.answer:
            transcript.messages.append(Message("assistant", reply.text))
        if used := reply.usage:
            tokens = used.input_tokens or used.prompt_tokens, used.output_tokens or used.completion_tokens
            transcript.usage = Usage(*tokens)
        transcript.output, transcript.model = reply.output, reply.model
        return transcript
