"""What the search finds in source, and what it passes over."""

import textwrap

import pytest

from proctor import api
from proctor.project.first_suite import asked_tools
from tests.discovery.apps import FUNCTION, SHOP

SDK = "from agents import Agent, Runner, function_tool\n@function_tool\ndef find_order(order_id: int): ...\n"


def found(workspace, files):
    for name, content in files.items():
        workspace.write(name, content)
    return api.find_agents(workspace.root)


def places(workspace, files):
    return [agent.place for agent in found(workspace, files)]


def tools(workspace, source):
    [agent] = found(workspace, {"bot.py": SDK + source})
    return [tool.name for tool in agent.tools], agent.has_unread_tools


def test_nothing_is_run(workspace):
    source = f"open({str(workspace.root / 'ran')!r}, 'w')\n{SDK}bot = Agent('bot')"
    assert places(workspace, {"bot.py": source}) == ["bot.py:bot"]
    assert not (workspace.root / "ran").exists()


@pytest.mark.parametrize(
    "file", ["tests/bot.py", "test_bot.py", ".hidden/bot.py", "node_modules/bot.py", "env/bot.py", "other/bot.py"]
)
def test_tests_installed_code_and_other_projects_are_passed_over(workspace, file):
    marks = {"env/pyvenv.cfg": "", "other/proctor.toml": ""}
    assert places(workspace, marks | {file: SDK + "bot = Agent('bot')"}) == []


def test_what_git_ignores_is_passed_over(workspace):
    workspace.write(".gitignore", "scratch")
    workspace.commit()
    assert places(workspace, {"scratch/bot.py": SDK + "bot = Agent('bot')"}) == []


def test_examples_count_only_where_there_is_nothing_else(workspace):
    assert places(workspace, {"examples/bot.py": SDK + "bot = Agent('bot')"}) == ["examples/bot.py:bot"]
    assert places(workspace, {"app.py": SDK + "bot = Agent('bot')"}) == ["app.py:bot"]


def test_a_class_of_the_apps_own_called_agent_is_no_frameworks(workspace):
    files = {"agents/__init__.py": "class Agent: ...", "game.py": "from agents import Agent\nplayer = Agent()"}
    assert places(workspace, files) == []


def test_sending_a_text_message_is_no_model_call(workspace):
    source = "import openai\ndef notify(text):\n return twilio.messages.create(body=text, to='+1')"
    assert places(workspace, {"sms.py": source}) == []


def test_a_model_call_in_a_web_handler_is_found_and_explained(workspace):
    source = "import openai\n@app.post('/chat')\ndef chat(body):\n return openai.responses.create(model='m')"
    [service] = found(workspace, {"server.py": source})
    assert "`url`" in service.obstacle


def test_a_builder_that_needs_arguments_is_taken_where_there_is_nothing_else(workspace):
    [agent] = found(workspace, {"bot.py": SDK + "def build(database): return Agent('b', tools=[find_order])"})
    assert 'build(database=Missing("database"' in agent.glue


def test_agents_that_are_picked_by_their_place_get_names_of_their_own(workspace):
    ring = SDK + "billing = Agent('b')\nfront = Agent('f', handoffs=[billing])"
    found(workspace, {"one.py": ring, "two.py": ring})
    project = api.new_project(workspace.root, ["one.py:billing", "two.py:billing"])
    assert [agent.name for agent in project.agents] == ["billing", "billing-2"]


def test_a_graph_that_the_app_serves_is_its_agent(workspace):
    source = (
        "from langgraph.graph import StateGraph\none = StateGraph(dict).compile()\ntwo = StateGraph(dict).compile()"
    )
    assert places(workspace, {"flow.py": source, "langgraph.json": {"graphs": {"a": "./flow.py:two"}}}) == [
        "flow.py:two"
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("tools = []\ntools.append(find_order)\nbot = Agent('b', tools=[*tools])", (["find_order"], False)),
        ("tools = []\nif FLAG:\n tools.append(find_order)\nbot = Agent('b', tools=tools)", ([], True)),
        ("bot = Agent('b', tools=[find_order], mcp_servers=[server])", (["find_order"], True)),
        ("find_order.name = 'look'\nbot = Agent('b', tools=[find_order])", (["look"], False)),
        ("def make(tools): return Agent('b', tools=tools)\nbot = make([find_order])", (["find_order"], False)),
        (
            "sub = Agent('s', tools=[find_order])\nbot = Agent('b', tools=[sub.as_tool('ask', 'Ask.')])",
            (["ask"], False),
        ),
    ],
)
def test_only_tools_that_are_sure_to_be_there_are_named(workspace, source, expected):
    assert tools(workspace, source) == expected


@pytest.mark.parametrize("name", ["delete_order", "find_and_delete", "check_in", "launch", "run_search"])
def test_a_tool_with_no_stub_is_asked_for_only_if_it_plainly_reads(workspace, name):
    [agent] = found(workspace, {"loop.py": FUNCTION.replace('"name": "find_order"', f'"name": "{name}"')})
    assert [tool.name for tool in agent.tools] == [name, "issue_refund"]
    assert asked_tools(agent) == []


@pytest.mark.parametrize(
    "content",
    [
        b"from agents import Agent\ndef broken(:",
        b"from agents import Agent\n\0",
        b"from agents import Agent\nx = " + b"1 + " * 5000 + b"1",
        b"from agents import Agent\nx = f" + b".a()" * 400,
        b"from agents import Agent\nfrom odd import a, b\na = b\nb = a\ndef f(text): return f(text)\nc = f(c)",
        b"from agents import Agent\nclass A(A): ...\nA().x",
    ],
    ids=["syntax", "nul", "long sum", "long chain", "cycles", "its own base"],
)
def test_odd_code_beside_an_agent_does_not_hide_it(workspace, content):
    (workspace.root / "odd.py").write_bytes(content)
    assert places(workspace, {"shop.py": SHOP, "loop.py": FUNCTION}) == ["loop.py:answer"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n# café\n{text}".encode("latin-1"),
    ],
    ids=["windows", "latin-1"],
)
def test_a_file_is_read_as_python_would_read_it(workspace, saved):
    (workspace.root / "bot.py").write_bytes(saved(textwrap.dedent(SDK) + "bot = Agent('b', tools=[find_order])"))
    assert [tool.name for agent in found(workspace, {}) for tool in agent.tools] == ["find_order"]
