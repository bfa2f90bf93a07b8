"""Finds what users sent in logs, whose records are texts, rows, conversations, requests to a model or eval sets."""

from collections.abc import Iterator
from typing import Any

from proctor.curate.messages import (
    FROM_A_REQUEST,
    HAS_MEDIA,
    INNER_PROMPT,
    NO_MESSAGE,
    NUDGE,
    Columns,
    Omissions,
    UserMessage,
    is_nudge,
    user_messages_in,
    user_messages_in_row,
)
from proctor.curate.payloads import as_typed, has_media, items_in, question_in, reply_in, role_of, shown, unwrap_json
from proctor.files.sheets import column_name
from proctor.transcripts.messages import MessageReader, is_message, read_messages
from proctor.transcripts.parts import Json, first, names_a_call
from proctor.transcripts.transcript import Message, Transcript

_THREAD_COLUMNS = ("conversation_id", "session_id", "thread_id", "chat_id", "conversationid", "sessionid", "threadid")
_REPLY_COLUMNS = ("response", "output", "outputs", "completion", "answer", "reply")
_FIELDS_OF_AN_INVOCATION = (
    "usercontent", "finalresponse", "intermediatedata", "tooluses", "toolresponses", "intermediateresponses",
    "invocationevents", "agentcontent", "rubrics", "appdetails",
)  # fmt: skip
_NOT_CALLS = ("parallel_tool_calls", "max_tool_calls", "function_call", "action", "actions")
"""Settings of a request, and a common name for a log's kind of event."""
_ONLY_THE_AGENT = "Only messages of the agent and its tools are in {}."
_NAME_IT = "Name the field that holds it with --column."


def _is_unknown(key: str, value: Any) -> bool:
    return isinstance(value, dict | list) and key.replace("_", "").lower() not in _FIELDS_OF_AN_INVOCATION


def _invocation(turn: Json) -> list[Any]:
    """One turn of a Google ADK eval set as messages, in today's form or in the first."""
    if "query" in turn:
        calls = [{"role": "assistant", "tool_calls": [call]} for call in turn.get("expected_tool_use") or ()]
        said = [{"role": "assistant", "content": turn["reference"]}] if turn.get("reference") else []
        return [{"role": "user", "content": turn["query"]}, *calls, *said]
    data = first(turn, "intermediate_data", "intermediateData") or {}
    events = [event.get("content") for event in first(data, "invocation_events", "invocationEvents") or ()]
    calls = [{"role": "model", "parts": [{"function_call": it}]} for it in first(data, "tool_uses", "toolUses") or ()]
    results = [{"function_response": result} for result in first(data, "tool_responses", "toolResponses") or ()]
    reply = first(turn, "final_response", "finalResponse", "agent_content")
    unknown = [{key: value} for key, value in (turn | data).items() if value and _is_unknown(key, value)]
    return [
        {**first(turn, "user_content", "userContent"), "role": "user"},
        *({**event, "role": event.get("role") or "model"} for event in events if event),
        *calls,
        {"role": "user", "parts": results},
        *unknown,
        *([{**reply, "role": "model"}] if reply else []),
    ]


def _eval_cases(record: Json) -> list[Json] | None:
    if isinstance(cases := first(record, "eval_cases", "evalCases"), list):
        return cases
    turns = record.get("data") if "name" in record else [record]
    is_first_form = isinstance(turns, list) and any(isinstance(it, dict) and "expected_tool_use" in it for it in turns)
    return [{"eval_id": record.get("name"), "conversation": turns}] if is_first_form else None


def _user_messages_in_eval_case(case: Json, origin: str) -> Iterator[UserMessage]:
    if name := first(case, "eval_id", "evalId"):
        origin = f"{origin}, {name}"
    scenario = first(case, "conversation_scenario", "conversationScenario") or {}
    if opening := first(scenario, "starting_prompt", "startingPrompt"):
        yield UserMessage(opening, origin, doubts=("a simulated user's plan was left out, and only its opening kept",))
    earlier: list[Message] = []
    for turn in case.get("conversation") or ():
        messages = read_messages(items := _invocation(turn), strict=False)
        if messages and messages[0].role == "user":
            doubts = (HAS_MEDIA,) * has_media(items[0])
            logged = Transcript(messages[1:])
            yield UserMessage(shown(messages[0].text), origin, None, "", earlier, len(earlier), logged, doubts)
        earlier = earlier + messages


def _calls_beside(record: Json) -> list[Message]:
    """Read the calls that a record has in a field of their own, beside its texts."""
    fields = {key: unwrap_json(value) for key, value in record.items() if key not in _NOT_CALLS and names_a_call(key)}
    return read_messages([{"role": "assistant", **fields}], strict=False) if any(fields.values()) else []


class _Log:
    """One file of records. Single messages that name their thread are joined to it."""

    def __init__(self, named: Columns, omissions: Omissions) -> None:
        self.named, self.omissions = named, omissions
        self.threads: dict[str, MessageReader] = {}
        self.origins: dict[str, str] = {}
        """Where each thread begins."""

    def read(self, origin: str, record: Any) -> Iterator[UserMessage]:
        if not isinstance(record, dict):
            yield from user_messages_in_row({"message": record}, Columns(message="message"), origin, self.omissions)
            return
        if not self.named.message and (cases := _eval_cases(record)) is not None:
            if not cases:
                self.omissions.add("There are no cases in {}.", "", "eval set", origin)
            yield from (message for case in cases for message in _user_messages_in_eval_case(case, origin))
            return
        cells = {column_name(key): item for key, item in record.items()}
        columns = self.named.among(cells)
        items = None if self.named.message else items_in(record)
        time, label = cells.get(columns.time or ""), columns.label_in(cells)
        if items is not None and len(items) == 1 and "messages" not in cells and _is_one_message(record, items[0]):
            yield from self._single(items[0], cells, UserMessage(None, origin, time, label))
            return
        is_request = not self.named.message and ("request" in cells or ("model" in cells and "response" in cells))
        messages = question_in(record) if items is not None or is_request else []
        replies = (reply_in(cells[key]) for key in _REPLY_COLUMNS if key in cells)
        reply = next(filter(None, replies), [])
        if messages and reply[-1:] == messages[-1:]:
            reply = []
        if not any(message.calls for message in (*reply, *messages)):
            reply = _calls_beside(record) + reply
        if messages:
            messages += reply
            found = list(user_messages_in(messages, items or [], origin, time, label, self.omissions))
            if is_request and found and as_typed(found[-1].input) is None:
                self.omissions.add(INNER_PROMPT, "Log what users send, too.", "record", origin, is_a_turn=True)
                return
            if is_request and items is not None:
                for message in found:
                    message.doubts += (FROM_A_REQUEST,)
        else:
            found = list(user_messages_in_row(cells, columns, origin, self.omissions))
            if len(found) == 1 and reply and not found[0].conversation:
                found[0].logged = Transcript(reply, reports_tools=any(message.calls for message in reply))
        if not found and items is not None:
            self.omissions.add(_ONLY_THE_AGENT, "", "record", origin, is_a_turn=True)
        elif not found and role_of(cells) in (None, "user"):
            self.omissions.add(NO_MESSAGE, _NAME_IT, "record", origin)
        yield from found

    def _single(self, item: Json, cells: Json, message: UserMessage) -> Iterator[UserMessage]:
        thread = next((str(cells[key]) for key in _THREAD_COLUMNS if cells.get(key)), "")
        reader = self.threads.get(thread) or self.threads.setdefault(thread, MessageReader(strict=False))
        self.origins.setdefault(thread, message.origin)
        count = len(reader.messages)
        reader.read(item)
        if len(reader.messages) == count or (said := reader.messages[count]).role != "user":
            return
        if is_nudge(reader.messages, count):
            self.omissions.add(NUDGE, "", "record", message.origin)
            return
        if not thread:  # The records that follow are its turn, but those before it may be another user's.
            self.threads[thread] = reader = MessageReader(strict=False)
            reader.read(item)
            count = 0
        # The list is shared, so it takes in the thread's later messages.
        message.input, message.conversation, message.position = shown(said.text), reader.messages, count
        message.doubts, message.shows_calls = (HAS_MEDIA,) * has_media(item), False
        if message.input:
            yield message


def _is_one_message(record: Json, item: Any) -> bool:
    """Tell a record that is a message, perhaps with a wrapper, from a conversation that has only one so far."""
    return isinstance(item, dict) and (role_of(record) is not None or isinstance(record.get("message"), dict))


def user_messages_in_log(records: list[tuple[str, Any]], named: Columns, omissions: Omissions) -> Iterator[UserMessage]:
    """Read records, each of which comes after its place in the file."""
    log = _Log(named, omissions)
    is_one_list = bool(records) and ", item " in records[0][0] and not named.message and not named.labels
    if is_one_list and all(_is_bare_message(record) for _, record in records):
        # A JSON list of messages with no thread's id is one conversation.
        records = [(records[0][0].rpartition(", item ")[0], [record for _, record in records])]
    elif is_one_list and all(isinstance(record, dict) and "expected_tool_use" in record for _, record in records):
        # So is a test file of ADK's first form.
        records = [(records[0][0].rpartition(", item ")[0], {"name": "", "data": [record for _, record in records]})]
    for origin, record in records:
        yield from log.read(origin, record)
    for thread, origin in log.origins.items():
        if not any(message.role == "user" for message in log.threads[thread].messages):
            omissions.add(_ONLY_THE_AGENT, "", "conversation", origin, is_a_turn=True)


def _is_bare_message(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    columns = Columns().among(names := [column_name(key) for key in record])
    is_a_row = columns.time or columns.labels or any(name in _THREAD_COLUMNS for name in names)
    return not is_a_row and (is_message(record) or (role_of(record) is not None and "messages" not in names))
