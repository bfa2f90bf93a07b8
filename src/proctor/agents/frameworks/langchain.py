"""LangChain and LangGraph: a compiled graph, such as `create_agent` makes, or any other runnable."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from msgspec import UNSET

from proctor.agents.attachments import attach
from proctor.agents.frameworks import langchain_hooks, patches
from proctor.agents.frameworks.base import FrameworkAgent
from proctor.agents.frameworks.langchain_hooks import follower_of, messages_in
from proctor.agents.recorder import Recorder, refusal_in
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool, tool_from_schema
from proctor.errors import SetupError, suggest
from proctor.text.wording import as_text
from proctor.transcripts.answers import UnusableAnswer
from proctor.transcripts.messages import write_messages
from proctor.transcripts.transcript import Transcript

_MODEL_NODES = ("model", "agent")


def _is_graph(value: Any) -> bool:
    return hasattr(value, "checkpointer") and hasattr(value, "nodes")


def _tool(tool: BaseTool) -> AgentTool:
    schema: Any = tool.tool_call_schema
    langchain_hooks.first_parameters[tool.name] = next(iter(tool.args), "input")
    return tool_from_schema(
        tool.name, schema if isinstance(schema, dict) else {"properties": tool.args}, "in a framework"
    )


def _tool_nodes(runnable: Any) -> Iterator[Any]:
    if hasattr(runnable, "tools_by_name"):
        yield runnable
    elif _is_graph(runnable):
        for node in runnable.nodes.values():
            for inner in [node.bound, *(each for each in node.subgraphs if each is not node.bound)]:
                yield from _tool_nodes(inner)
    elif wrapped := getattr(runnable, "bound", None) or getattr(runnable, "runnable", None):
        yield from _tool_nodes(wrapped)


def _tools_in(runnable: Any) -> list[AgentTool] | None:
    nodes = list(_tool_nodes(runnable))
    return [_tool(tool) for node in nodes for tool in node.tools_by_name.values()] if nodes else None


def _user_message(input: Any, recorder: Recorder) -> HumanMessage:
    text, media = attach(as_text(input), recorder.context)
    blocks: list[Any] = [
        {"type": "image", "base64": each.base64, "mime_type": each.type}
        if each.is_image
        else {"type": "file", "base64": each.base64, "mime_type": each.type, "filename": each.path.name}
        for each in media
    ]
    return HumanMessage([{"type": "text", "text": text}, *blocks] if blocks else text)


def _decision(recorder: Recorder) -> Any:
    if isinstance(answer := recorder.next_answer(), dict):
        return answer  # such as an edit, in the middleware's own form
    refusal = refusal_in(answer)
    return {"type": "approve"} if refusal is None else {"type": "reject", "message": refusal}


def _resumption(request: Any, recorder: Recorder) -> Any:
    """The answer to an interrupt. Those of the human-in-the-loop middleware are requests for approval."""
    if isinstance(request, dict) and "action_requests" in request:
        return {"decisions": [_decision(recorder) for _ in request["action_requests"]]}
    if isinstance(request, dict) and request.get("type") == "tool_approval":
        return _decision(recorder)
    return recorder.next_answer()


def _output(value: Any, recorder: Recorder) -> Any:
    """Bring the steps in line with a run's final state, and return its structured answer, if it has one."""
    follower, final = follower_of(recorder), list(messages_in(value))
    if not final:
        return value
    if not follower.steps:
        asked = [at for at, message in enumerate(final) if isinstance(message, HumanMessage)]
        update = {"messages": final[asked[-1] if asked else 0 :]}
        follower.read(value | update if isinstance(value, dict) else update)
    said = {str(message.text) for message in final if isinstance(message, AIMessage)}
    for _, step in follower.steps:
        if step.text not in said:  # a subgraph's own notes, or words that a middleware took back
            step.text = ""
    state = value if isinstance(value, dict) else {}
    rest = {key: item for key, item in state.items() if key not in ("messages", "__interrupt__")}
    answers = [message for message in final if isinstance(message, AIMessage) and message.text]
    if answers and answers[-1] is final[-1]:
        recorder.end(str(answers[-1].text))
    return rest.get("structured_response", None if recorder.transcript.answer else rest or None)


class _ByReference:
    """A checkpointer's codec that keeps values as they are, since a state may hold what cannot be serialised."""

    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        return "reference", obj

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return copy(data[1]) if type(data[1]) in (dict, list) else data[1]


class LangChainAgent(FrameworkAgent):
    def __init__(self, agent: Any, settings: AgentSettings) -> None:
        super().__init__(agent.compile() if hasattr(agent, "add_node") else agent, settings)
        self._prompt_node = self._find_prompt_node() if settings.prompt and _is_graph(self.agent) else None
        _tools_in(self.agent)  # for the names of their arguments

    def _find_prompt_node(self) -> str:
        nodes = [name for name in self.agent.nodes if name not in ("__start__", "tools")]
        if self.settings.prompt_node:
            wanted = [self.settings.prompt_node]
        elif len(nodes) == 1:
            wanted = nodes
        else:
            wanted = list(_MODEL_NODES)
        if found := next((name for name in wanted if name in nodes), None):
            return str(found)
        fix = f"Name it as prompt_node. {suggest(self.settings.prompt_node or '', nodes, 'nodes')}"
        raise SetupError.of("It is not clear which node of its graph gets the prompt.", fix)

    def why_no_prompt(self) -> str:
        where = f'The node "{self._prompt_node}"' if self._prompt_node else "The runnable"
        fix = ", or name another `prompt_node`" if self._prompt_node else ""
        return f"{where} did not call a LangChain chat model. Have it call one{fix}."

    @staticmethod
    def follow() -> None:
        langchain_hooks.follow_runs()

    @staticmethod
    def stub() -> None:
        patches.stub_langchain_tools(langchain_hooks.stubbed)

    @staticmethod
    def is_agent(value: Any) -> bool:
        return hasattr(value, "add_node") or (isinstance(value, Runnable) and not isinstance(value, BaseTool))

    @staticmethod
    async def list_tools(value: Any) -> list[AgentTool] | None:
        if isinstance(value, BaseTool):
            return [_tool(value)]
        return _tools_in(value)

    @staticmethod
    def read_result(value: Any, recorder: Recorder) -> Transcript | None:
        return recorder.end(_output(value, recorder)) if any(messages_in(value)) else None

    async def run(self, input: Any, deps: Any, recorder: Recorder) -> Transcript:
        context, follower = recorder.context, follower_of(recorder)
        follower.prompt, follower.prompt_node = context.prompt, self._prompt_node
        if recorder.role or context.prompt is not None:
            patches.redirect_langchain_models(langchain_hooks.redirected)
        config = {"configurable": {"thread_id": context.thread_id}}
        earlier = convert_to_messages(write_messages(context.messages))
        for message in earlier:
            follower.is_new(message)
        if _is_graph(self.agent):
            return await self._run_graph(input, earlier, deps, config, recorder)
        if not isinstance(input, dict | list) and (earlier or context.files):
            input = [*earlier, _user_message(input, recorder)]
        return self._conclude(await self.agent.ainvoke(input, config), input, recorder)

    def _conclude(self, value: Any, input: Any, recorder: Recorder) -> Transcript:
        if isinstance(value, dict) and isinstance(input, dict) and not self.settings.reply:
            # A state echoes its input, which must not satisfy a check on the answer.
            value = {key: item for key, item in value.items() if key == "messages" or item is not input.get(key, UNSET)}
        output = _output(value, recorder)
        return self.finish(value if self.settings.reply else output, recorder)

    async def _run_graph(
        self, input: Any, earlier: list[BaseMessage], deps: Any, config: dict[str, Any], recorder: Recorder
    ) -> Transcript:
        from langgraph.channels import LastValue
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command

        memory = recorder.context.memory
        is_first = "graph" not in memory
        if is_first:
            # A checkpointer of the trial's own keeps the conversation, and keeps it out of the app's database.
            memory["graph"] = self.agent.copy({"checkpointer": InMemorySaver(serde=_ByReference())})
        graph = memory["graph"]
        if not is_first and not isinstance(graph.channels.get("messages"), LastValue):
            earlier = []  # the graph has them
        if paused := memory.pop("paused", None):
            given: Any = Command(resume={paused: input})
        elif isinstance(input, dict):
            given = input | ({"messages": [*earlier, *input.get("messages", ())]} if earlier else {})
        elif "messages" in graph.channels:
            given = {"messages": [*earlier, _user_message(input, recorder)]}
        elif not hasattr(graph, "builder"):  # an @entrypoint, which takes any value
            given = input
        else:
            raise SetupError.of("The graph's state has no messages.", "Give a mapping as input, or set its `input`.")
        # Each model turn passes through about as many nodes as the graph has.
        limit = self.settings.most_steps * max(2, len(graph.nodes) - 1)
        options = {"context": deps} if graph.context_schema else {}
        for _ in range(self.settings.most_steps):
            state = await graph.ainvoke(given, config | {"recursion_limit": limit}, **options)
            interrupts = state.get("__interrupt__") if isinstance(state, dict) else None
            if not interrupts:
                return self._conclude(state, input, recorder)
            answers = {each.id: _resumption(each.value, recorder) for each in interrupts}
            answers = {id: answer for id, answer in answers.items() if answer is not UNSET}
            if not answers:
                # The question goes to the user, and the next turn's input is its answer.
                memory["paused"] = interrupts[0].id
                recorder.step(as_text(interrupts[0].value))
                return recorder.transcript
            given = Command(resume=answers)
        raise UnusableAnswer(f"was still asking for approval after {self.settings.most_steps} answers")


ADAPTER = LangChainAgent
