"""Stored answers do in place of a key, and a placeholder never leaves the machine."""

import json
import sys

import pytest

from tests.fake_provider import FakeProvider

KEY = "sk-the-real-key-1234567890"
SDK = """
from openai import OpenAI
client = OpenAI()

def answer(text):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": text}]
    return client.chat.completions.create(model="small", messages=messages).choices[0].message.content
"""
BY_HAND = """
import json, os, sys, urllib.request
KEY = os.environ.get("OPENAI_API_KEY") or sys.exit("Set OPENAI_API_KEY.")

def send(path, body=None):
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, body and json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))

def answer(text):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": text}]
    return send("/chat/completions", {"model": "small", "messages": messages})["choices"][0]["message"]["content"]
"""
ON_A_ROLE = """
async def answer(text, context):
    return (await context.model().chat(text, system="Be kind.")).text
"""
ENTRY = '[agents.bot]\nentry = "bot:answer"\n'
PROGRAM = f"[agents.bot]\ncommand = {json.dumps([sys.executable, 'bot.py', '{{input}}'])}\n"
JSON_LINES = f"[agents.bot]\ncommand = {json.dumps([sys.executable, 'bot.py'])}\ntools = []\n"
AGENTS = {
    "role": (ON_A_ROLE, ENTRY + '[roles]\nagent = "openai:small"\n'),
    "sdk": (SDK, ENTRY),
    "by-hand": (BY_HAND, ENTRY),
    "program": (BY_HAND + "print(answer(sys.argv[1]))\n", PROGRAM),
    "json-lines": (BY_HAND + 'print(json.dumps({"text": answer(json.loads(input())["input"])}))\n', JSON_LINES),
}

pytestmark = [pytest.mark.workers, pytest.mark.slow]


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider("Hello") as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())
        yield fake
        assert "placeholder" not in str([request.headers for request in fake.requests])


def lay_out(workspace, source, config):
    workspace.write("bot.py", source)
    workspace.write("proctor.toml", config)
    workspace.write(".gitignore", ".env\n__pycache__\n")
    workspace.write("evals/s.yaml", [{"id": "a", "input": "Hi", "expect": {"contains": ["Hello"]}}])


@pytest.fixture
def recorded(workspace, fake, monkeypatch):
    """Record an agent on main with a key, and go on in a branch with the empty one that a fork gets."""

    def record(source, config, *arguments, variable="OPENAI_API_KEY"):
        lay_out(workspace, source, config)
        workspace.commit()
        monkeypatch.setenv(variable, KEY)
        assert workspace.proctor("run", "--runs", 2, *(arguments or ["--record"])).code == 0
        workspace.commit()
        workspace.git("switch", "--create", "change")
        workspace.write("bot.py", "# A refactor\n" + source)
        monkeypatch.setenv(variable, "")
        fake.requests.clear()
        return workspace

    return record


@pytest.mark.parametrize("agent", AGENTS)
def test_a_change_needs_a_key_only_for_a_request_that_differs(recorded, fake, agent):
    project = recorded(*AGENTS[agent])
    assert project.reported("gate").json["verdict"] == "pass"
    project.replace("bot.py", "Be kind.", "Be brief.")
    touched = project.proctor("gate")
    assert (touched.code, fake.requests) == (3, [])
    assert "Set the environment variable OPENAI_API_KEY" in touched.text


@pytest.mark.parametrize("agent", ["by-hand", "program"])
def test_recordings_replay_with_no_key_and_hold_only_its_name(recorded, agent):
    project = recorded(*AGENTS[agent], "--recordings", "record")
    assert project.proctor("run", "--runs", 2, "--recordings", "replay").code == 0
    assert json.loads(project.read("evals/_recordings/_keys.json")) == {"bot": ["OPENAI_API_KEY"]}


def test_a_key_under_any_name_is_known_by_its_value(recorded):
    project = recorded(BY_HAND.replace("OPENAI_API_KEY", "GATEWAY_TOKEN"), ENTRY, variable="GATEWAY_TOKEN")
    assert project.proctor("gate").code == 0


@pytest.mark.parametrize("agent", ["by-hand", "program"])
def test_a_placeholder_is_refused_in_a_request_that_is_not_for_a_model(recorded, fake, agent):
    project = recorded(*AGENTS[agent])
    project.replace("bot.py", "def answer(text):", "def answer(text):\n    send('/models')")
    assert (project.proctor("gate").code, fake.requests) == (3, [])


def test_a_placeholder_does_not_hide_a_key_in_a_dotenv_file(recorded, fake, monkeypatch):
    loads = "import os\nif os.path.exists('.env'):\n    os.environ.setdefault(*open('.env').read().split('='))\n"
    project = recorded(loads + BY_HAND, ENTRY)
    monkeypatch.delenv("OPENAI_API_KEY")
    project.write(".env", f"OPENAI_API_KEY={KEY}")
    project.replace("bot.py", "Be kind.", "Be brief.")
    assert project.proctor("gate").code == 0
    assert {request.headers["authorization"] for request in fake.requests} == {f"Bearer {KEY}"}


def test_an_agent_picks_the_provider_that_it_would_without_placeholders(recorded, fake, monkeypatch):
    picks = BY_HAND.replace('sys.exit("Set OPENAI_API_KEY.")', 'os.environ["GEMINI_API_KEY"]')
    project = recorded("import os\nassert 'ANTHROPIC_API_KEY' not in os.environ\n" + picks, ENTRY)
    assert project.proctor("gate").code == 0
    monkeypatch.setenv("GEMINI_API_KEY", "the-developers-own")
    project.replace("bot.py", "Be kind.", "Be brief.")
    assert project.proctor("gate").code == 0
    assert {request.headers["authorization"] for request in fake.requests} == {"Bearer the-developers-own"}


@pytest.mark.parametrize("agent", ["program", "json-lines"])
def test_a_program_on_a_role_needs_no_key_of_its_own(workspace, fake, agent):
    source, config = AGENTS[agent]
    with FakeProvider("Hello") as other:
        lay_out(workspace, source, f'{config}role = "agent"\n[roles]\nagent = "local:other"\n{other.toml()}')
        assert workspace.reported("run").statuses == {"a": "passed"}
    assert (len(other.requests), fake.requests) == (2, [])
    assert "placeholder" not in str([request.headers for request in other.requests])
