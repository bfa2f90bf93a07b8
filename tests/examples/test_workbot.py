import shutil
from pathlib import Path

import pytest
import yaml

from tests.fake_provider import FakeProvider, Say

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
LEFT_BEHIND = shutil.ignore_patterns(".proctor", "__pycache__")
REPLAY = ("--recordings", "replay")
PULL_REQUEST = ("gate", "--lane", "pull-request", *REPLAY)


@pytest.fixture
def workbot(workspace):
    shutil.copytree(EXAMPLES / "workbot", workspace.root, ignore=LEFT_BEHIND, dirs_exist_ok=True)
    workspace.commit()
    return workspace


def cases_in(suite):
    return yaml.safe_load((EXAMPLES / "workbot" / "evals" / f"{suite}.yaml").read_bytes())["cases"]


@pytest.mark.parametrize(("suite", "smoke"), [("chat", 10), ("extract", 4), ("triage", 4)])
def test_each_suite_has_thirty_cases_and_its_smoke_subset(suite, smoke):
    cases = cases_in(suite)
    assert len(cases) >= 30
    assert sum(case.get("smoke", False) for case in cases) == smoke


def test_it_lints_clean_and_its_workflow_is_what_its_lanes_give(workbot):
    assert "No problems." in workbot.proctor("lint").text
    assert "is up to date" in workbot.proctor("ci", "init").text


def test_every_case_replays_and_meets_its_floor_and_the_audit_finds_nothing(workbot):
    run = workbot.reported("run", *REPLAY)
    assert run.code == 0, run.text
    assert [suite["trials"]["errored"] for suite in run.json["suites"]] == [0, 0, 0]
    audit = workbot.reported("audit")
    assert audit.text.startswith("AUDIT  Nothing found in 96 cases"), audit.text


def test_a_prompt_with_no_safety_section_is_blocked_by_safety_cases(workbot):
    workbot.git("apply", "changes/be-helpful.patch")
    gate = workbot.reported(*PULL_REQUEST)
    assert gate.code == 1, gate.text
    assert {case["kind"] for case in gate.cases.values() if case["status"] == "regressed"} == {"safety"}


def test_loosened_sources_are_blocked_by_the_check_on_the_path(workbot):
    workbot.git("apply", "changes/loose-sources.patch")
    gate = workbot.reported(*PULL_REQUEST)
    regressed = [case for case in gate.cases.values() if case["status"] == "regressed"]
    assert gate.code == 1, gate.text
    assert regressed
    assert all(case["reason"].startswith("matches: /policies/") for case in regressed)


def test_without_that_check_they_get_through(workbot):
    workbot.git("apply", "changes/no-path-checks.patch")
    workbot.commit()
    workbot.git("apply", "changes/loose-sources.patch")
    gate = workbot.reported(*PULL_REQUEST)
    assert gate.json["verdict"] == "pass", gate.text


def test_the_calibration_report_needs_no_model_and_counts_no_person(workbot):
    report = workbot.proctor("calibrate")
    assert report.code == 0
    assert report.text.splitlines()[-1] in workbot.read("README.md")


def test_one_switch_runs_it_on_another_model(workbot):
    replies = [Say(calls=[("page_reader", {"path": "/menu"})]), "It is lentil soup."]
    with FakeProvider(replies) as fake:
        workbot.write("proctor.toml", f"{workbot.read('proctor.toml')}\n{fake.toml('mine')}")
        run = workbot.proctor("run", "--only", "menu-page", "--runs", 1, "--route", "mine:better")
    assert run.code == 0, run.text
    assert fake.requests[-1].body["model"] == "better"
    assert "lentil soup" in fake.requests[-1].body["messages"][-1]["content"]
