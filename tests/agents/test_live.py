"""Each framework's agent on a real model server, which PROCTOR_LIVE_URL names."""

import os

import pytest

from tests.agents.shops import FRAMEWORKS, assert_passed, open_shop, run_cases

URL = os.environ.get("PROCTOR_LIVE_URL", "").rstrip("/")

BARE = {
    "pydantic-ai": "agent = Agent(model, model_settings={'temperature': 0, 'max_tokens': 40})",
    "openai-agents": "import agents\nagent = Agent('a', model_settings=agents.ModelSettings(0, max_tokens=40))",
    "langchain": "from langchain_openai import ChatOpenAI\n"
    "agent = create_agent(ChatOpenAI(model='x', api_key='x', temperature=0, max_tokens=40))",
}


@pytest.mark.skipif(not URL, reason="set PROCTOR_LIVE_URL to a server that speaks OpenAI's protocol")
@pytest.mark.parametrize("kind", FRAMEWORKS)
def test_a_live_route_and_a_prompt_go_into_the_agent(workspace, kind):
    provider = f'[providers.live]\nprotocol = "openai"\nbase_url = "{URL}/v1"'
    open_shop(workspace, kind, f'role = "agent"\nprompt = "p.md"\n[roles]\nagent = "live:any"\n{provider}', BARE[kind])
    workspace.write("p.md", "Answer in one short sentence.")
    trials = run_cases(workspace, a={"input": "What is the capital of France?", "expect": {"contains": ["Paris"]}})
    assert_passed(trials)
    assert [(use.route, use.usage.total > 20) for use in trials["a"].outcome.uses] == [("live:any", True)]
