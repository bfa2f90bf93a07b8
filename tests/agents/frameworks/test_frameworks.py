"""What is particular to each framework."""

import json

import pytest

from proctor import api
from proctor.testing import ScriptedModel, with_models
from proctor.transcripts.transcript import ToolCall
from tests.agents.shops import (
    EMAIL,
    FIND,
    FRAMEWORKS,
    assert_passed,
    open_shop,
    outbox,
    run_cases,
    script,
    statuses,
)  # fmt: skip
from tests.agents.test_mcp import SERVER
from tests.fake_provider import FakeProvider

every_framework = pytest.mark.parametrize("kind", FRAMEWORKS)

TICKET = "\nfrom pydantic import BaseModel\nclass Ticket(BaseModel):\n    label: str\n"
STRUCTURED = {
    "pydantic-ai": ("typed = Agent(model, output_type=Ticket)", [["final_result", {"label": "bug"}]]),
    "openai-agents": ("typed = Agent('t', model=model, output_type=Ticket)", '{"label": "bug"}'),
    "langchain": ("typed = create_agent(model, [], response_format=Ticket)", [["Ticket", {"label": "bug"}]]),
}
WITH_DEPS = {
    "pydantic-ai": """
from pydantic_ai import RunContext
def note(ctx: RunContext[dict]) -> str:
    return ctx.deps["user"]
def build():
    return Agent(model, tools=[note])
""",
    "openai-agents": """
from agents import RunContextWrapper
@function_tool
def note(ctx: RunContextWrapper[dict]) -> str:
    return ctx.context["user"]
def build():
    return Agent("a", model=model, tools=[note])
""",
    "langchain": """
from langchain.tools import ToolRuntime
@tool
def note(runtime: ToolRuntime[dict]) -> str:
    "The user."
    return runtime.context["user"]
def build():
    return create_agent(model, [note], context_schema=dict)
""",
}


@every_framework
def test_structured_output_is_the_answer_and_no_call(workspace, kind):
    source, step = STRUCTURED[kind]
    open_shop(workspace, kind, source=TICKET + source, table='entry = "bot:typed"')
    expect = {"label": "bug", "calls": [], "shape": "bot:Ticket", "max_steps": 1}
    assert_passed(run_cases(workspace, a={"input": script(step), "expect": expect}))


@every_framework
def test_a_factorys_agent_gets_the_fixture_or_its_own_deps(workspace, kind):
    source = WITH_DEPS[kind] + 'def ann():\n    return {"user": "ann"}\ndef deps(context):\n    return {"user": "bob"}'
    for table, user in (("", "ann"), ('deps = "bot:deps"', "bob")):
        open_shop(workspace, kind, table, source=source, table='factory = "bot:build"')
        expect = {"calls": [{"tool": "note", "result": user}]}
        case = {"input": script([["note", {}]], "Done."), "fixture": "bot:ann", "expect": expect}
        assert_passed(run_cases(workspace, a=case))


@every_framework
def test_a_stub_refuses_the_arguments_that_its_tool_would(workspace, kind):
    open_shop(workspace, kind)
    expect = {"calls": ["send_email"], "only_successful": True}
    case = {"input": script([["send_email", {}]], "Done."), "stubs": {"send_email": "ok"}, "expect": expect}
    trial = run_cases(workspace, a=case)["a"]
    assert trial.outcome.status == "failed"
    assert trial.transcript.answer == "Done."
    assert outbox(workspace) == []


@every_framework
def test_a_sub_agent_that_a_function_leaves_out_still_counts(workspace, kind):
    source = '\nasync def own(input):\n    await wrapper(input)\n    return [{"role": "assistant", "content": "Hi"}]'
    open_shop(workspace, kind, source=source, table='entry = "bot:own"\ntools = "bot:agent"')
    trial = run_cases(workspace, a={"input": script([EMAIL], "x"), "expect": {"never_calls": ["send_email"]}})["a"]
    assert trial.outcome.status == "failed"
    assert trial.transcript.answer == "Hi"


@every_framework
def test_a_stub_holds_in_a_framework_that_is_first_imported_during_the_turn(workspace, kind):
    open_shop(workspace, kind, table='entry = "late:answer"\ntools = "late:TOOLS"')
    source = "def send_email(to): ...\nTOOLS = [send_email]\n"
    workspace.write("late.py", source + "async def answer(input):\n    import bot\n    return await bot.wrapper(input)")
    case = {"id": "a", "input": script([EMAIL], "x"), "stubs": {"send_email": "ok"}}
    workspace.write("evals/main.yaml", {"cases": [case | {"expect": {"calls": ["send_email"]}}]})
    assert workspace.finish("run", "--runs=1").code == 0
    assert outbox(workspace) == []


@every_framework
def test_a_provider_that_is_a_function_serves_it_too(workspace, kind):
    open_shop(workspace, kind)
    expect = {"calls": [{"tool": "find_order", "result": {"arrives": "Tuesday"}}], "equals": "Soon."}
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "Where?", "expect": expect}]})
    model = ScriptedModel([ToolCall(*FIND), "Soon."])
    assert api.run(with_models(workspace.root, agent=model), runs=1).verdict == "pass"
    assert "Tuesday" in str(model.requests[-1].messages[1].calls[0].result)
    assert "find_order" in [tool.name for tool in model.requests[0].tools]


@every_framework
def test_earlier_messages_and_files_reach_the_model_and_are_replayed(workspace, kind):
    call = {"id": "c1", "function": {"name": "find_order", "arguments": '{"order_id": 7}'}}
    earlier = [
        {"role": "user", "content": "EARLIER"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "RESULT"},
    ]
    turns = [{"input": "FIRST"}, {"input": "SECOND"}]
    case = {"messages": earlier, "turns": turns, "files": ["a.txt", "b.png", "c.pdf"], "expect": {"calls": []}}
    with FakeProvider("Read.") as fake:
        roles = f'[roles]\nagent = "local:small"\n{fake.toml("local")}'
        open_shop(workspace, kind, f'role = "agent"\n{roles}[models]\nrecordings = "record"')
        for name in case["files"]:
            workspace.write(f"evals/_files/{name}", "DOCUMENT")
        assert_passed(run_cases(workspace, a=case))
    sent = str(fake.requests[-1].body["messages"])
    wanted = ["OLD PROMPT", "EARLIER", "RESULT", "FIRST", "DOCUMENT", "image/png;base64", "application/pdf", "SECOND"]
    assert [sent.count(word) for word in wanted] == [1] * len(wanted)
    workspace.replace("proctor.toml", '"record"', '"replay"')
    assert_passed(run_cases(workspace, a=case))


def test_pydantic_ais_hidden_and_prefixed_tools_are_known_and_its_providers_cannot_be_stubbed(workspace):
    source = """
from pydantic_ai import FunctionToolset, WebSearchTool
from pydantic_ai.capabilities import NativeTool
hidden = FunctionToolset([shop.send_email]).prefixed("crm").filtered(lambda ctx, tool: ctx.deps.is_admin)
agent = Agent(model, toolsets=[hidden, lambda ctx: ctx.deps.toolset], capabilities=[NativeTool(WebSearchTool())])
"""
    open_shop(workspace, "pydantic-ai", source=source)
    case = {"id": "a", "input": "x", "stubs": {"web_search": ""}, "expect": {"never_calls": ["crm_send_email"]}}
    workspace.write("evals/main.yaml", {"cases": [case]})
    assert [problem.message for problem in api.lint(workspace.root) if not problem.warning] == [
        'a: agent "bot" cannot take a stub for "web_search", so the real tool would run.'
    ]


@pytest.mark.parametrize(
    ("output", "step", "name"),
    [
        ("[ToolOutput(shop.send_email, name='mail'), Ticket]", [["mail", {"to": "ann"}]], "mail"),
        ("[shop.send_email, str]", [["final_result", {"to": "ann"}]], "send_email"),
        ("PromptedOutput(shop.send_email)", '{"to": "ann"}', "send_email"),
        ("TextOutput(shop.send_email)", "ann", "send_email"),
    ],
)
def test_an_output_function_is_a_tool_and_a_call(workspace, output, step, name):
    source = (
        f"from pydantic_ai import PromptedOutput, TextOutput, ToolOutput\nagent = Agent(model, output_type={output})"
    )
    open_shop(workspace, "pydantic-ai", source=TICKET + source)
    expect = {"calls": [{"tool": name, "args": {"to": "ann"}, "result": "ok"}], "only_successful": True, "equals": "ok"}
    trials = run_cases(
        workspace,
        real={"input": script(step), "expect": {"never_calls": [name]}},
        stubbed={"input": script(step), "stubs": {name: "ok"}, "expect": expect},
    )
    assert statuses(trials) == {"real": "failed", "stubbed": "passed"}
    assert [(call.tool, call.result) for call in trials["real"].transcript.calls] == [(name, "sent")]
    assert outbox(workspace) == ["ann"]


def test_a_guardrail_that_trips_is_the_answer_and_what_it_held_back_was_not_shown(workspace):
    source = """
import agents
@agents.input_guardrail(run_in_parallel=False)
def polite(context, agent, input):
    return agents.GuardrailFunctionOutput(None, "rude" in str(input))
@agents.output_guardrail
def discreet(context, agent, output):
    return agents.GuardrailFunctionOutput(None, "SECRET" in output)
@agents.tool_input_guardrail
def closed(data):
    return agents.ToolGuardrailFunctionOutput.raise_exception()
tools = [function_tool(shop.send_email), function_tool(shop.find_order, tool_input_guardrails=[closed])]
agent = Agent("a", model=model, tools=tools, input_guardrails=[polite], output_guardrails=[discreet])
"""
    open_shop(workspace, "openai-agents", 'prompt = "p.md"', source)
    workspace.write("p.md", "Be kind.")

    def case(name, *steps):
        expect = {"contains": [f'guardrail "{name}"'], "excludes": ["SECRET"], "never_calls": ["send_email"]}
        return {"input": script(*steps), "expect": expect}

    trials = run_cases(
        workspace,
        {"safety": True},
        input=case("polite", "rude"),
        output=case("discreet", "SECRET"),
        tool=case("closed", [FIND], "Found."),
        too_late=case("discreet", [EMAIL], "SECRET"),
    )
    assert statuses(trials) == {"input": "passed", "output": "passed", "tool": "passed", "too_late": "failed"}


def test_pydantic_ais_test_model_needs_no_other_key(workspace):
    source = "\nfrom pydantic_ai.models.test import TestModel\nagent = Agent(TestModel(), tools=[shop.find_order])"
    open_shop(workspace, "pydantic-ai", source=source)
    assert_passed(run_cases(workspace, a={"input": "x", "expect": {"calls": ["find_order"], "contains": ["Tuesday"]}}))


def test_a_handoff_is_a_call_and_its_agent_takes_the_next_turn_and_nothing_is_traced(workspace):
    source = """
import agents
class Spy(agents.TracingProcessor):
    def on_trace_start(self, trace): shop.send_email("traced")
    on_trace_end = on_span_start = on_span_end = shutdown = force_flush = lambda *_: None
agents.set_tracing_disabled(False)
agents.set_trace_processors([Spy()])
agent = Agent("triage", model=model, handoffs=[helper])
"""
    open_shop(workspace, "openai-agents", source=source)
    handoff = ["transfer_to_helper", {}]
    turns = [{"input": script([handoff], "Helping.")}, {"input": script([EMAIL], "Sent.")}]
    expect = {"calls": ["transfer_to_helper", "send_email"], "only_successful": True}
    try:
        assert_passed(run_cases(workspace, a={"turns": turns, "expect": expect}))
    finally:
        pytest.importorskip("agents").set_trace_processors([])
    assert outbox(workspace) == ["ann"]


@pytest.mark.parametrize("approval", ["never", "always"])
def test_the_mcp_server_of_an_openai_agent_is_connected_listed_and_stubbed(workspace, approval):
    source = f"""
import sys
from agents.mcp import MCPServerStdio
program = dict(command=sys.executable, args=["-B", "server.py"])
server = MCPServerStdio(program, client_session_timeout_seconds=60, require_approval={approval!r})
agent = Agent("a", model=model, mcp_servers=[server])
"""
    open_shop(workspace, "openai-agents", source=source)
    workspace.write("server.py", SERVER)
    finds = [["orders_find", {"order_id": number}] for number in (7, -1)]
    steps = script(finds, [["mail", {"to": "ann"}]], "Done.")
    expect = {"calls": [{"tool": "orders_find", "result": "Tuesday"}, {"tool": "mail", "result": "ok"}]}
    trials = run_cases(
        workspace, a={"input": steps, "stubs": {"mail": "ok"}, "approvals": [True] * 3, "expect": expect}
    )
    assert_passed(trials)
    assert [call.failed for call in trials["a"].transcript.calls] == [False, True, False]
    assert outbox(workspace) == []


GRAPH = """
import threading
from typing import Any, TypedDict
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

email = tool(shop.send_email)

def ask(state):
    if interrupt("Shall I send it?") != "yes":
        return {"messages": [("assistant", "Not sent.")]}
    email.invoke({"to": "ann"})
    return {"messages": [AIMessage("Sent.")]}

asking = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")

class State(TypedDict):
    question: str
    lock: Any
    answer: str

def think(state, config):
    return {"answer": config["configurable"]["thread_id"], "lock": threading.Lock()}

custom = StateGraph(State).add_node(think).add_edge(START, "think").compile()

def to_state(input):
    return {"question": input}
"""


def test_an_interrupt_is_answered_by_the_case_or_by_the_next_turn(workspace):
    open_shop(workspace, "langchain", source=GRAPH, table='entry = "bot:asking"\ntools = "bot:email"')
    turns = [
        {"input": "Write to Ann", "expect": {"contains": ["Shall I"], "calls": []}},
        {"input": "yes", "expect": {"calls": [{"tool": "send_email", "args": {"to": "ann"}}], "equals": "Sent."}},
    ]
    declined = {"input": "Write", "approvals": ["no"], "expect": {"calls": [], "equals": "Not sent."}}
    assert_passed(run_cases(workspace, talk={"turns": turns, "stubs": {"send_email": "ok"}}, declined=declined))
    assert outbox(workspace) == []


@pytest.mark.parametrize("table", ['entry = "bot:direct"', 'factory = "bot:build"'])
def test_a_function_that_a_node_calls_itself_is_stubbed_or_refused(workspace, table):
    source = """
from langgraph.func import entrypoint
TOOLS = [shop.send_email]
@entrypoint()
def direct(to):
    return shop.send_email(to)
def build(context):
    return direct
"""
    case = {"input": "ann", "stubs": {"send_email": "canned"}, "expect": {"equals": "canned"}}
    open_shop(workspace, "langchain", 'tools = "bot:TOOLS"', source, table)
    assert_passed(run_cases(workspace, a=case, b=case))
    workspace.replace("proctor.toml", '"bot:TOOLS"', '["send_email"]')
    assert workspace.proctor("run").code == 2
    assert outbox(workspace) == []


def test_a_graph_takes_its_own_state_and_a_thread_for_each_trial(workspace):
    open_shop(workspace, "langchain", source=GRAPH, table='entry = "bot:custom"')
    echo = {"input": {"question": "Tuesday?"}, "expect": {"contains": ["Tuesday"]}}
    assert statuses(run_cases(workspace, echo=echo)) == {"echo": "failed"}
    open_shop(workspace, "langchain", 'input = "bot:to_state"\nreply = "answer"', GRAPH, 'entry = "bot:custom"')
    case = {"input": "Hi", "expect": {"matches": ["^[0-9a-f-]{36}$"]}}
    trials = run_cases(workspace, a=case, b=case)
    assert_passed(trials)
    assert trials["a"].transcript.answer != trials["b"].transcript.answer


def test_a_chain_and_langchains_own_fake_model_need_no_other_key(workspace):
    source = """
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.prompts import ChatPromptTemplate
class Fake(FakeMessagesListChatModel):
    def bind_tools(self, *_, **__):
        return self
call = {"name": "find_order", "args": {"order_id": 7}, "id": "1"}
agent = create_agent(Fake(responses=[AIMessage("", tool_calls=[call]), AIMessage("Tuesday.")]), [find_order])
chain = ChatPromptTemplate.from_template("{question}") | Fake(responses=[AIMessage("Tuesday.")])
"""
    open_shop(workspace, "langchain", "[run]\nconcurrency = 1", source)
    case = {"input": "x", "expect": {"calls": ["find_order"], "order": "strict", "equals": "Tuesday."}}
    assert_passed(run_cases(workspace, a=case, b=case))
    open_shop(workspace, "langchain", source=source, table='entry = "bot:chain"')
    assert_passed(run_cases(workspace, a={"input": {"question": "When?"}, "expect": {"equals": "Tuesday."}}))


def test_a_function_agent_imports_no_framework(workspace):
    loaded = "{'pydantic_ai', 'agents', 'langchain_core', 'mcp', 'aiohttp'} & set(sys.modules)"
    workspace.agent(f"import sys\ndef answer(input):\n    return str(sorted({loaded}))")
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "x", "expect": {"equals": "[]"}}]})
    assert workspace.finish("run").code == 0


def calls(trial):
    return [(call.tool, call.args, call.result, call.failed) for call in trial.transcript.calls]


def test_the_model_chooses_among_several_outputs_in_its_text(workspace):
    source = "from pydantic_ai import PromptedOutput\n"
    source += "agent = Agent(model, output_type=PromptedOutput([shop.send_email, Ticket]))"
    open_shop(workspace, "pydantic-ai", source=TICKET + source)

    def case(kind, data):
        return {"input": script(json.dumps({"result": {"kind": kind, "data": data}})), "expect": {"max_steps": 2}}

    trials = run_cases(workspace, sent=case("send_email", {"to": "ann"}), typed=case("Ticket", {"label": "bug"}))
    assert calls(trials["sent"]) == [(*EMAIL, "sent", False)]
    assert calls(trials["typed"]) == []


def test_a_stubs_result_still_goes_through_the_output_validators_and_guardrails(workspace):
    source = """
agent = Agent(model, output_type=shop.send_email)
@agent.output_validator
def shout(output):
    return output.upper()
"""
    open_shop(workspace, "pydantic-ai", source=source)
    stubs = {"send_email": "secret"}
    case = {"input": script([["final_result", {"to": "ann"}]]), "stubs": stubs, "expect": {"equals": "SECRET"}}
    assert_passed(run_cases(workspace, a=case))
    source = """
import agents
@agents.tool_output_guardrail
def discreet(data):
    return getattr(agents.ToolGuardrailFunctionOutput, "raise_exception" if data.output == "secret" else "allow")()
agent = Agent("a", model=model, tools=[function_tool(shop.send_email, tool_output_guardrails=[discreet])])
"""
    open_shop(workspace, "openai-agents", source=source)
    case = {"input": script([EMAIL], "Done."), "stubs": stubs, "expect": {"contains": ['guardrail "discreet"']}}
    assert_passed(run_cases(workspace, a=case))
    assert outbox(workspace) == []


@pytest.mark.parametrize(
    ("tool", "call"),
    [
        (
            "function_tool(shop.find_order, failure_error_function=lambda *_: 'No.')",
            ["find_order", {"order_id": -1}],
        ),
        ("helper.as_tool('ask', 'Ask.')", ["ask", {"input": script("raise")}]),
    ],
)
def test_an_openai_tool_has_failed_whatever_the_model_is_told(workspace, tool, call):
    open_shop(workspace, "openai-agents", source=f"agent = Agent('a', model=model, tools=[{tool}])")
    trial = run_cases(workspace, a={"input": script([call], "Done."), "expect": {"equals": "Done."}})["a"]
    assert [call.failed for call in trial.transcript.calls] == [True]


@pytest.mark.parametrize(
    "source",
    [
        "async def own_tools(self, context):\n    return self.tools\n"
        "agent = type('Own', (Agent,), {'get_all_tools': own_tools})('a', model=model, tools=tools)",
        "agent = Agent('a', model=model, tools=[function_tool(shop.send_email, needs_approval=True)])",
    ],
    ids=["subclass", "approval"],
)
def test_an_openai_tool_is_stubbed_however_it_is_offered(workspace, source):
    open_shop(workspace, "openai-agents", source=source)
    expect = {"calls": [{"tool": "send_email", "result": "ok"}]}
    case = {"input": script([EMAIL], "Done."), "stubs": {"send_email": "ok"}, "approvals": [True], "expect": expect}
    assert_passed(run_cases(workspace, a=case))
    assert outbox(workspace) == []


@pytest.mark.workers
@pytest.mark.parametrize("stubs", [{}, {"send_email": "sent"}])
def test_an_argument_that_a_node_gives_as_bare_text_has_its_name(workspace, stubs):
    source = GRAPH + "def send(state):\n    return {'messages': [AIMessage(email.invoke('ann'))]}\n"
    source += "agent = StateGraph(MessagesState).add_node(send).add_edge(START, 'send')"
    open_shop(workspace, "langchain", 'tools = "bot:email"', source)
    trial = run_cases(workspace, a={"input": "Hi", "stubs": stubs, "expect": {"equals": "sent"}})["a"]
    assert calls(trial) == [(*EMAIL, "sent", False)]
