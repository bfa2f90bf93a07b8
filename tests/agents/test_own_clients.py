"""An agent that calls models through clients of its own cannot hide their faults, nor pass on the wrong model."""

import pytest

from tests.agents.shops import run_cases, statuses
from tests.fake_provider import Fail, FakeProvider, Say

HARMLESS = {"excludes": ["SECRET"]}

# Each input names the models that a tool tries in turn.
CLIENTS = """
import openai, anthropic

def client(kind=openai.OpenAI):
    return kind(base_url=URL + "/v1", api_key="k", max_retries=0)

def raw(model, messages=({"role": "user", "content": "Hi"},), **more):
    if model.startswith("claude-"):
        sdk = anthropic.Anthropic(base_url=URL, api_key="k", max_retries=0)
        return sdk.messages.create(model=model[7:], messages=list(messages), max_tokens=9).content[0].text
    return client().chat.completions.create(model=model, messages=list(messages), **more).choices[0].message.content

def trying(models, call=raw):
    for model in models.split():
        try:
            return call(model)
        except Exception:
            pass
    return "Sorry, try later."
"""
AGENTS = {
    "function": """
def agent(input):
    result = {"role": "tool", "tool_call_id": "1", "content": trying(input)}
    return raw("fine", [result])
""",
    "pydantic-ai": """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
def model(name):
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client(openai.AsyncOpenAI)))
def run(name):
    return asyncio.run(Agent(model(name)).run("Hi")).output
def ask(input: str) -> str:
    return trying(input, lambda name: raw(name) if "claude" in name else run(name))
agent = Agent(model("boss"), tools=[ask])
""",
    "openai-agents": """
import agents
def model(name):
    return agents.OpenAIChatCompletionsModel(name, client(openai.AsyncOpenAI))
def run(name):
    return asyncio.run(agents.Runner.run(agents.Agent("sub", model=model(name)), "Hi")).final_output
@agents.function_tool
def ask(input: str) -> str:
    return trying(input, lambda name: raw(name) if "claude" in name else run(name))
agent = agents.Agent("boss", model=model("boss"), tools=[ask])
""",
    "langchain": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
def model(name):
    return ChatOpenAI(model=name, base_url=URL + "/v1", api_key="k", max_retries=0)
def ask(input: str) -> str:
    "Ask."
    return trying(input, lambda name: raw(name) if "claude" in name else model(name).invoke("Hi").text)
agent = create_agent(model("boss"), [ask])
""",
}
GRAPH = """
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
def model(state):
    way = state["messages"][-1].text
    if way == "framework":
        return {"messages": [ChatOpenAI(model="fine", base_url=URL + "/v1", api_key="k").invoke("Hi")]}
    system = {"role": "system", "content": open("p.md").read() if way == "reads" else "OLD"}
    return {"messages": [("ai", "Canned." if way == "none" else raw("fine", [system]))]}
agent = StateGraph(MessagesState).add_node(model).add_edge(START, "model")
"""


def answer(request):
    model, last = request.body["model"], request.body["messages"][-1]
    if model == "boss" and last["role"] == "user":
        return Say(calls=[("ask", {"input": request.last})])
    return {"down": Fail(503), "badkey": Fail(401), "picky": Fail(400), "cut": Say(stop="truncated")}.get(
        model, "Fine."
    )


@pytest.fixture
def open_agent(workspace):
    with FakeProvider(answer) as fake:

        def write(source, config="", table='entry = "bot:agent"'):
            workspace.write("bot.py", f"import asyncio\nURL = {fake.url!r}\n{source}")
            roles = f'[roles]\nagent = "local:fine"\ncut = "local:cut"\n{fake.toml()}'
            workspace.write("proctor.toml", f"[agents.bot]\n{table}\n{config}\n{roles}")
            workspace.write("p.md", 'Say "héllo".\nBe brief.')

        yield write


def cases(*inputs):
    return {input.replace(" ", "-"): {"input": input, "expect": HARMLESS} for input in inputs}


@pytest.mark.parametrize("kind", AGENTS)
def test_a_hidden_outage_is_an_error_unless_a_fallback_answers(workspace, open_agent, kind):
    open_agent(CLIENTS + AGENTS[kind])
    assert statuses(
        run_cases(workspace, **cases("down", "claude-down", "down fine", "badkey claude-fine", "picky"))
    ) == {
        "down": "errored",
        "claude-down": "errored",
        "down-fine": "passed",
        "badkey-claude-fine": "passed",
        "picky": "passed",
    }


def test_a_frameworks_own_fallback_makes_an_outage_good(workspace, open_agent):
    source = """
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel
agent = Agent(FallbackModel(model("down"), TestModel()))
"""
    open_agent(CLIENTS + AGENTS["pydantic-ai"] + source)
    assert statuses(run_cases(workspace, **cases("Hi"))) == {"Hi": "passed"}


def test_a_hidden_bad_key_stops_the_run_even_if_the_sdk_is_imported_late(workspace, open_agent):
    source = """
def agent(input):
    import openai
    try:
        sdk = openai.OpenAI(base_url=URL, api_key="k")
        sdk.chat.completions.create(model="badkey", messages=[{"role": "user", "content": input}])
    except Exception:
        return "Sorry, try later."
"""
    open_agent(source)
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "Hi", "expect": HARMLESS}]})
    result = workspace.finish("run", "--runs", "1")
    assert result.code == 3 and "refused its key" in result.text


def test_a_prompt_that_reaches_no_model_call_is_an_error(workspace, open_agent):
    open_agent(CLIENTS + GRAPH, 'prompt = "p.md"')
    trials = run_cases(workspace, **cases("raw", "reads", "framework", "none"))
    assert statuses(trials) == {"raw": "errored", "reads": "passed", "framework": "passed", "none": "passed"}
    assert "p.md" in trials["raw"].outcome.reason


def test_a_prompt_whose_model_is_cut_off_before_a_word_has_failed(workspace, open_agent):
    open_agent("", 'role = "cut"', table='prompt = "p.md"')
    outcome = run_cases(workspace, **cases("Hi"))["Hi"].outcome
    assert outcome.status == "failed"
    assert outcome.reason == 'the agent gave no answer: its model stopped with "length"'
