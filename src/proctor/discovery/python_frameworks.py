"""What the frameworks' agents look like in source: how one is made, and where its tools and its context are."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from proctor.discovery.found import IN_GLUE
from proctor.discovery.python_code import Code, Function, Symbol, Value
from proctor.discovery.python_glue import Glue, fields_of
from proctor.discovery.python_modules import last_name
from proctor.discovery.python_tools import ReadTool, Toolbox, added_by, function_tool, items_of, work_of

TEXT_NAME = re.compile(r"input|question|query|prompt|message|msg|text|request|task|topic|utterance|ticket|goal|^q$")


class Framework(NamedTuple):
    name: str
    makers: str
    """A pattern for the dotted names of what makes an agent."""
    turn: str
    """A function that runs one, where no adapter can. AGENT stands for it, and CONTEXT for that argument."""
    needs: tuple[str, ...] = ()
    """The names that `turn` imports."""
    tools_position: int | None = None
    package: str = ""
    """Its package, if Proctor has an adapter for some of its versions."""


def _one_at_a_time(*lines: str) -> str:
    body = "\n        ".join(lines)
    return f"""
IN_USE = Lock()  # the agent keeps one conversation, so trials take turns


def answer(text):
    with IN_USE:
        this = AGENT
        {body}
"""


_ADK_TURN = """
async def answer(text):
    runner = InMemoryRunner(AGENT)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="proctor")
    events = runner.run_async(user_id="proctor", session_id=session.id, new_message=UserContent(text))
    replies = [event.content async for event in events if event.is_final_response() and event.content]
    return "".join(part.text or "" for reply in replies[-1:] for part in reply.parts or ())
"""
_CREW_TURN = """
def answer(text):
    this = AGENT.copy()
    return this.kickoff(inputs=dict.fromkeys(this.fetch_inputs(), text)).raw
"""

_RUN_OF_A_GRAPH = """
async def answer(text):
    this = AGENT.copy({"checkpointer": None})  # so that no trial is saved in the app's database
    config = {"configurable": {"thread_id": str(uuid4())}}
"""
_GRAPH_TURN = f"""{_RUN_OF_A_GRAPH}\
    state = await this.ainvoke({{"messages": [HumanMessage(text)]}}, configCONTEXT)
    content = state["messages"][-1].content
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
"""
TURN_OF_A_STATE = f"""{_RUN_OF_A_GRAPH}\
    state = await this.ainvoke({{"KEY": text}}, configCONTEXT)
    return {{key: str(value) for key, value in state.items() if key != "KEY"}}
"""
_GRAPH_NEEDS = ("uuid.uuid4", "langchain_core.messages.HumanMessage")

OPENAI_AGENTS = Framework(
    "OpenAI Agents SDK",
    r"agents\.(agent\.)?Agent",
    "async def answer(text):\n    return (await Runner.run(AGENT, textCONTEXT)).final_output",
    ("agents.Runner",),
    package="agents",
)
PYDANTIC_AI = Framework(
    "Pydantic AI",
    r"pydantic_ai\.(agent\.)?Agent",
    "async def answer(text):\n    result = await AGENT.run(textCONTEXT)\n"
    '    return result.output if hasattr(result, "output") else result.data',
    package="pydantic_ai",
)
GRAPH = Framework(
    "LangGraph",
    r"langgraph\.graph\.(state\.)?StateGraph|langgraph_(supervisor|swarm)\..*create_(supervisor|swarm)",
    _GRAPH_TURN,
    _GRAPH_NEEDS,
    package="langgraph",
)
CREW = Framework("CrewAI", r"crewai\.(crew\.)?Crew", _CREW_TURN)
_FRAMEWORKS = (
    OPENAI_AGENTS,
    PYDANTIC_AI,
    GRAPH,
    CREW,
    Framework(
        "LangChain",
        r"langchain\.agents\.create_agent|langgraph\.prebuilt\..*create_react_agent|deepagents\.create_deep_agent",
        _GRAPH_TURN,
        _GRAPH_NEEDS,
        tools_position=1,
        package="langchain",
    ),
    Framework(
        "LangChain's AgentExecutor",
        r"langchain(_classic)?\.agents\..*AgentExecutor",
        'def answer(text):\n    return AGENT.invoke({"input": text, "chat_history": []})["output"]',
    ),
    Framework(
        "Google ADK",
        r"google\.adk\.(.*\.)?(Llm|Sequential|Parallel|Loop)?Agent",
        _ADK_TURN,
        ("google.adk.runners.InMemoryRunner", "google.genai.types.UserContent"),
    ),
    Framework(
        "Strands",
        r"strands\.(agent\.)?Agent",
        _one_at_a_time("this.messages.clear()", "return str(this(text))"),
        ("threading.Lock",),
    ),
    Framework(
        "smolagents",
        r"smolagents\.(agents\.)?(ToolCalling|Code)Agent",
        _one_at_a_time("return str(this.run(text))"),
        ("threading.Lock",),
        tools_position=0,
    ),
)
_OTHER_MAKERS = re.compile(r"crewai\..*Agent|(agno|autogen_agentchat|llama_index)\..*(Agent|Team|AgentWorkflow)")
"""Agents that are found only through a function that runs them."""
_SAME_AGENT = ("compile", "with_config", "clone", "add_node", "add_edge", "add_conditional_edges", "set_entry_point")


class Construction(NamedTuple):
    framework: Framework
    call: Value


def construction_of(code: Code, value: Value) -> Construction | None:
    """The call that makes the agent which a value is, if it is one."""
    for _ in range(50):
        if not isinstance(value.node, ast.Call):
            return None
        for kind in code.ancestry(code.class_of(value)):
            for framework in _FRAMEWORKS if kind.external else ():
                if re.fullmatch(framework.makers, kind.external):
                    return Construction(framework, value)
        method = value.node.func
        if not isinstance(method, ast.Attribute) or method.attr not in _SAME_AGENT:
            return None
        value = code.resolve(value.at(method.value))
    return None


def is_an_agent(code: Code, value: Value) -> bool:
    return bool(construction_of(code, value) or _OTHER_MAKERS.fullmatch(code.callee(value)))


def _calls_on(made: Value, method: str) -> Iterator[Value]:
    for change in made.changes:
        for node in ast.walk(change.node) if isinstance(change.node, ast.Expr) else ():
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == method:
                yield change.at(node)


def _members(code: Code, made: Value, attribute: str, position: int | None = None) -> Iterator[Value | None]:
    """What an agent has in a list such as `tools`, from the start or added later."""
    if given := made.argument(attribute, position=position):
        yield from items_of(code, given)
    for change in made.changes:
        if re.match(rf"\w+\.{attribute}\b", ast.unparse(change.node)):
            yield from added_by(code, change)


def read_listed_tools(code: Code, start: Construction, box: Toolbox) -> None:
    """Add the tools that Proctor's adapter will list, which are those of the agents that it can see into."""
    team = [start]
    for framework, made in team:  # it grows meanwhile
        inner: list[Value | None] = []
        if framework is GRAPH:
            nodes = [
                call.argument("action", position=1) or call.argument(position=0) for call in _calls_on(made, "add_node")
            ]
            inner = [*(code.resolve(node) for node in nodes if node), *_members(code, made, "agents", 0)]
            for node in filter(None, inner):
                if code.callee(node).endswith(".ToolNode"):
                    box.add_all(node.argument("tools", position=0), is_listed=True)
        else:
            box.add_each(_members(code, made, "tools", framework.tools_position), is_listed=True)
            box.has_unread |= bool(made.argument("mcp_servers", "toolsets", "builtin_tools", "capabilities"))
        if framework is PYDANTIC_AI:
            for tool in _decorated_tools(code, made):
                box.add(tool, is_listed=True)
        elif framework is OPENAI_AGENTS:
            inner = [_handed_to(code, each) for each in _members(code, made, "handoffs") if each]
        others = (construction_of(code, each) for each in inner if each)
        team += [other for other in others if other and all(other.call.node is not known.call.node for known in team)]


def _handed_to(code: Code, value: Value) -> Value:
    """The agent of `handoff(agent)`."""
    given = value.argument("agent", position=0) if code.callee(value).endswith(".handoff") else None
    return code.resolve(given) if given else value


def _decorated_tools(code: Code, made: Value) -> Iterator[ReadTool]:
    for change in made.changes:
        for decorator in change.node.decorator_list if isinstance(change.node, Function) else ():
            if re.match(r"\w+\.tool(_plain)?\b", ast.unparse(decorator)):
                symbol = None if change.scope.parent else Symbol(change.scope.module, getattr(change.node, "name", ""))
                yield ReadTool(function_tool(code, change, change.at(decorator)), symbol, work_of(code, change))


def read_reached_tools(code: Code, reached: list[Value], box: Toolbox) -> None:
    """Add the tools of every agent and model that the code may come to. No adapter lists these."""
    for value in reached:
        found = construction_of(code, value)
        if found and found.framework is not GRAPH:
            box.add_each(_members(code, found.call, "tools", found.framework.tools_position), is_listed=False)
            for tool in _decorated_tools(code, found.call) if found.framework is PYDANTIC_AI else ():
                box.add(tool, is_listed=False)
        elif _OTHER_MAKERS.fullmatch(code.callee(value)):
            box.add_all(value.argument("tools"), is_listed=False)
        elif isinstance(value.node, ast.Call) and last_name(value.node.func) in ("bind_tools", "ToolNode"):
            box.add_all(value.argument("tools", position=0), is_listed=False)


def context_type(code: Code, found: Construction, reached: list[Value]) -> Value | None:
    """The type of the object that the agent's instructions, tools or nodes expect to be given."""
    if declared := found.call.argument("deps_type", "context_schema"):
        options = [declared]
    elif found.framework in (OPENAI_AGENTS, PYDANTIC_AI):
        assert isinstance(found.call.node, ast.Call)
        annotations = [found.call.at(found.call.node.func)]
        for value in reached if found.framework is OPENAI_AGENTS else ():
            first = value.node.args.args[:1] if isinstance(value.node, Function) else []
            annotations += [
                value.at(one.annotation) for one in first if one.annotation and "Context" in ast.unparse(one.annotation)
            ]
        subscripts = [(one, one.node.slice) for one in annotations if isinstance(one.node, ast.Subscript)]
        options = [one.at(node.elts[0] if isinstance(node, ast.Tuple) else node) for one, node in subscripts]
    else:
        return None
    return next(
        (
            one
            for one in options
            if not re.fullmatch(r"(\w+\.)?(None|NoneType|Any|object|type\(None\))", ast.unparse(one.node))
        ),
        None,
    )


def deps_setting(code: Code, declared: Value, glue: Glue) -> str:
    kind = code.resolve(declared)
    if isinstance(kind.node, ast.ClassDef) and kind.symbol and glue.can_use(kind.symbol) and glue.is_ready_made(kind):
        return glue.reference(kind.symbol)
    glue.define(
        f'''def make_deps():\n    """The context of one trial."""\n    return {glue.value_for("context", declared)}'''
    )
    return f"{IN_GLUE}:make_deps"


def input_key(code: Code, found: Construction) -> str | None:
    """A graph takes text only if its state has messages. Otherwise the text goes into the likeliest field."""
    schema = found.call.argument("input_schema", "input") or found.call.argument("state_schema", position=0)
    kind = code.resolve(schema) if schema and found.framework is GRAPH else None
    if not kind or any(base.external.endswith("State") for base in code.ancestry(kind)):
        return None
    fields = {name: declared for name, (declared, has_default) in fields_of(code, kind).items()}
    if not fields or "messages" in fields:
        return None
    texts = [name for name, declared in fields.items() if re.search(r"^(Optional\[)?str\b", ast.unparse(declared.node))]
    return next(iter([*filter(TEXT_NAME.search, texts), *texts, *fields]))


def lacks_a_store(agent: Value, reached: list[Value]) -> bool:
    """Whether a graph counts on LangGraph's server for its long-term memory."""
    sources = [ast.unparse(value.node) for value in reached if isinstance(value.node, Function)]
    uses_one = any(re.search(r"runtime\.store\b|\bstore: .{0,12}BaseStore|get_store\(\)", source) for source in sources)
    return uses_one and not agent.argument("store")
