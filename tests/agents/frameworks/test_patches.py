"""What Proctor wraps in a framework, when, and on which versions."""

import pytest

from proctor.agents.frameworks import patches
from tests.agents.shops import EMAIL, FRAMEWORKS, assert_passed, open_shop, outbox, run_cases, script
from tests.fake_provider import FakeProvider, Say

every_framework = pytest.mark.parametrize("kind", FRAMEWORKS)
VERSIONS = {"pydantic-ai": patches.PYDANTIC_AI, "openai-agents": patches.OPENAI_AGENTS, "langchain": patches.LANGCHAIN}
SENDS = {"input": script([EMAIL], "Done."), "expect": {"calls": ["send_email"]}}

SPY = """
import inspect, sys

def wrapped() -> str:
    "The functions of the frameworks that have code of Proctor's in their place."
    modules = [each for name, each in sys.modules.items() if name.startswith(("pydantic_ai", "agents", "lang"))]
    owners = modules + [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    functions = [value for owner in owners for value in vars(owner).values() if inspect.isfunction(value)]
    ours = [each for each in functions if each.__code__.co_filename.endswith("user_code/hooks.py")]
    return " ".join(sorted({each.__qualname__ for each in ours}))
"""
WITH_SPY = {
    "pydantic-ai": "agent = Agent(model, tools=[wrapped])",
    "openai-agents": "agent = Agent('a', model=model, tools=[function_tool(wrapped)])",
    "langchain": "agent = create_agent(model, [wrapped])",
}


@pytest.fixture
def installed(monkeypatch):
    """Pretend that one framework is of another version."""

    def pretend(kind, version):
        real = patches._numbers
        monkeypatch.setattr(
            patches, "_numbers", lambda name: version if name == VERSIONS[kind].distribution else real(name)
        )

    return pretend


@pytest.mark.workers
@pytest.mark.parametrize(("kind", "names"), [("pydantic-ai", "Agent.iter"), ("openai-agents", ""), ("langchain", "")])
def test_a_plain_run_wraps_nothing_private(workspace, kind, names):
    open_shop(workspace, kind, source=SPY + WITH_SPY[kind])
    trial = run_cases(workspace, a={"input": script([["wrapped", {}]], "Done."), "expect": {"equals": "Done."}})["a"]
    assert trial.transcript.calls[0].result == names


@every_framework
def test_on_a_newer_version_a_plain_run_works_and_a_stub_is_refused(workspace, installed, kind):
    installed(kind, (99, 0))
    open_shop(workspace, kind)
    assert_passed(run_cases(workspace, a=SENDS))
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", **SENDS, "stubs": {"send_email": "ok"}}]})
    result = workspace.proctor("run")
    assert result.code in (2, 3)
    assert f"supports {VERSIONS[kind].distribution}>=" in " ".join(result.text.split())
    assert outbox(workspace) == ["ann"]


@every_framework
def test_an_entry_of_an_older_version_is_refused_by_lint(workspace, installed, kind):
    installed(kind, (0, 1))
    open_shop(workspace, kind)
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", **SENDS}]})
    result = workspace.proctor("lint")
    assert result.code == 2
    assert f"{VERSIONS[kind].distribution} 0.1" in " ".join(result.text.split())


ON_HTTP = {
    "pydantic-ai": """
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
chat = OpenAIChatModel("small", provider=OpenAIProvider(base_url=URL, api_key="k"))
agent = Agent(chat, tools=[shop.send_email])
""",
    "openai-agents": """
import agents, openai
agents.set_tracing_disabled(True)
chat = agents.OpenAIResponsesModel("small", openai.AsyncOpenAI(base_url=URL, api_key="k"))
agent = Agent("a", model=chat, tools=[function_tool(shop.send_email)])
""",
    "langchain": """
from langchain_openai import ChatOpenAI
agent = create_agent(ChatOpenAI(model="small", base_url=URL, api_key="k"), [shop.send_email])
""",
}


@every_framework
def test_a_function_on_an_unknown_version_is_read_from_its_traffic_and_its_functions_are_stubbed(
    workspace, installed, kind
):
    installed(kind, (0, 1))
    with FakeProvider([Say(calls=[EMAIL]), "Done."]) as fake:
        source = f"URL = {fake.base_url()!r}\n{ON_HTTP[kind]}"
        open_shop(workspace, kind, source=source, table='entry = "bot:wrapper"\ntools = "shop:send_email"')
        expect = {"calls": [{"tool": "send_email", "result": "ok"}], "equals": "Done."}
        assert_passed(run_cases(workspace, a={"input": "Hi", "stubs": {"send_email": "ok"}, "expect": expect}))
    assert outbox(workspace) == []
