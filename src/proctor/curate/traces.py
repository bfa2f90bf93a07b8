"""Turns the spans of a trace into what its user sent, the calls that followed, and the reply."""

import re
from math import nextafter
from typing import Any

from proctor.checks.text import leaves
from proctor.curate.cross_checks import doubts_about_calls, doubts_about_texts, earlier_call_ids, missing_call
from proctor.curate.messages import FROM_A_REQUEST, HAS_MEDIA, INNER_PROMPT, Omissions, UserMessage
from proctor.curate.payloads import has_media, items_in, reply_in, shown, unwrap_json
from proctor.curate.span_exports import FORMATS_READ
from proctor.curate.span_tree import Asking, Trace
from proctor.curate.spans import Span
from proctor.curate.traced_calls import TracedCalls, recorded_data
from proctor.transcripts.parts import looks_like_a_call
from proctor.transcripts.transcript import Message, Transcript

_NO_CONTENT = (
    "Instrumentation leaves content out unless it is asked: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT and "
    "export its logs too, unset OPENINFERENCE_HIDE_INPUTS, or export from Langfuse with inputs."
)
_RECORD_IT = "Record the user's message as the input of a span round the agent."
_INNER_RUN = "In {}, the input is what an agent gave its tool in another trace, so it is no user's message."
_NOT_SENT_ON = "no request to a model has the input, so it may not be the user's message"
_AN_EARLIER_TURN = "the first request to a model has a reply to the input already, so it may be an earlier turn's"
_CALLS_AFTER_THE_REPLY = "a call came after the words that were taken as the reply, so the reply may be missing"
_CUT_OFF = "the export lacks the span round the one with the input, which may be an inner step's"
_A_STRUCTURE = "the input is all that the trace's first span was given, since no message stands out in it"
_A_STRUCTURE_AS_REPLY = "the reply is all that a span gave, since no message stands out in it"
_LATER_MESSAGES = (
    "later user-role messages in the trace were taken as the agent's own, so the calls and reply may answer those"
)
_SEVERAL_REPLIES = "several models answered and no span has the agent's own output, so the reply may be another"
_LONGEST_PHRASE = 20
"""Two texts may share this many characters by chance."""
_NAMES_A_TOOL = re.compile(r"(?<![a-z])tool(?![a-z])", re.IGNORECASE)


def _after(messages: list[Message], text: str) -> list[Message]:
    """The steps of this turn in a conversation that may have earlier turns too."""
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    start = next((at for at in reversed(asked) if messages[at].text == text), asked[-1] if asked else -1)
    return [message for message in messages[start + 1 :] if message.role == "assistant"]


class _Refused(Exception):
    """The user's message cannot be told. The arguments are why, with a place for the count, and the fix."""


class _Turn:
    """One message of a user, and what the agent did about it."""

    def __init__(self, trace: Trace, askings: list[Asking], spans: list[Span]) -> None:
        self.trace, self.askings, self.spans = trace, askings, spans
        self.models = [span for span in spans if span.kind == "model"]
        self.requests = list(filter(None, map(trace.asking, self.models)))
        self.doubts: list[str] = []
        self._replies: dict[Span, list[Message] | None] = {}

    def reply_of(self, span: Span) -> list[Message] | None:
        """A span's output as messages, in the form that shows most. Returns None if it is only a structure."""
        if span not in self._replies:
            forms = [reply_in(value) for value in span.outputs]
            read = [form for form in forms if form]
            most = max(read, key=lambda form: sum(len(each.calls) for each in form), default=[])
            self._replies[span] = most or (None if None in forms else [])
        return self._replies[span]

    def _is_agents_own(self, asking: Asking) -> bool:
        """A sub-agent is asked in words that a model wrote earlier in the turn."""
        for span in self.spans[: self.spans.index(asking.span)] if asking.span in self.spans else ():
            for message in (self.reply_of(span) or ()) if span.kind == "model" else ():
                written = [message.text, *leaves([call.args for call in message.calls])]
                if any(
                    text == asking.text or (len(text) > _LONGEST_PHRASE and text in asking.text) for text in written
                ):
                    return True
        return False

    def _has_retrieved_text(self, asking: Asking) -> bool:
        """No user typed a passage that a retriever or a template gave earlier in the turn."""
        for span in self.spans:
            if span.kind == "aside" and span.inputs and span.start <= asking.span.start:
                given = "\n".join(leaves(recorded_data(span.inputs)))
                passages = (text.strip() for text in leaves(recorded_data(span.outputs)))
                if any(len(text) > _LONGEST_PHRASE and text in asking.text and text not in given for text in passages):
                    return True
        return False

    def _choose(self) -> Asking:
        """Choose the conversation that the user is in. A guardrail or a planner may quote the message before that."""
        chosen, *others = self.askings
        for other in others:
            is_quoted = chosen.is_prompt and other.typed and other.typed != chosen.typed and other.typed in chosen.text
            if is_quoted and not other.has(chosen.text) and not self._is_agents_own(other):
                chosen = other
        if chosen.typed is None or (chosen.is_prompt and self._has_retrieved_text(chosen)):
            raise _Refused(INNER_PROMPT, _RECORD_IT)
        unrelated = [
            other
            for other in others
            if other.typed and not any(chosen.typed in each.text for each in other.messages if each.role == "user")
        ]
        has_nudge = any(other.has(chosen.text) and other.text != chosen.text for other in others)
        if has_nudge or not all(map(self._is_agents_own, unrelated)):
            self.doubts.append(_LATER_MESSAGES)
        return chosen

    def _given(self) -> Any:
        """What the trace's root was given, if that is a structure with some text in it."""
        for span in self.spans:
            if self.trace.is_root(span) and span.kind in ("step", "agent") and not self.trace.asking(span):
                value = recorded_data(span.inputs)
                if isinstance(value, dict | list) and items_in(value) is None and any(map(shown, leaves(value))):
                    return value
        return None

    def _input(self) -> tuple[Any, Asking | None]:
        """The user's message, with the conversation that it is in."""
        given = self._given()
        try:
            if not self.askings:
                raise self._why_none()
            asking = self._choose()
        except _Refused:
            if given is None:
                raise
            asking = None
        if asking and not (asking.is_prompt and given):
            if asking.is_prompt:
                self.doubts.append(FROM_A_REQUEST)
            elif self.requests and not any(asking.text in each.text for it in self.requests for each in it.messages):
                self.doubts.append(_NOT_SENT_ON)
            elif self.requests and self.requests[0].is_past(asking.text):
                self.doubts.append(_AN_EARLIER_TURN)
            if not asking.is_prompt and self.trace.is_cut_off(asking.span):
                self.doubts.append(_CUT_OFF)
            return asking.typed, asking
        texts = [text for text in map(shown, leaves(given)) if text]
        if asking and asking.typed in texts:
            return asking.typed, asking
        self.doubts.append(_A_STRUCTURE)
        return given, None

    def _why_none(self) -> _Refused:
        if not any(span.is_known for span in self.spans):
            return _Refused("The attributes of {} are not read.", f"Proctor reads {FORMATS_READ}.")
        if any(recorded_data(span.inputs) and not items_in(span.inputs[0]) for span in self.spans) or self.requests:
            return _Refused("What a user sent is not recorded in {}, only the agent's own steps.", _RECORD_IT)
        return _Refused("There is no message content in {}, under the attributes that are read.", _NO_CONTENT)

    def _calls(self, text: str) -> TracedCalls:
        calls = TracedCalls(self.trace.above)
        for span in self.models:
            request = self.trace.asking(span)
            is_shown = self.trace.faces_the_user(span) and (request is None or request.has(text))
            calls.add_output(span, _after(self.reply_of(span) or [], text), is_shown=is_shown)
            if self.reply_of(span) is None and looks_like_a_call(recorded_data(span.outputs)):
                calls.hint = f'the output of the span "{span.name}"'
        for request in [*self.requests, *self.askings]:
            # The steps in a request were before the calls in its own output.
            calls.add_account(request.span, nextafter(request.span.start, 0), _after(request.messages, text))
        for span in self.spans:
            if span.kind != "model" and self.trace.faces_the_user(span):
                calls.add_account(span, span.end, _after(self.reply_of(span) or [], text))
        calls.add_tools([span for span in self.spans if span.kind == "tool"])
        if not calls.steps:
            named = (span.name for span in self.spans if span.kind == "step" and span not in self.trace.working)
            if name := next(filter(_NAMES_A_TOOL.search, named), None):
                calls.hint = f'the span "{name}", which may be a call'
            calls.unread = calls.unread or calls.hint
        observed = (each.text.startswith("Observation:") for request in self.requests for each in request.messages)
        if any(observed) and not any(span.kind == "tool" for span in self.spans):
            calls.unread = calls.unread or "calls that the model wrote as text"
        calls.unread = calls.unread or missing_call(calls, self.spans, self._earlier_call_ids(text))
        return calls

    def _earlier_call_ids(self, text: str) -> set[str]:
        if not any(span.call_ids for span in self.spans):
            return set()
        askings = [*self.askings, *self.requests]
        conversations = [each.messages for each in askings] + [self.reply_of(span) or [] for span in self.spans]
        first_inputs = [span.inputs for span in (*self.spans[:1], *self.models[:1])]
        return earlier_call_ids(conversations, first_inputs, text)

    def _said_by_models(self) -> list[str]:
        """All that each model wrote, or [] if what one of them wrote was not recorded."""
        outputs = [recorded_data(span.outputs) for span in self.models]
        if None in outputs:
            return []
        steps = [step for span in self.models for step in self.reply_of(span) or ()]
        structures = [output for span, output in zip(self.models, outputs, strict=True) if not self.reply_of(span)]
        written = [[step.text, [call.args for call in step.calls]] for step in steps]
        return [text for each in (*written, *structures) if (text := "\n".join(leaves(each)).strip())]

    def _is_a_models_structure(self, output: Any) -> bool:
        """A structured answer is a model's JSON, or the arguments of its call. Any other may be a wrapper."""
        steps = [step for span in self.models for step in self.reply_of(span) or ()]
        return any(output in (unwrap_json(step.text), *(call.args for call in step.calls)) for step in steps)

    def _text_of(self, span: Span, text: str) -> str:
        messages = self.reply_of(span) or []
        if span.kind != "model" and messages and messages[-1].role == "user" and messages[-1].text != text:
            # A graph of agents may hand on what one of them said as a user-role message.
            last = messages[-1].text
            return last if any(self._text_of(model, text) == last for model in self.models) else ""
        steps = _after(messages, text)
        return "" if not steps or steps[-1].calls else steps[-1].text

    def _has_a_call(self, span: Span) -> bool:
        return span.kind == "tool" or (span.kind == "model" and any(step.calls for step in self.reply_of(span) or ()))

    def _ending(self, text: str) -> tuple[str, Any]:
        """The agent's last words, or its structured answer: the output of the outermost span that ends last."""
        facing = list(filter(self.trace.faces_the_user, self.spans))
        speakers = [span for span in facing if self._text_of(span, text) or self.reply_of(span) is None]
        # A request that ended before another began is not round it, though some make it the other's parent.
        followed = {
            above
            for span in speakers
            for above in self.trace.above[span]
            if above.kind == "model" and above.start < above.end <= span.start
        }
        speakers = [span for span in speakers if span not in followed]
        outermost = sorted(self.trace.outermost(speakers), key=lambda span: span.end)
        if not outermost:
            return "", None
        last = outermost[-1]
        own = [span for span in outermost if (asking := self.trace.asking(span)) and asking.has(text)]
        if own and own[-1] is not last and (other := self.trace.asking(last)):
            self.doubts.append(_SEVERAL_REPLIES)
            # A later stage is given what a model wrote. Anything else is beside the point, such as a title.
            last = last if self._is_agents_own(other) else own[-1]
        later = (span for span in self.spans if span.start > last.start and span.start >= last.end)
        if last.kind == "model" and any(map(self._has_a_call, later)):
            self.doubts.append(_CALLS_AFTER_THE_REPLY)
        if self.reply_of(last) is not None:
            return self._text_of(last, text), None
        output = recorded_data(last.outputs)
        if last.kind == "model" and looks_like_a_call(output):
            return "", None
        said = [words for span in self.models if (words := self._text_of(span, text))]
        return (said[-1], None) if said and said[-1] in map(shown, leaves(output)) else ("", output)

    def user_message(self) -> UserMessage:
        input, asking = self._input()
        text = asking.text if asking else ""
        calls = self._calls(text)
        answer, output = self._ending(text)
        steps = calls.steps + ([Message("assistant", answer)] if answer else [])
        if calls.unread:
            steps = steps or [Message("assistant")]
            steps[-1].unread = calls.unread
        shows_calls = bool(calls.steps) or any(self.reply_of(span) != [] for span in self.models)
        timed = [span for span in self.spans if span.start]
        start = min((span.start for span in timed), default=0.0)
        seconds = max((span.end for span in timed), default=0.0) - start
        if asking and any(map(has_media, (items_in(asking.span.inputs[0]) or ())[-1:])):
            self.doubts.append(HAS_MEDIA)
        if not answer and output is None:
            self.doubts.append("no reply of the agent was found")
        if output is not None and not self._is_a_models_structure(output):
            self.doubts.append(_A_STRUCTURE_AS_REPLY)
        if calls.steps[1:] and not timed:
            self.doubts.append("the spans have no times, so the calls may be out of order")
        self.doubts += [*doubts_about_calls(calls), *doubts_about_texts(input, answer, self._said_by_models())]
        # A span round the agent may have only the message, and a request the conversation before it too.
        holders = [asking, *(request for request in self.requests if request.text == text)] if asking else []
        earlier = next((each.messages[: each.position] for each in holders if each.position), [])
        logged = Transcript(steps, output, reports_tools=shows_calls, seconds=max(seconds, 0.0))
        return UserMessage(
            input,
            self.trace.origin,
            start,
            conversation=earlier,
            position=len(earlier),
            logged=logged,
            doubts=tuple(self.doubts),
            lacks_arguments=calls.lacks_arguments,
        )


def _without_inner_runs(messages: list[UserMessage], omissions: Omissions) -> list[UserMessage]:
    """A tool that is an agent may start a trace of its own. Its input is then an argument of a call in a turn."""
    callers: dict[str, list[UserMessage]] = {}
    for message in messages:
        for text in set(leaves([call.args for call in message.transcript().calls])):
            if len(text) > _LONGEST_PHRASE and text != message.input:
                callers.setdefault(text, []).append(message)
    kept = []
    for message in messages:
        others = callers.get(message.input, []) if isinstance(message.input, str) else []
        if any(0 < message.time - other.time < other.transcript().seconds for other in others):
            omissions.add(_INNER_RUN, "", "trace", message.origin, is_a_turn=bool(message.transcript().calls))
        else:
            kept.append(message)
    return kept


def user_messages_in_traces(spans: list[Span], omissions: Omissions) -> list[UserMessage]:
    """Find the message that started each turn of each trace. A trace in which none can be told is an omission."""
    by_trace: dict[str, list[Span]] = {}
    for span in spans:
        # Ids in hex may be in either case. Those in base64 differ by it.
        is_hex = re.fullmatch(r"[0-9a-fA-Fx-]+", span.trace)
        by_trace.setdefault(span.trace.lower() if is_hex else span.trace, []).append(span)
    found: list[UserMessage] = []
    for trace in map(Trace, by_trace.values()):
        for askings, own in trace.turns():
            try:
                found.append(_Turn(trace, askings, own).user_message())
            except _Refused as refusal:
                reason, fix = refusal.args
                is_a_turn = any(span.kind in ("agent", "model", "tool") for span in own)
                omissions.add(reason, fix, "trace", trace.origin, is_a_turn=is_a_turn)
    return _without_inner_runs(found, omissions)
