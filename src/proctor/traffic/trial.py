"""All that one trial's agent asks of models, through a role or through clients of its own."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import structs

from proctor.errors import RunStopped
from proctor.models.exchange import Answer, ProviderCall
from proctor.models.formats import Asked, format_of
from proctor.traffic.conversation import Conversations, Exchange, with_traffic
from proctor.traffic.outages import Outage, Outages, Question
from proctor.traffic.request import ModelRequest
from proctor.transcripts.transcript import Message, ToolCall, Transcript

if TYPE_CHECKING:
    from proctor.models.model import Model
    from proctor.models.pool import Meter
    from proctor.traffic.notes import RequestNotes
    from proctor.traffic.passage import Passage

UNNAMED_OUTPUT = "final_result"
"""How the names start under which Pydantic AI asks for typed output, unless its user gives another."""
_making_a_turn = Lock()


def _typed_output_in(steps: list[list[ToolCall]], output: Any) -> Iterator[str]:
    """The tool of the last step whose arguments became the agent's answer, where no adapter was there to say so.

    An output function is asked for under the same name. It may act, and stays a call since it returns something else.
    """
    for call in (call for step in steps[-1:] for call in step if call.tool.startswith(UNNAMED_OUTPUT)):
        is_the_object = isinstance(output, dict) and bool(call.args) and call.args.keys() <= output.keys()
        if is_the_object or call.args == {"response": output}:  # the wrapping of a value that is no object
            yield call.tool


class Turn:
    """The requests of one turn. They may come from several threads at once."""

    def __init__(self) -> None:
        self.conversations = Conversations()
        self.outages = Outages()
        self.open_passages: list[Passage] = []
        self.without_tools: list[bytes] = []
        """The bodies of its first and last requests, for as long as none has offered a tool."""
        self.has_unread_requests = False
        """It asked a model in a way that cannot be read, so its calls are not all known."""
        self.has_started_a_program = False
        self.longest_silence = 0.0
        """The seconds of the longest request that was given up before any answer to it began."""
        self._lock = Lock()

    def begin(self, asked: Asked, body: bytes) -> tuple[Exchange, list[Outage]]:
        """Note a request of a conversation, and return with it the faults that its answer would make good."""
        with self._lock:
            exchange = self.conversations.begin(asked)
        is_plain = not any(briefing.tools for briefing in self.conversations.briefings)
        self.without_tools = [*self.without_tools[:1], body] if is_plain else []
        return exchange, self.outages.retried_by_request(Question(asked, body))

    def added_to(self, own: Transcript, aliases: Mapping[str, str], output_tools: Collection[str]) -> Transcript:
        """The agent's account of the turn, with all that its requests show beside that."""
        seen = self.conversations
        steps = seen.steps()
        whole = with_traffic(own, steps, aliases, {*output_tools, *_typed_output_in(steps, own.output)})
        if unread := seen.unread:
            last = whole.messages[-1] if whole.messages else Message("assistant")
            whole = structs.replace(whole, messages=[*whole.messages[:-1], structs.replace(last, unread=unread)])
        # With no tools in sight, the agent proper may be the program, and what was seen only a guardrail.
        may_be_elsewhere = self.has_unread_requests or (self.has_started_a_program and bool(self.without_tools))
        return structs.replace(
            whole,
            reports_tools=own.reports_tools or (seen.is_seen and not (may_be_elsewhere or seen.has_background_replies)),
            briefings=seen.briefings,
        )

    def may_hide_calls(self, answer: str) -> bool:
        """A program that the agent starts may ask a model. That matters if the answer is from no reply that we saw."""
        if self.has_unread_requests or not self.has_started_a_program:
            return self.has_unread_requests
        said = " ".join(answer.split())
        replies = [one.reply for one in self.conversations.exchanges if one.reply]
        # Some frameworks have the model answer by calling a tool, such as `final_answer`.
        arguments = (value for reply in replies[-1:] for call in reply.calls for value in call.args.values())
        if any(said == " ".join(str(value).split()) for value in arguments):
            return False
        texts = (" ".join(reply.text.split()) for reply in replies)
        return not any(text and (text in said or said in text) for text in texts)

    @property
    def was_refused(self) -> bool:
        """A content filter turned down the last request."""
        return any(exchange.was_refused for exchange in self.conversations.exchanges[-1:])

    def describes_in_text(self, tools: Collection[str], input: str) -> bool:
        """Whether the model was told of these tools only in a prompt, and so calls them in its own words."""
        return any(body.count(tool.encode()) > input.count(tool) for body in self.without_tools for tool in tools)


class TrialTraffic:
    def __init__(self, meter: "Meter", role: str) -> None:
        self.meter = meter
        self.role = role
        """The role that the agent's own requests are counted under."""
        self.stand_in: Callable[[], Model | None] = lambda: None
        """Gives the role's model, if that is to take the place of the agent's own."""
        self.replaced_models: Collection[str] = ()
        """Those whose place it takes. If none is named, it takes the place of all."""
        self.inputs: list[Any] = []
        """What the agent has been asked so far."""
        self.is_over = False
        self.is_cut_off = False
        """The trial missed its deadline, and what it left running must not go on spending."""
        self.asked_a_model = False
        self.credentials: set[str] | None = None
        """What the agent's own clients sent as keys, to find their variables by. None if they sent no request."""
        self.placeholder_keys: Collection[str] = ()
        """The variables in which an agent that is a program gets a placeholder, if they are empty."""
        self.sought_prompt: str | None = None
        """A text to look for in the requests, until one has it."""
        self.notes: RequestNotes | None = None
        """Set in a gate."""
        self._turn: Turn | None = None

    @cached_property
    def output_tools(self) -> set[str]:
        """The names under which a framework asks for typed output. A call to one is no call to a tool."""
        return set()

    @property
    def turn(self) -> Turn:
        """It is made by its first request, so an agent that asks no model pays nothing for it."""
        with _making_a_turn:
            self._turn = self._turn or Turn()
            return self._turn

    def replaces(self, model_name: str) -> bool:
        return not self.replaced_models or model_name in self.replaced_models

    def role_model_for(self, request: ModelRequest) -> "Model | None":
        """The role's model, if this request is to go to it."""
        model_name, protocol = request.asked.model, request.format.protocol
        if not (request.format.is_conversation and self.replaces(model_name) and (model := self.stand_in())):
            return None
        if model.speaks(protocol):
            return model
        if model_name == model.name:  # the agent was told the role's model, and has its own way to it
            return None
        raise RunStopped(
            f'The agent asks for "{model_name}" in the protocol "{protocol}", but the role "{model.role}" is served by '
            f"{model.route}, which does not speak it. Give the role a route that does, or list only the models that it "
            "is to replace under `replaces` in the agent's table."
        )

    def begin(self, asked: Asked, body: bytes) -> tuple[Exchange, list[Outage]]:
        self.asked_a_model = True
        if self.sought_prompt and _holds(body, self.sought_prompt):
            self.sought_prompt = None
        turn = self.turn
        exchange, retried = turn.begin(asked, body)
        if self.notes:
            self.notes.add(asked, body, exchange, turn.conversations)
        return exchange, retried

    def saw_role_call(self, call: ProviderCall, answer: Answer | None) -> None:
        """Note a call to a role. Its meter has counted it."""
        wire = format_of(call.path) if call.method == "POST" else None
        if wire and wire.is_conversation:
            asked = wire.read_request(call.path, msgspec.json.decode(call.body))
        else:  # a provider that is a function has no format, and still gives a reply
            asked = Asked(answer.model) if answer and answer.reply else None
        if asked:
            exchange, retried = self.begin(asked, call.body)
            if answer:
                exchange.end(answer)
                self.turn.outages.make_good(retried)

    def calls_of_the_turn(self) -> list[ToolCall]:
        return [call for step in self.turn.conversations.steps() for call in step if call.tool not in self.output_tools]

    def begin_turn(self) -> None:
        self._turn = None

    def end_turn(self) -> Turn | None:
        """Close the turn's requests, and keep any fault that is left. Return None if it made none."""
        if turn := self._turn:
            for passage in list(turn.open_passages):
                passage.end()
            if fault := turn.outages.worst:
                self.meter.note(fault)
        return turn


def _holds(body: bytes, text: str) -> bool:
    """Clients escape JSON in different ways, so the body is written again in the way that the text is."""
    return msgspec.json.encode(text.strip())[1:-1] in msgspec.json.encode(msgspec.json.decode(body))
