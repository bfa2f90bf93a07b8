import pytest

from proctor.store.runs import RunStore
from proctor.transcripts.transcript import ModelUse
from tests.gate.team import cases, start

AGENT = """
def answer(text, context):
    return "no" if text == "0" or (text == "1" and context.trial % 2) else "yes"
"""


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT)
    cases = [{"id": f"c{n}", "input": str(n), "expect": {"contains": ["yes"]}} for n in range(30)]
    workspace.write("evals/orders.yaml", {"cases": cases})
    return workspace


def test_the_common_rule_is_shown_for_a_suite_not_yet_written(workspace):
    result = workspace.reported("plan", "--sd", 0.24, "--cases", 70)
    (suite,) = result.json["suites"]
    assert round(suite["common_rule"], 2) == 0.08
    assert suite["common_rule_cases"] == 492
    assert "0.08" in result.text


def test_the_cases_said_to_be_needed_are_enough(workspace):
    needed = workspace.reported("plan", "--cases", 70, "--change", 0.05).json["suites"][0]["cases_needed"]
    drops = [workspace.reported("plan", "--cases", n).json["suites"][0]["smallest_drop"] for n in (needed - 1, needed)]
    assert drops[0] > 0.05 >= drops[1]


def test_without_a_run_it_says_that_it_assumes(project):
    result = project.reported("plan")
    assert result.json["suites"][0]["assumed"] is True
    assert result.json["cost_a_month"] is None
    assert "assumed" in result.text


@pytest.mark.parametrize("how", [("--record",), ("--runs", 5)])
def test_it_names_flaky_cases_and_those_that_tell_nothing(project, how):
    project.proctor("run", *how)
    plan = project.reported("plan").json
    assert list(plan["flaky"]) == ["orders/c1"]
    assert plan["always_fail"] == ["orders/c0"]
    assert len(plan["always_pass"]) == 28
    assert not plan["suites"][0]["assumed"]
    assert 30 < plan["calls_a_pull_request"] < 70


def test_costs_follow_from_the_last_runs_price(project):
    project.proctor("run", "--runs", 2)
    store = RunStore(project.root)
    run = store.find("last")
    run.uses = [ModelUse("agent", "local:small", calls=300, cost=0.6)]
    store.save(run)
    plan = project.reported("plan", "--pull-requests", 200).json
    assert plan["requests_a_pull_request"] == pytest.approx(5 * plan["calls_a_pull_request"])
    assert plan["cost_a_request"] == pytest.approx(0.002)
    assert plan["cost_a_month"] == pytest.approx(200 * plan["calls_a_pull_request"] * 0.01, abs=0.01)
    assert plan["suites"][0]["cost_needed"] == pytest.approx(plan["suites"][0]["calls_needed"] * 0.01)


@pytest.mark.parametrize(
    "arguments", [("--change", 3), ("--sd", 0.2), ("--cases", 0), ("--pull-requests", -1), ("no",)]
)
def test_bad_arguments_are_refused(project, arguments):
    assert project.proctor("plan", *arguments).code == 2


@pytest.mark.parametrize("record", [True, False])
def test_the_calls_of_a_pull_request_are_about_those_of_the_real_gate(workspace, record):
    workspace.write("evals/s.yaml", cases(30))
    start(workspace, record=record, c1="0", c2="0", c3="0")
    workspace.proctor("run", "--runs", 5)
    planned = workspace.reported("plan").json["calls_a_pull_request"]
    assert planned == pytest.approx(workspace.reported("gate").json["agent_calls"], rel=0.3)
