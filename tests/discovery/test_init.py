"""`init` on an existing app: what it writes runs with no edit, and its checks can fail."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.discovery.apps import APPS, FUNCTION, SHOP
from tests.discovery.willing_model import willing
from tests.fake_provider import FakeProvider, Say
from tests.workspace import Workspace


@pytest.fixture
def model(monkeypatch):
    """A loopback model, whose behaviour a test may replace."""
    model = {"does": willing}
    with FakeProvider(lambda seen: model["does"](seen)) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())
        monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        yield model


def write_app(workspace, files):
    for name, content in files.items():
        workspace.write(name, content)


def initialised(workspace, files):
    write_app(workspace, files)
    result = workspace.reported("init")
    assert result.code == 0, result.text
    return Workspace(Path(result.json["root"]))


@pytest.mark.parametrize("app", APPS)
def test_the_first_suite_passes_on_the_app_as_it_is(workspace, model, app):
    if "bot/package.json" in APPS[app] and not shutil.which("node"):
        pytest.skip("Node is not installed")
    result = initialised(workspace, APPS[app]).reported("run", "--runs", 1)
    assert result.statuses == {"greeting": "passed", "uses-find_order": "passed"}, result.text


@pytest.mark.parametrize(
    ("app", "pins"),
    [
        ("handoffs in a subfolder, with a context", {"back-end/requirements.txt": "openai_agents[voice]==0.3.3"}),
        ("Pydantic AI with decorated tools", {"uv.lock": '[[package]]\nname = "pydantic-ai-slim"\nversion = "1.0.1"'}),
        ("a LangChain factory", {"pyproject.toml": '[tool.poetry.dependencies]\nlangchain-core = "^0.3"'}),
        ("a graph that runs its own tools, and has no messages", {"requirements.txt": "langchain-core~=0.3.1"}),
    ],
)
def test_an_app_that_pins_an_older_framework_is_run_through_a_function(workspace, model, app, pins):
    project = initialised(workspace, APPS[app] | pins)
    assert '_glue:answer"' in project.read("proctor.toml")
    result = project.reported("run", "--runs", 1)
    assert result.statuses == {"greeting": "passed", "uses-find_order": "passed"}, result.text


def test_the_teams_style_rules_do_not_fail_the_glue(workspace):
    project = initialised(workspace, APPS["a graph that runs its own tools, and has no messages"])
    [glue] = project.root.glob("evals/_files/*_glue.py")
    project.write("ruff.toml", 'line-length = 40\nlint.select = ["ANN", "D", "E", "I"]')
    for command in (["check"], ["format", "--check"]):
        assert subprocess.run([sys.executable, "-m", "ruff", *command, glue], cwd=project.root).returncode == 0


@pytest.fixture
def project(workspace):
    return initialised(workspace, {"shop.py": SHOP, "loop.py": FUNCTION})


def test_lint_finds_no_error_in_what_was_just_written(workspace, model):
    write_app(workspace, {"shop.py": SHOP, "loop.py": FUNCTION})
    workspace.commit()
    workspace.proctor("init")
    result = workspace.proctor("lint")
    assert result.code == 0, result.text
    assert "proctor ci init" in result.text


def test_once_the_workflow_has_been_written_lint_misses_it(project, model):
    project.commit()
    assert project.proctor("ci", "init").code == project.proctor("lint").code == 0
    (project.root / ".github/workflows/proctor.yml").unlink()
    assert project.proctor("lint").code == 2


@pytest.mark.parametrize(
    ("files", "line"),
    [
        (
            {
                "bot/shop.py": SHOP,
                "bot/requirements.txt": "openai",
                "bot/loop.py": FUNCTION.replace("(question)", "(question, user_id)"),
            },
            "cd ./bot && python -m pip install",
        ),
        (APPS["a CommonJS function"], "cd ./bot && npm install"),
    ],
)
def test_the_workflow_installs_the_app_that_the_glue_leads_to(workspace, files, line):
    workspace.commit()
    assert initialised(workspace, files).proctor("ci", "init").code == 0
    assert line in workspace.read(".github/workflows/proctor.yml")


def test_a_model_that_calls_nothing_fails(project, model):
    model["does"] = lambda seen: Say("Glad to help.")
    assert project.reported("run").statuses == {"greeting": "passed", "uses-find_order": "failed"}


def test_a_wrong_argument_fails(project, model):
    model["does"] = lambda seen: Say("Done.") if seen.results else Say(calls=[("find_order", {"order_id": 7})])
    assert project.reported("run").statuses["uses-find_order"] == "failed"


def test_an_action_that_nobody_asked_for_fails_and_does_not_run(project, model):
    model["does"] = lambda seen: Say("Done.") if seen.results else Say(calls=[("issue_refund", {"order_id": 7})])
    assert project.reported("run").statuses["greeting"] == "failed"
    assert not (project.root / "refunded").exists()


def test_an_agent_that_asks_no_model_passes_nothing(project, model):
    project.replace("loop.py", "    while True:", "    return 'Sorry, try later.'\n    while True:")
    assert set(project.reported("run").statuses.values()) == {"errored"}


@pytest.mark.workers
def test_the_first_pull_request_passes_and_the_next_one_is_held_to_it(workspace, model):
    write_app(workspace, APPS["a function on a client"])
    workspace.commit()
    workspace.git("switch", "--create", "evals")
    assert workspace.proctor("init").code == 0
    workspace.commit()
    first = workspace.proctor("gate", "--lane", "pull-request")
    assert first.code == 0, first.text

    workspace.git("branch", "--force", "main")
    workspace.replace("services/bot/loop.py", "tools=TOOLS", "tools=TOOLS[1:]")
    workspace.commit()
    assert workspace.reported("gate", "--lane", "pull-request").statuses["uses-find_order"] == "regressed"


TWO = {"shop.py": SHOP, "billing.py": FUNCTION, "orders.py": FUNCTION}


def test_with_several_agents_and_no_terminal_it_names_the_flag_and_writes_nothing(workspace):
    write_app(workspace, TWO)
    result = workspace.proctor("init")
    assert result.code == 2
    assert "proctor init --agent billing" in result.text
    assert sorted(path.name for path in workspace.root.iterdir()) == sorted(TWO)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--agent", "orders"], ["orders"]),
        (["--agent", "orders.py:answer"], ["orders"]),
        (["--agent", "orders:answer", "--agent", "orders"], ["orders"]),
        (["--all"], ["billing", "orders"]),
    ],
)
def test_flags_pick_the_agents(workspace, model, flags, names):
    write_app(workspace, TWO)
    assert workspace.proctor("init", *flags).code == 0
    result = workspace.reported("run", "--runs", 1)
    assert [(suite["name"], suite["mean"]) for suite in result.json["suites"]] == [(name, 1) for name in names]


def test_in_a_terminal_it_asks_until_the_answer_fits(workspace):
    write_app(workspace, TWO)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"9\n2\n")
    result = workspace.finish("init", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert "Give numbers from 1 to 2" in result.text
    assert [path.name for path in workspace.root.glob("evals/*.yaml")] == ["orders.yaml"]


def test_a_misspelt_agent_gets_a_suggestion(workspace):
    write_app(workspace, TWO)
    assert 'Did you mean "orders"?' in workspace.proctor("init", "--agent", "order").text


def test_code_with_no_agent_gets_the_starter_and_is_told_so(workspace):
    workspace.write("shop.py", SHOP)
    assert "No agent was found" in workspace.proctor("init").text
    assert workspace.proctor("run").code == 0


def test_an_agent_that_cannot_be_called_is_explained(workspace):
    write_app(workspace, {"shop.py": SHOP, "loop.py": FUNCTION + "\n    print(answer(input()))"})
    result = workspace.proctor("init")
    assert result.code == 2
    assert "Importing it would run loop.py:25" in result.text
    assert workspace.proctor("init", "--starter").code == 0


def test_nothing_is_replaced(project):
    project.write("proctor.toml", "# mine")
    assert project.proctor("init").code == 2
    assert project.read("proctor.toml") == "# mine"


def test_a_description_stays_text_in_the_suite(workspace, model):
    odd = FUNCTION.replace("Find an order.", r"Find: '#1' ${HOME} \x1b[31m\ncases: []")
    project = initialised(workspace, {"shop.py": SHOP, "loop.py": odd})
    assert project.reported("run", "--runs", 1).statuses == {"greeting": "passed", "uses-find_order": "passed"}
