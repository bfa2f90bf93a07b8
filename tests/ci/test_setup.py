import re
import shutil
import subprocess

import pytest
import yaml

from proctor import api
from proctor.ci.contract import contract_problems
from proctor.ci.forge import FORGES
from proctor.errors import SetupError
from proctor.project.project import Project
from tests.ci.lane_project import LANES, WORKFLOW, lay_out
from tests.workspace import Workspace

EVERY_TRIGGER = """
[roles]
agent = "anthropic:small"
[lanes.pull-request]
on = ["pull_request", "merge_group"]
suites = ["smoke", "safety"]
label = "evals"
[lanes.main]
on = "push"
suites = ["smoke"]
record = true
[lanes.nightly]
on = ["schedule", "manual"]
cron = "17 3 * * *"
suites = ["orders"]
[lanes.weekly]
on = ["schedule", "manual"]
cron = "*/30 4 * * mon"
suites = ["orders"]
[lanes.release]
on = "release"
suites = ["orders"]
"""
OWN_STEP = """\
      # The database comes first.
      - name: Seed
        run: |
          ./seed.sh  # twice is fine

          echo "done: yes"
"""


def errors(workspace):
    return [problem for problem in contract_problems(Project(workspace.root)) if not problem.warning]


def edit_the_install(workspace, file, command):
    workspace.write(file, re.sub(r"python -m pip install .*", command, workspace.read(file)))


def jobs_of(workspace, file=WORKFLOW):
    return yaml.safe_load(workspace.read(file))["jobs"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("lanes", [LANES, EVERY_TRIGGER])
def test_the_workflow_passes_actionlint(workspace, lanes):
    workspace.commit()
    for project in (workspace, Workspace(workspace.root / "apps/my bot")):
        assert lay_out(project, lanes).proctor("ci", "init").code == 0
    done = subprocess.run(["actionlint"], cwd=workspace.root, capture_output=True, text=True)
    assert done.stdout == ""
    assert done.returncode == 0


@pytest.mark.parametrize("forge", FORGES)
@pytest.mark.parametrize("folder", ["", "apps/my bot"])
def test_what_is_written_keeps_the_contract_and_is_stable(workspace, forge, folder):
    workspace.commit()
    project = lay_out(Workspace(workspace.root / folder), EVERY_TRIGGER)
    file = project.reported("ci", "init", "--forge", forge).json["file"]
    assert file.endswith("/proctor-apps-my-bot.yml" if folder else "/proctor.yml")
    assert (workspace.root / file).exists()
    assert errors(project) == []
    assert project.reported("ci", "init").json["changed"] is False


def test_each_job_has_the_least_permissions_and_only_the_agents_steps_have_the_key(workspace):
    lay_out(workspace, EVERY_TRIGGER).proctor("ci", "init")
    jobs = jobs_of(workspace)
    assert jobs["pull-request"]["permissions"] == {"contents": "read", "pull-requests": "write"}
    assert jobs["main"]["permissions"] == {"contents": "write"}
    assert jobs["nightly"]["permissions"] == {"contents": "read", "issues": "write"}
    assert [step["name"] for step in jobs["release"]["steps"] if "ANTHROPIC_API_KEY" in step.get("env", {})] == [
        "Gate",
        "Find the cause",
    ]
    assert "!github.event.repository.fork" in jobs["nightly"]["if"]
    assert [name for name, job in jobs.items() if job.get("concurrency", {}).get("cancel-in-progress")] == [
        "pull-request"
    ]


def test_writing_again_keeps_the_users_parts_and_mends_ours(workspace):
    lay_out(workspace).proctor("ci", "init")
    edit_the_install(workspace, WORKFLOW, "uv sync --frozen")
    workspace.replace(WORKFLOW, "      - name: Gate\n", OWN_STEP + "      - name: Gate\n")
    workspace.replace(WORKFLOW, "PROCTOR_SUMMARY: later", "DB: local")
    workspace.replace(WORKFLOW, "run: proctor", "run: uv run proctor")
    workspace.replace(WORKFLOW, "gate --lane pull-request", "gate --lane pull-request || true")
    workspace.replace(WORKFLOW, "checkout@v7\n        with:", "checkout@abc123\n        with:\n          lfs: true")
    workspace.replace(WORKFLOW, "ubuntu-latest", "big-runner\n    services:\n      db: {image: postgres}")
    workspace.write(WORKFLOW, workspace.read(WORKFLOW) + "  docs:\n    runs-on: small\n    steps: [{run: make}]\n")
    lay_out(workspace, LANES.replace("nightly", "weekly").replace("* * *", "* * 1")).proctor("ci", "init")

    jobs = jobs_of(workspace)
    assert list(jobs) == ["pull-request", "weekly", "proctor-top-up", "docs"]
    assert workspace.read(WORKFLOW).count(OWN_STEP) == 2
    for name in ("pull-request", "weekly"):
        steps = {step.get("name", step.get("id")): step for step in jobs[name]["steps"]}
        assert steps["Install"]["run"] == "uv sync --frozen\n"
        assert steps["Gate"]["run"] == f"uv run proctor gate --lane {name}"
        assert steps["Gate"]["env"]["DB"] == "local"
        assert steps["Find the cause"]["env"] == {"DB": "local"}
        assert all(step["run"].startswith("uv run") for step in steps.values() if "proctor" in step.get("run", ""))
        assert steps["proctor-checkout"]["uses"].endswith("abc123")
        assert steps["proctor-checkout"]["with"]["lfs"] is True
        assert jobs[name]["runs-on"] == "big-runner"
        assert jobs[name]["services"] == {"db": {"image": "postgres"}}
    assert errors(workspace) == []


@pytest.mark.parametrize("flow_style", [False, True, None])
def test_steps_survive_a_tool_that_reformats_the_file(workspace, flow_style):
    lay_out(workspace).proctor("ci", "init")
    data = yaml.safe_load(workspace.read(WORKFLOW))
    data["on"] = data.pop(True)
    own = {"name": "Seed: all", "run": "a\nb\n", "env": {"ON": "yes", "N": 1}}
    for job in data["jobs"].values():
        job["steps"].insert(2, own)
    workspace.write(WORKFLOW, yaml.safe_dump(data, default_flow_style=flow_style).replace("\n", "\r\n"))
    assert errors(workspace) == []
    workspace.proctor("ci", "init")
    assert [job["steps"] for job in jobs_of(workspace).values()] == [
        data["jobs"][name]["steps"] for name in ("pull-request", "nightly", "proctor-top-up")
    ]


def test_a_file_that_cannot_be_read_is_left_as_it_is(workspace):
    lay_out(workspace).write(WORKFLOW, "jobs: [mine")
    assert workspace.proctor("ci", "init").code == 2
    assert workspace.read(WORKFLOW) == "jobs: [mine"


def test_it_needs_lanes(workspace):
    assert "[lanes.pull-request]" in lay_out(workspace, "").proctor("ci", "init").text


def test_the_api_refuses_an_unknown_forge(workspace):
    with pytest.raises(SetupError, match='Did you mean "gitlab"'):
        api.ci_init(lay_out(workspace).root, "gitlb")


def test_gitlab_keeps_the_users_pipeline_and_set_up(workspace):
    lay_out(workspace).write(".gitlab-ci.yml", "# Ours\ntest:\n  script: [pytest]")
    workspace.proctor("ci", "init")
    assert workspace.read(".gitlab-ci.yml").startswith("# Ours\ntest:\n  script: [pytest]\n")
    file = ".gitlab/proctor.yml"
    edit_the_install(workspace, file, "uv sync  # locked")
    workspace.replace(file, "    - proctor gate", "    - ./seed.sh\n    - uv run proctor gate")
    before = workspace.read(file)
    workspace.replace(file, "  interruptible: true", "  interruptible: true\n  allow_failure: true")
    workspace.proctor("ci", "init")
    assert workspace.read(file) == re.sub(r"(    -|600) proctor ", r"\1 uv run proctor ", before)
