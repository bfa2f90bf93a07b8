"""The model layer as users meet it, through the command line, and the examples of its docs."""

import re
from pathlib import Path

import pytest

from tests.fake_provider import HANG, Fail, FakeProvider, Raw, Say, verdicts

CHAT = "async def answer(input, context): return (await context.model().chat(input)).text"
KEY = "sk-test-4f9a8b7c6d5e4f3a2b1c"


def examples(page, language):
    text = (Path(__file__).parents[2] / "docs/reference" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def fake():
    def answer(request):
        if request.body["model"] == "j":
            return verdicts(*[True] * len(request.criteria))
        if "tools" in request.body and request.body["messages"][-1]["role"] == "user":
            return Say(calls=[("find_order", {"order_id": 7})])
        return "Tuesday."

    with FakeProvider(answer) as fake:
        yield fake


@pytest.fixture
def project(workspace, fake):
    def project(source=CHAT, config="", provider=""):
        roles = '[roles]\nagent = "local:m"\njudge = "local:j"\n'
        workspace.agent(source, f"{fake.toml()}{provider}\n{roles}{config}\n")
        cases = [{"id": f"c{n}", "input": f"Tuesday, or day {n}?", "expect": {"contains": ["Tuesday"]}} for n in (1, 2)]
        workspace.write("evals/s.yaml", {"cases": cases})
        return workspace

    return project


@pytest.mark.parametrize("source", [code for code in examples("models.md", "python") if "def answer" in code])
def test_the_agents_in_the_docs_run_and_are_metered(project, fake, source):
    result = project(source).reported("run")
    assert result.code == 0, result.text
    assert [(use["route"], use["calls"]) for use in result.json["uses"]] == [("local:m", len(fake.requests))]


def test_the_provider_function_in_the_docs_serves_a_role(project):
    workspace = project(config='[providers.mine]\nfunction = "mine:echo"')
    workspace.write("mine.py", examples("models.md", "python")[0])
    workspace.replace("proctor.toml", "local:m", "mine:m")
    result = workspace.reported("run")
    assert result.code == 0
    assert result.json["uses"][0]["usage"]["input_tokens"] == 12


@pytest.mark.parametrize("suite", examples("judge.md", "yaml"))
def test_the_cases_in_the_docs_are_judged_once_for_each_trial_and_then_from_the_cache(project, suite):
    workspace = project(examples("models.md", "python")[1])
    workspace.write("evals/s.yaml", suite)
    result = workspace.reported("run")
    assert result.code == 0
    assert result.json["agent_calls"] == 2
    assert result.json["judge_calls"] == 2
    assert workspace.reported("run").json["judge_calls"] == 0


def test_an_outage_that_the_agent_swallows_is_still_an_error(project, fake):
    source = """
        async def answer(input, context):
            try:
                await context.model().chat(input)
            except Exception:
                return "Tuesday."
        """
    fake.answer = Fail(500)
    result = project(source, "[models]\nbackoff = 0").reported("run")
    assert result.code == 3
    assert result.json["suites"][0]["trials"]["errored"] == 8


def test_a_provider_that_hangs_past_the_trials_deadline_is_an_error_and_not_a_failure(project, fake):
    fake.answer = HANG
    result = project(config="[run]\ntimeout = 0.2\n[models]\ntimeout = 0.4\nretries = 0").reported("run")
    assert result.code == 3
    assert result.json["suites"][0]["trials"]["errored"] == 8


def test_a_run_that_spent_its_budget_resumes_once_that_is_raised(project, fake):
    workspace = project(config="[budget]\ncalls = 3")
    assert workspace.proctor("run").code == 3
    assert len(fake.requests) == 3
    workspace.replace("proctor.toml", "calls = 3", "calls = 4")
    assert workspace.proctor("run", "--resume").code == 0
    assert len(fake.requests) == 4


def test_no_key_reaches_a_file_or_the_terminal(project, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    source = "import os\ndef answer(input): return 'x' * 90 + os.environ['MINE'] * 9"
    workspace = project(source, provider='key_env = "MINE"')
    result = workspace.proctor("run", "--record", "--report", workspace.root / "report.md")
    assert result.code == 1
    assert "[redacted MINE]" in result.text
    assert KEY[:16] not in result.text
    assert [
        path for path in workspace.root.rglob("*") if path.is_file() and KEY[:16].encode() in path.read_bytes()
    ] == []


def test_no_key_is_kept_in_the_reason_for_a_stop(project, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    source = "import os, proctor\ndef answer(input): raise proctor.RunStopped('refused ' + os.environ['MINE'])"
    workspace = project(source, provider='key_env = "MINE"')
    result = workspace.proctor("run", "--record")
    assert result.code == 3
    assert "refused [redacted MINE]" in result.text
    assert not any(KEY.encode() in path.read_bytes() for path in workspace.root.rglob("*.json"))


@pytest.mark.parametrize("fault", [Fail(500), Fail(429), Raw("<html>Bad gateway</html>", 502, "text/html")])
def test_a_provider_that_fails_one_call_in_three_changes_no_verdict(project, fake, fault):
    workspace = project(config="[models]\nbackoff = 0\n[run]\nconcurrency = 1")
    workspace.proctor("run", "--record")
    workspace.commit()
    fake.answer = lambda _: fault if len(fake.requests) % 3 == 0 else "Tuesday."
    clean = workspace.reported("gate", "--fresh", "--runs", 6)
    assert clean.code == 0
    assert clean.json["suites"][0]["trials"] == {"passed": 12, "failed": 0, "errored": 0}

    fake.answer = lambda seen: fault if len(fake.requests) % 3 == 0 else "Never." if "2" in seen.last else "Tuesday."
    broken = workspace.reported("gate", "--fresh")
    assert broken.code == 1
    assert broken.statuses == {"c1": "passed", "c2": "regressed"}


def test_with_no_retries_one_call_in_three_is_an_error_and_no_lower_score(project, fake):
    fake.answer = lambda _: Fail(500) if len(fake.requests) % 3 == 0 else "Tuesday."
    result = project(config="[models]\nretries = 0").reported("run", "--runs", 6, "--concurrency", 1)
    [suite] = result.json["suites"]
    assert result.code == 3
    assert suite["mean"] == 1
    assert suite["trials"] == {"passed": 12, "failed": 0, "errored": 5}
