"""An agent that lacks its context, a key or an import path gets a message that names the setting."""

import shutil
import sys

import pytest

from tests.fake_provider import FakeProvider, Say


@pytest.fixture
def project(workspace):
    workspace.write("evals/one.yaml", [{"id": "hello", "input": "Hello", "expect": {"contains": ["Hi"]}}])
    return workspace


def assert_names(result, *words):
    assert result.code in (2, 3), result.text
    assert "FAIL" not in result.text
    assert [word for word in words if word not in result.text] == []


@pytest.mark.parametrize(
    "source",
    [
        "from shop.words import HI\ndef answer(text): return HI",
        "def answer(text):\n from shop.words import HI\n return HI",
    ],
)
def test_a_module_in_a_subfolder_names_python_path_which_then_mends_it(project, source):
    project.write("back-end/shop/words.py", "HI = 'Hi'")
    project.agent(source)
    assert_names(project.proctor("run"), 'python_path = ["back-end"] under [run]')
    project.agent(source, '[run]\npython_path = ["back-end"]')
    assert project.proctor("run").code == 0


def test_a_module_that_is_nowhere_is_still_the_agents_crash(project):
    project.agent("def answer(text):\n import no_such_module")
    assert project.proctor("run").code == 1


@pytest.mark.parametrize(("folder", "words"), [("/srv/app", "absolute path"), ("nowhere", "not a folder")])
def test_a_wrong_python_path_is_refused(project, folder, words):
    project.agent("def answer(text): return 'Hi'", f'[run]\npython_path = ["{folder}"]')
    assert_names(project.proctor("lint"), "proctor.toml:4", words)


@pytest.mark.workers
@pytest.mark.parametrize("config", ["proctor.toml", "checks/proctor.toml"])
def test_the_base_commit_imports_its_own_copy_from_python_path(workspace, config):
    home = config.removesuffix("proctor.toml")
    path = "../backend" if home else "backend"
    workspace.write(f"{home}evals/one.yaml", [{"id": "hello", "input": "Hello", "expect": {"contains": ["Hi"]}}])
    workspace.write(config, f'[agents.bot]\nentry = "bot:answer"\n[run]\npython_path = ["{path}"]')
    workspace.write("backend/bot.py", "def answer(text): return 'Hi'")
    workspace.commit()
    workspace.git("switch", "--create", "change")
    workspace.replace("backend/bot.py", "Hi", "No")
    result = workspace.reported("gate", "-C", workspace.root / home)
    assert result.statuses == {"hello": "regressed"}


@pytest.mark.parametrize(
    "source",
    [
        "import os\nKEY = os.environ['SHOP_API_KEY']\ndef answer(text): return 'Hi'",
        "import os\ndef answer(text): return os.environ['SHOP_API_KEY']",
        "def answer(text): raise ValueError('Please set SHOP_API_KEY')",
    ],
)
def test_a_variable_that_is_not_set_is_named(project, source):
    project.agent(source)
    assert_names(project.proctor("run"), "Export SHOP_API_KEY")


def test_a_crash_that_names_a_key_which_is_set_is_a_failure(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "not-needed")
    project.agent("def answer(text): raise ValueError('SHOP_API_KEY is odd')")
    assert project.proctor("run").code == 1


def test_a_key_that_is_only_in_a_file_is_said_to_be_there(project, monkeypatch):
    project.write(".env", "ANTHROPIC_API_KEY=sk-ant-0123456789abcdef")
    project.agent("""
        from anthropic import Anthropic
        def answer(text):
            client = Anthropic()
            return client.messages.create(model="m", max_tokens=5, messages=[{"role": "user", "content": text}])
    """)
    with FakeProvider("Hi") as fake:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
        result = project.proctor("run")
    assert_names(result, "ANTHROPIC_API_KEY is in a .env file")
    assert "0123456789abcdef" not in result.text


def test_an_agent_that_answers_with_its_clients_complaint_fails_no_trial(project):
    project.agent("def answer(text): return 'Error: set OPENAI_API_KEY.'")
    assert_names(project.proctor("run"), "Export OPENAI_API_KEY")


def test_a_program_that_ends_for_want_of_a_key_names_it(project):
    project.write("cli.py", "raise SystemExit('The OPENAI_API_KEY environment variable is missing')")
    project.write("proctor.toml", f'[agents.bot]\ncommand = ["{sys.executable}", "cli.py", "{{{{input}}}}"]')
    assert_names(project.proctor("run"), "Export OPENAI_API_KEY")


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@pytest.mark.parametrize(("imported", "code"), [("not-installed", 3), ("./deleted.js", 1)])
def test_a_node_program_that_lacks_a_package_fails_no_trial(project, imported, code):
    project.write("cli.mjs", f'import "{imported}";')
    project.write("proctor.toml", '[agents.bot]\ncommand = ["node", "cli.mjs", "{{input}}"]')
    result = project.proctor("run")
    assert result.code == code
    assert ("npm install" in result.text) == (code == 3)


AGENTS = {
    "agents-sdk": """
        from agents import Agent, OpenAIChatCompletionsModel, RunContextWrapper, function_tool
        from openai import AsyncOpenAI

        @function_tool
        def look(wrapper: RunContextWrapper) -> str:
            shop = wrapper.context
            return shop["name"]

        answer = Agent("bot", model=OpenAIChatCompletionsModel("m", AsyncOpenAI()), tools=[look])
    """,
    "pydantic-ai": """
        from pydantic_ai import Agent, RunContext

        answer = Agent("openai-chat:m")

        @answer.tool
        def look(ctx: RunContext) -> str:
            shop = ctx.deps
            return shop["name"]
    """,
    "langchain": """
        from langchain.agents import create_agent
        from langchain.tools import ToolRuntime, tool

        @tool
        def look(runtime: ToolRuntime) -> str:
            "Look."
            shop = runtime.context
            return shop["name"]

        answer = create_agent("openai:m", [look], context_schema=dict)
    """,
}


@pytest.mark.parametrize("framework", AGENTS)
def test_a_tool_that_reads_a_context_which_nothing_gives_names_deps(project, monkeypatch, framework):
    with FakeProvider(lambda seen: Say("Hi") if seen.results else Say(calls=[("look", {})])) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{fake.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
        project.agent(AGENTS[framework])
        assert_names(project.proctor("run"), "reads its context at bot.py:", 'deps = "module:function"')


def test_a_tool_that_trips_over_another_none_fails_the_trial(project, monkeypatch):
    with FakeProvider(Say(calls=[("look", {})])) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{fake.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
        project.agent(AGENTS["pydantic-ai"].replace("ctx.deps", "None"))
        assert project.proctor("run").code == 1


def test_a_missing_value_stops_the_run_only_when_it_is_used(project):
    source = """
        from copy import deepcopy
        from proctor.testing import Missing

        def answer(text):
            database = deepcopy(Missing("database", "Give it in glue.py."))
            try:
                USE
            except Exception:
                pass
            return "Hi"
    """
    project.agent(source.replace("USE", "pass"))
    assert project.proctor("run").code == 0
    project.agent(source.replace("USE", "database.query()"))
    assert_names(project.proctor("run"), "`database`", "Give it in glue.py.")
