"""The search for a red gate's causes, as the workflows run it."""

import json
import subprocess

import pytest
import yaml

from proctor.ci.github.annotations import render_causes
from proctor.ci.gitlab import code_quality
from proctor.project.project import Project
from proctor.results.causes import Cause, Pairs
from tests.ci.actions import Actions
from tests.ci.fake_forge import FakeForge
from tests.ci.lane_project import GOOD, LEAKY, WORKFLOW, branch_off, github_event, lay_out
from tests.ci.test_setup import errors, jobs_of

pytestmark = pytest.mark.slow

WHY = "Find the cause"


@pytest.fixture
def actions(workspace):
    with FakeForge("github") as forge:
        yield Actions(workspace, forge, {})
        forge.shutdown()


def test_the_cause_heads_the_reports_and_a_second_attempt_has_it_without_a_search(workspace, actions):
    branch_off(lay_out(workspace))
    workspace.write("prompt.md", LEAKY)
    workspace.write("notes.md", "More notes")
    workspace.commit()
    for is_reused in (False, True):
        job = actions.pull_request("change")["pull-request"]
        assert job.code == 1
        assert "prompt.md:1" in actions.forge.comments[0]["body"].split("\n\n")[2]
        assert job.summary.count("prompt.md:1") == job.summary.count("FAIL") == 1
        assert "::error file=prompt.md,line=1,endLine=1," in job.text
        assert ("not searched again" in job.text) == is_reused


def test_a_red_nightly_is_searched_by_commit_whatever_the_job_has_restored_or_built(workspace, monkeypatch):
    branch_off(lay_out(workspace))
    github_event(monkeypatch, workspace, "schedule", {})
    for prompt in (GOOD, LEAKY):
        workspace.write("prompt.md", prompt)
        workspace.git("commit", "--all", "--allow-empty", "--message", prompt)
        workspace.write("bot.egg-info/PKG-INFO", "Written by the set-up")
        workspace.proctor("gate", "--lane", "nightly")
    [cause] = workspace.reported("why").json["causes"]
    assert (cause["file"], cause["subject"]) == ("prompt.md", LEAKY)


def test_a_gate_that_is_not_red_starts_no_search(workspace, actions):
    branch_off(lay_out(workspace))
    workspace.write("prompt.md", GOOD + "!")
    workspace.commit()
    job = actions.pull_request("change")["pull-request"]
    assert (job.code, WHY in job.steps, "PASS" in job.summary) == (0, False, True)


@pytest.mark.parametrize(("gate", "searches"), [(0, False), (1, True), (2, False), (3, False)])
def test_on_gitlab_only_a_failure_is_searched_and_a_failed_search_changes_nothing(workspace, gate, searches):
    lay_out(workspace).proctor("ci", "init", "--forge", "gitlab")
    script = yaml.safe_load(workspace.read(".gitlab/proctor.yml"))["proctor-pull-request"]["script"]
    stand_in = f'#!/bin/sh\necho "$@"\ncase $1 in gate) exit {gate};; why) exit 124;; esac\n'
    workspace.write("bin/proctor", stand_in).chmod(0o755)
    command = ["bash", "-euc", "\n".join(["PATH=bin:$PATH", *script])]
    done = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    assert done.returncode == gate
    assert ("why --max-requests 200\nci comment" in done.stdout) == searches
    assert "ci comment" in done.stdout


def test_the_search_has_a_time_limit_and_keeps_the_budget_that_the_user_gives_it(workspace):
    lay_out(workspace).proctor("ci", "init")
    workspace.replace(WORKFLOW, "--max-requests 200", "--max-requests 50")
    assert workspace.reported("ci", "init").json["changed"] is False
    assert errors(workspace) == []
    [step] = [step for step in jobs_of(workspace)["nightly"]["steps"] if step.get("name") == WHY]
    assert (step["timeout-minutes"], step["continue-on-error"]) == (10, True)


def test_a_cause_is_marked_by_its_path_in_the_repository_and_its_text_stays_text(workspace):
    lay_out(workspace).proctor("run")
    run = Project(workspace.root).store.find()
    run.cases["orders/late"].held_out = True
    place = {"file": "../lib/a,b.py", "first_line": 4, "last_line": 6}
    commit = {"commit": "a" * 40, "subject": "Tidy\n::warning::"}
    run.causes = [Cause(**place, **commit, cases=["orders/late"], evidence=Pairs(5, 5, 0))]
    [line] = render_causes(run, "apps/bot/")
    assert line.startswith("::error file=apps/lib/a%2Cb.py,line=4,endLine=6,title=")
    assert (line.count("::"), "\n" in line, "orders/late" in line) == (2, False, False)
    [entry] = json.loads(code_quality.render(run, "apps/bot/"))
    assert entry["location"] == {"path": "apps/lib/a,b.py", "lines": {"begin": 4}}
    assert entry["description"].endswith("Cases: 1 held-out case")
