"""Joins the spans of a trace into a tree, and finds where in it each turn of a user begins."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from proctor.curate.payloads import TASK_MARK, as_typed, question_in, shown, unwrap_json
from proctor.curate.spans import Span
from proctor.transcripts.transcript import Message


@dataclass
class Asking:
    """A span's input, read as a conversation up to the last message of a user."""

    span: Span
    messages: list[Message]
    position: int

    @classmethod
    def of(cls, span: Span) -> "Asking | None":
        for messages in filter(None, map(question_in, span.inputs)):
            asked = [at for at, each in enumerate(messages) if each.role == "user"]
            marked = [at for at in asked if messages[at].text.startswith(TASK_MARK)]
            return cls(span, messages, (marked or asked)[-1])
        return None

    @property
    def text(self) -> str:
        return self.messages[self.position].text

    @cached_property
    def is_prompt(self) -> bool:
        return self.span.is_prompt or any(message.role == "system" for message in self.messages)

    @cached_property
    def typed(self) -> str | None:
        return as_typed(self.text) if self.is_prompt else shown(self.text)

    def has(self, text: str) -> bool:
        return any(message.role == "user" and message.text == text for message in self.messages)

    def is_past(self, text: str) -> bool:
        """Say whether a user's message is only in the conversation before this one, with a reply after it."""
        before = self.messages[: self.position]
        return text not in self.text and Message("user", text) in before and before[-1].role == "assistant"


def _with_events(span: Span) -> Span:
    """Put the messages that were recorded one by one with the span's input and output."""
    asked, replies = [], []
    for name, body in span.events:
        if name == "gen_ai.choice":
            said = unwrap_json(body.get("message", body))
            calls = {"tool_calls": body["tool_calls"]} if body.get("tool_calls") else {}
            replies.append({"role": "assistant", **(said if isinstance(said, dict) else {"content": said}), **calls})
        elif str(name).endswith(".message"):
            asked.append({"tool_call_id": body.get("id"), **body, "role": name.split(".")[1]})
    if span.kind == "tool":  # Strands records a tool's arguments and result in this way too.
        span.inputs += [message.get("content") for message in asked]
        span.outputs += [message.get("content", message) for message in replies]
    elif asked or replies:
        span.inputs += [asked] if asked else []
        span.outputs += [replies] if replies else []
        span.kind = "model" if span.kind == "step" else span.kind
        span.is_prompt = span.kind == "model"
    return span


def _merged(spans: list[Span]) -> dict[str, Span]:
    """An export may hold a span twice, and a span's messages may come in log records that have its id."""
    by_id: dict[str, Span] = {}
    # Log records have no name. A search of logs gives the newest first, which would turn a conversation round.
    for span in sorted(spans, key=lambda span: 0 if span.name else span.start):
        kept = by_id.setdefault(span.id or f"unnamed {len(by_id)}", span)
        if kept is span:
            continue
        if span.name and not kept.name:
            by_id[span.id], kept, span = span, span, kept
        kept.inputs += [value for value in span.inputs if value not in kept.inputs]
        kept.outputs += [value for value in span.outputs if value not in kept.outputs]
        kept.events = kept.events if span.events == kept.events and span.name else kept.events + span.events
        kept.kind = span.kind if kept.kind == "step" or (span.name and span.kind != "step") else kept.kind
        kept.tool, kept.call_id = span.tool or kept.tool, span.call_id or kept.call_id
        if span.name:  # A log record has a time of its own, inside its span's.
            kept.start, kept.end = kept.start or span.start, max(kept.end, span.end)
        kept.is_prompt |= span.is_prompt
        kept.call_ids |= span.call_ids
        kept.stopped_to_call |= span.stopped_to_call
        kept.failed |= span.failed
        kept.is_known |= span.is_known
    return {id: _with_events(span) for id, span in by_id.items()}


class Trace:
    """The spans of one trace, in the order in which they began."""

    def __init__(self, spans: list[Span]) -> None:
        self.origin = f"trace {spans[0].trace}"
        by_id = _merged(spans)
        whole = [span for span in by_id.values() if span.is_whole_trace]
        self.above: dict[Span, list[Span]] = {}
        for span in by_id.values():
            chain = [span]
            while (parent := by_id.get(chain[-1].parent)) and parent not in chain:
                chain.append(parent)
            self.above[span] = [] if span.is_whole_trace else chain[1:] + whole
        self.spans = sorted(self.above, key=lambda span: (not span.is_whole_trace, span.start, len(self.above[span])))
        self.working = {above for span in self.spans if span.kind in ("model", "tool") for above in self.above[span]}
        self._askings: dict[Span, Asking | None] = {}

    def asking(self, span: Span) -> Asking | None:
        if span not in self._askings:
            self._askings[span] = Asking.of(span)
        return self._askings[span]

    def is_root(self, span: Span) -> bool:
        return not span.parent.strip("0x")

    def is_cut_off(self, span: Span) -> bool:
        """Say whether a span that would be round this one is missing, as when an export is one page of several."""
        return not any(map(self.is_root, (span, *self.above[span])))

    def faces_the_user(self, span: Span) -> bool:
        """Say whether a span may have the user's message or the reply. What runs inside a tool is the agent's own."""
        if any(each.kind in ("tool", "aside") for each in (span, *self.above[span])):
            return False
        return span.kind != "step" or span in self.working or self.is_root(span) or not self.working

    def outermost(self, spans: list[Span]) -> list[Span]:
        among = set(spans)
        return [span for span in spans if among.isdisjoint(self.above[span])]

    def askings(self) -> list[Asking]:
        """What each outermost span was asked."""
        found: dict[Span, Asking] = {}
        for span in sorted(filter(self.faces_the_user, self.spans), key=lambda span: len(self.above[span])):
            if found.keys().isdisjoint(self.above[span]) and (asking := self.asking(span)):
                found[span] = asking
        return [found[span] for span in self.spans if span in found]

    def run_of(self, span: Span) -> Span | None:
        """The outermost span of an agent that a span is in."""
        runs = [each for each in (span, *self.above[span]) if each.kind == "agent"]
        # Requests that nothing is round share a trace only because its id was set to their conversation's.
        is_part_of_a_run = span.kind == "model" and (self.above[span] or not self.is_root(span))
        return runs[-1] if runs else None if is_part_of_a_run else span

    def turns(self) -> Iterator[tuple[list[Asking], list[Span]]]:
        """Split the trace where another run of the agent goes on with the same conversation. Most have one turn."""
        groups: list[list[Asking]] = [[]]
        for asking in self.askings():
            if groups[-1] and self.run_of(asking.span) is not self.run_of(groups[-1][0].span):
                before = asking.messages[: asking.position]
                has_replied = bool(before) and before[-1].role == "assistant" and not before[-1].calls
                # Each node of a graph is given the same question, beside what the nodes before it said.
                is_new = asking.typed and asking.text != groups[-1][0].text
                if has_replied and is_new and Message("user", groups[-1][0].text) in before:
                    groups.append([])
            groups[-1].append(asking)
        starts = [0, *(self.spans.index(self.run_of(each[0].span) or each[0].span) for each in groups[1:]), None]
        for group, start, end in zip(groups, starts, starts[1:], strict=False):
            spans = self.spans[start:end]
            # A span round several turns has the output of none in particular.
            yield group, [span for span in spans if not groups[1:] or span not in self.above[groups[-1][0].span]]
