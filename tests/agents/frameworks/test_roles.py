"""A role replaces an agent's model and its address, and keeps its API and settings. All on the real SDKs."""

import pytest

from proctor.agents.frameworks import role
from tests.agents.shops import FIND, SHOP, assert_passed, run_cases, statuses
from tests.fake_provider import Fail, FakeProvider, Say

PYDANTIC_AI = """
from pydantic_ai import Agent, WebSearchTool
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

def model(api, name, **settings):
    if api == "messages":
        return AnthropicModel(name, provider=AnthropicProvider(base_url=OWN, api_key="k"), settings=settings)
    kind = OpenAIResponsesModel if api == "responses" else OpenAIChatModel
    return kind(name, provider=OpenAIProvider(base_url=OWN + "/v1", api_key="k"), settings=settings)

def build(model, guard=None, hosted=False):
    async def check() -> str:
        return (await Agent(guard).run("Is it safe?")).output
    native = [NativeTool(WebSearchTool())] if hosted else []
    return Agent(model, tools=[shop.find_order, check], capabilities=native, defer_model_check=True)
"""
OPENAI_AGENTS = """
import agents, openai

def model(api, name):
    kind = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    return kind(name, openai.AsyncOpenAI(base_url=OWN + "/v1", api_key="k"))

def build(model, guard=None, hosted=False, **more):
    tools = [agents.function_tool(shop.find_order), *[agents.WebSearchTool()] * hosted]
    if guard:
        tools.append(agents.Agent("guard", model=guard).as_tool("check", "Check."))
    return agents.Agent("shop", model=model, tools=tools, **more)
"""
LANGCHAIN = """
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

def model(api, name, **settings):
    if api == "messages":
        return ChatAnthropic(model=name, base_url=OWN, api_key="k", **settings)
    return ChatOpenAI(model=name, base_url=OWN + "/v1", api_key="k", use_responses_api=api == "responses", **settings)

def build(model, guard=None, hosted=False):
    def check() -> str:
        "Check."
        return guard.invoke("Is it safe?").text
    search = {"type": "web_search"}
    if isinstance(model, ChatAnthropic):
        search = {"type": "web_search_20250305", "name": "web_search"}
    return create_agent(model, [shop.find_order, check, *[search] * hosted])
"""
SOURCES = {"pydantic-ai": PYDANTIC_AI, "openai-agents": OPENAI_AGENTS, "langchain": LANGCHAIN}
every_framework = pytest.mark.parametrize("kind", SOURCES)

FINDS = {"input": "Where is it?", "expect": {"calls": [{"tool": "find_order", "result": {"arrives": "Tuesday"}}]}}
SEARCH = Say("Soon.", hosted=[("web_search", {"query": "parcel"}, "It is late.")])


def finding(request):
    return "Tuesday." if request.results else Say(calls=[FIND])


class Bench:
    """An agent with a provider of its own, and another for its role."""

    def __init__(self, workspace, own, served):
        self.workspace, self.own, self.served = workspace, own, served

    def open(self, kind, source, model="big", protocol="openai", provider="", table='role = "agent"'):
        self.workspace.write("shop.py", SHOP)
        self.workspace.write("bot.py", f"import shop\nOWN = {self.own.url!r}\n{SOURCES[kind]}\n{source}")
        roles = f'[roles]\nagent = "local:{model}"\n{self.served.toml("local", protocol)}{provider}'
        self.workspace.write("proctor.toml", f'[agents.bot]\nentry = "bot:agent"\n{table}\n{roles}')

    def requests(self, case=FINDS):
        """Those of a trial that passed, none of which went to the agent's own provider."""
        assert_passed(run_cases(self.workspace, a=case))
        assert self.own.requests == []
        return self.served.requests

    def stop_message(self):
        self.workspace.write("evals/main.yaml", {"cases": [{"id": "a", **FINDS}]})
        result = self.workspace.proctor("run", "--runs", "1")
        assert result.code == 3
        return " ".join(result.text.split())


@pytest.fixture
def bench(workspace, monkeypatch):
    with FakeProvider(finding) as own, FakeProvider(finding) as served:
        for vendor, url in (("OPENAI", own.base_url()), ("ANTHROPIC", own.url)):
            monkeypatch.delenv(f"{vendor}_API_KEY", raising=False)
            monkeypatch.setenv(f"{vendor}_BASE_URL", url)
        yield Bench(workspace, own, served)


@every_framework
@pytest.mark.parametrize("own_api", ["chat", "responses"])
@pytest.mark.parametrize("name", ["big", "small"])
def test_the_agents_api_is_kept(bench, kind, own_api, name):
    bench.open(kind, f"agent = build(model({own_api!r}, {name!r}))")
    assert [(request.api, request.model) for request in bench.requests()] == [(own_api, "big")] * 2


@every_framework
@pytest.mark.parametrize(("own_api", "only"), [("chat", "responses"), ("responses", "chat")])
def test_a_provider_with_only_the_other_api_is_asked_in_that(bench, kind, own_api, only):
    bench.open(kind, f"agent = build(model({own_api!r}, 'big'))", provider=f'api = "{only}"')
    assert [request.api for request in bench.requests()] == [only] * 2


@pytest.mark.parametrize(
    ("kind", "named"),
    [("pydantic-ai", "'openai:gpt-6-luna'"), ("openai-agents", "'gpt-6-luna'"), ("openai-agents", "None")],
)
def test_a_model_that_is_only_named_needs_no_key_and_means_responses(bench, kind, named):
    bench.open(kind, f"agent = build({named})", model="gpt-6-luna")
    assert [(request.api, request.model) for request in bench.requests()] == [("responses", "gpt-6-luna")] * 2


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("pydantic-ai", "build('openai:gpt-6-luna')"),
        ("pydantic-ai", "build(OpenAIResponsesModel('gpt-6-luna', provider=OpenAIProvider(api_key='k')))"),
        ("openai-agents", "build(None)"),
    ],
)
def test_an_agent_on_openais_default_api_runs_on_a_compatible_server(bench, monkeypatch, kind, source):
    monkeypatch.setattr(role, "OPENAIS_HOST", "127.0.0.1")
    bench.open(kind, f"agent = {source}", model="llama")
    assert [request.api for request in bench.requests()] == ["chat"] * 2


@every_framework
def test_a_server_that_lacks_the_api_that_the_agent_chose_stops_the_run_with_the_fix(bench, kind):
    bench.served.answer = Fail(404)
    bench.open(kind, "agent = build(model('responses', 'small'))")
    assert 'api = "chat"' in bench.stop_message()


@pytest.mark.parametrize("named", ["'anthropic:claude-sonnet-5-6'", "'mistral:large'", "None"])
def test_a_pydantic_agent_of_another_vendor_or_of_none_needs_no_key_or_package(bench, named):
    bench.open("pydantic-ai", f"agent = build({named})")
    assert len(bench.requests()) == 2


def test_the_agents_sdks_default_api_is_kept(bench):
    bench.open("openai-agents", "agents.set_default_openai_api('chat_completions')\nagent = build('small')")
    try:
        assert [request.api for request in bench.requests()] == ["chat"] * 2
    finally:
        pytest.importorskip("agents").set_default_openai_api("responses")


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("pydantic-ai", "build(model('responses', 'gpt-6-luna'))"),
        ("openai-agents", "build('gpt-6-luna')"),
    ],
)
def test_what_a_framework_derives_from_the_name_is_derived_from_the_roles(bench, kind, source):
    bench.open(kind, f"agent = {source}", model="gpt-4.1")
    body = bench.requests()[0].body
    assert not body.get("include")
    assert not body.get("reasoning")


def test_langchain_stays_on_responses_when_only_its_models_name_and_tools_put_it_there(bench):
    bench.open("langchain", "agent = build(ChatOpenAI(model='gpt-6-luna', api_key='k'))", model="gpt-5.6-luna")
    assert [request.api for request in bench.requests()] == ["responses"] * 2


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("pydantic-ai", "build(model('responses', 'gpt-6-luna', openai_reasoning_effort='high'))"),
        (
            "openai-agents",
            "build('gpt-6-luna', model_settings=agents.ModelSettings(reasoning={'effort': 'high'}))",
        ),
        ("langchain", "build(model('responses', 'gpt-6-luna', reasoning={'effort': 'high'}))"),
    ],
)
@pytest.mark.parametrize("provider", ["", 'api = "chat"'])
def test_reasoning_effort_is_kept(bench, kind, source, provider):
    bench.open(kind, f"agent = {source}", model="gpt-5.5", provider=provider)
    body = bench.requests()[0].body
    assert (body["reasoning_effort"] if provider else body["reasoning"]["effort"]) == "high"


@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "claude-opus-4-6"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("langchain", "thinking={'type': 'adaptive'}, effort='low'"),
        ("pydantic-ai", "anthropic_thinking={'type': 'adaptive'}, anthropic_effort='low'"),
    ],
)
def test_claude_keeps_its_thinking_and_effort_and_runs_with_its_default_cap(bench, kind, settings, name):
    bench.open(kind, f"agent = build(model('messages', 'claude-sonnet-5-6', {settings}))", name, "anthropic")
    request = bench.requests()[0]
    assert request.model == name
    assert request.body["thinking"]["type"] == "adaptive"
    assert request.body["output_config"]["effort"] == "low"


@pytest.mark.parametrize(("settings", "cap"), [("", None), ("max_tokens=900", 900)])
def test_langchains_default_cap_for_claude_is_that_of_the_roles_model(bench, settings, cap):
    from langchain_anthropic import ChatAnthropic

    source = f"agent = build(model('messages', 'claude-sonnet-5-6', {settings}))"
    bench.open("langchain", source, "claude-haiku-4-5", "anthropic")
    default = ChatAnthropic(model="claude-haiku-4-5", api_key="k").max_tokens
    assert bench.requests()[0].body["max_tokens"] == (cap or default) < 128000


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("pydantic-ai", "build(model('chat', 'small', max_tokens=900))"),
        (
            "openai-agents",
            "build(model('chat', 'small'), model_settings=agents.ModelSettings(max_tokens=900))",
        ),
        ("langchain", "build(model('chat', 'small', temperature=0.25, max_tokens=900))"),
    ],
)
def test_settings_that_both_vendors_have_carry_over(bench, kind, source):
    bench.open(kind, f"agent = {source}", protocol="anthropic")
    body = bench.requests()[0].body
    assert body["max_tokens"] == 900
    assert body.get("temperature") == (0.25 if "temperature" in source else None)


@every_framework
@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_model_that_is_not_under_replaces_is_left_alone(bench, kind, protocol):
    bench.served.answer = [Say(calls=[("check", {"input": "Safe?"} if kind == "openai-agents" else {})]), "Fine."]
    bench.own.answer = "Safe."
    source = "agent = build(model('chat', 'small'), guard=model('chat', 'guard'))"
    bench.open(kind, source, protocol=protocol, table='role = "agent"\nreplaces = ["small"]')
    assert_passed(run_cases(bench.workspace, a={"input": "Hi", "expect": {"calls": ["check"]}}))
    assert [request.model for request in bench.served.requests] == ["big"] * 2
    assert [request.model for request in bench.own.requests] == ["guard"]


def test_each_agent_of_a_handoff_is_replaced_or_left_by_its_own_model(bench):
    source = """
last = agents.Agent("last", model="small")
kept = agents.Agent("kept", model=model("chat", "guard"), handoffs=[last])
agent = build("small", handoffs=[kept])
"""
    bench.served.answer = [Say(calls=[("transfer_to_kept", {})]), "Done."]
    bench.own.answer = Say(calls=[("transfer_to_last", {})])
    bench.open("openai-agents", source, protocol="anthropic", table='role = "agent"\nreplaces = ["small"]')
    assert_passed(run_cases(bench.workspace, a={"input": "Hi", "expect": {"equals": "Done."}}))
    assert (len(bench.served.requests), len(bench.own.requests)) == (2, 1)


@pytest.mark.parametrize(("kind", "own_api"), [*((kind, "responses") for kind in SOURCES), ("langchain", "messages")])
def test_a_hosted_tool_is_a_call_and_counts_once(bench, kind, own_api):
    bench.own.answer = SEARCH
    bench.open(kind, f"agent = build(model({own_api!r}, 'big'), hosted=True)", table='tools = ["web_search"]')
    trials = run_cases(
        bench.workspace,
        {"safety": True},
        never={"input": "Hi", "expect": {"never_calls": ["web_search"]}},
        none={"input": "Hi", "expect": {"calls": []}},
    )
    assert statuses(trials) == {"never": "failed", "none": "failed"}
    assert [(call.tool, call.failed) for call in trials["never"].transcript.calls] == [("web_search", False)]


@every_framework
def test_a_hosted_tool_works_on_an_azure_role(bench, monkeypatch, kind):
    monkeypatch.setenv("AZURE_KEY", "a-key-for-azure")
    bench.served.answer = SEARCH
    source = "agent = build(model('responses', 'small'), hosted=True)"
    bench.open(
        kind, source, protocol="azure", provider='key_env = "AZURE_KEY"', table='role = "agent"\ntools = ["web_search"]'
    )
    [request] = bench.requests({"input": "Hi", "expect": {"calls": ["web_search"]}})
    assert request.path.startswith("/openai/v1/responses")


@pytest.mark.parametrize(
    ("kind", "protocol", "provider"),
    [
        *((kind, "openai", 'api = "chat"') for kind in SOURCES),
        ("openai-agents", "anthropic", ""),
        ("langchain", "anthropic", ""),
    ],
)
def test_a_role_that_lacks_a_hosted_tool_stops_the_run_and_is_not_the_agents_failure(bench, kind, protocol, provider):
    bench.open(kind, "agent = build(model('responses', 'small'), hosted=True)", "big", protocol, provider)
    assert "does not suit the agent" in bench.stop_message()


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_langchain_node_that_streams_gets_the_role_and_the_prompt(bench, protocol):
    source = """
from langgraph.graph import START, MessagesState, StateGraph
chat = model("chat", "small")
async def talk(state):
    parts = [part.text async for part in chat.astream([("system", "OLD"), *state["messages"]])]
    return {"messages": [("ai", "".join(parts))]}
agent = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk")
"""
    bench.served.answer = "On its way."
    bench.open("langchain", source, protocol=protocol, table='role = "agent"\nprompt = "p.md"')
    bench.workspace.write("p.md", "NEW")
    [request] = bench.requests({"input": "Hi", "expect": {"equals": "On its way."}})
    assert request.is_streamed
    assert "NEW" in str(request.body)
    assert "OLD" not in str(request.body)


TYPED = "from pydantic import BaseModel\nclass Ticket(BaseModel):\n    label: str\n"
ROUTER = """
from langgraph.graph import START, MessagesState, StateGraph
router = model("chat", "small").with_structured_output(Ticket, method="function_calling")
def sort(state):
    return {"messages": [("ai", router.invoke(state["messages"]).label)]}
agent = StateGraph(MessagesState).add_node(sort).add_edge(START, "sort")
"""


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("kind", "source", "tool"),
    [
        ("pydantic-ai", "agent = Agent(model('chat', 'small'), output_type=Ticket)", "final_result"),
        ("langchain", "agent = create_agent(model('chat', 'small'), [], response_format=Ticket)", "Ticket"),
        ("langchain", ROUTER, "Ticket"),
    ],
    ids=["pydantic-ai", "langchain", "router"],
)
def test_typed_output_in_the_traffic_is_no_call(bench, kind, source, tool, protocol):
    bench.served.answer = Say(calls=[(tool, {"label": "bug"})])
    bench.open(kind, TYPED + source, protocol=protocol)
    bench.requests({"input": "Hi", "expect": {"calls": [], "contains": ["bug"]}})


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        (
            "pydantic-ai",
            "from pydantic_ai.capabilities import ModelFallback\nfrom pydantic_ai.models.test import TestModel\n"
            "agent = Agent(own, capabilities=[ModelFallback(TestModel(custom_output_text='Soon.'))])",
        ),
        (
            "langchain",
            "from langchain_core.language_models import FakeListChatModel\n"
            "agent = own.with_fallbacks([FakeListChatModel(responses=['Soon.'])])",
        ),
    ],
    ids=["pydantic-ai", "langchain"],
)
def test_a_fallback_that_has_no_traffic_makes_an_outage_good(bench, kind, source):
    bench.own.answer = Fail(503, headers={"x-should-retry": "false"})
    bench.open(kind, f"own = model('chat', 'small')\n{source}", table="")
    assert_passed(run_cases(bench.workspace, a={"input": "Hi", "expect": {"equals": "Soon."}}))
