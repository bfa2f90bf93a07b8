"""What the workflows and the commands must do to agree with GitHub's and GitLab's own rules."""

from xml.etree import ElementTree

import httpx2
import pytest
import yaml

from proctor.ci.contract import contract_problems
from proctor.ci.event import current_event
from proctor.ci.forge import load_forge
from proctor.ci.forge_api import _error_for
from proctor.ci.workflows.conditions import evaluate, holds
from proctor.gate.base_commit import find_base
from proctor.git import Repository
from proctor.project.project import Project
from tests.ci.lane_project import (
    LANES,
    LEAKY,
    WORKFLOW,
    branch_off,
    github_event,
    gitlab_event,
    lay_out,
    pull_request,
)
from tests.ci.test_setup import errors, jobs_of
from tests.workspace import Workspace

PIPELINE, OURS = ".gitlab-ci.yml", ".gitlab/proctor.yml"
UNIT = "unit: {script: [pytest]}\n"
ON_REQUESTS = 'lint: {script: [ruff], rules: [{if: $CI_PIPELINE_SOURCE == "merge_request_event"}]}\n'
PUSH_LANE = '[lanes.main]\non = "push"\nsuites = ["orders"]\nrecord = true\n'
NEEDS_A_KEY = "async def answer(question, context):\n return (await context.model().chat('Hi')).text"


def warnings(workspace):
    return " ".join(one.message for one in contract_problems(Project(workspace.root)) if one.warning)


def joined(workspace, pipeline, lanes=LANES):
    """Run `ci init` beside the team's own pipeline, and return what it says."""
    lay_out(workspace, lanes).write(PIPELINE, pipeline)
    return workspace.proctor("ci", "init").text


def test_gitlab_keeps_the_teams_jobs_in_the_pipeline_that_decides_the_merge(workspace):
    said = joined(workspace, UNIT)
    assert yaml.safe_load(workspace.read(PIPELINE))["workflow"]["rules"][-1] == {"when": "always"}
    assert "A schedule would also run unit" in said
    assert errors(workspace) == []
    workspace.write(PIPELINE, workspace.read(PIPELINE).partition("workflow:")[0])
    [problem] = errors(workspace)
    assert (problem.file, problem.line) == (PIPELINE, 1)
    assert "has Proctor but not unit" in problem.message


@pytest.mark.parametrize(
    ("pipeline", "advice"),
    [
        ("unit: {script: [pytest], rules: [{if: $CI_COMMIT_BRANCH}]}\n", "Give unit the rule"),
        ("unit: {script: [pytest], only: [branches]}\n", "Give unit the rule"),
        (UNIT + "workflow: {rules: [{if: $CI_COMMIT_BRANCH}]}\n", "to your `workflow: rules`"),
        (UNIT + "workflow: {name: Ours}\n", "Add `workflow: {rules"),
        (UNIT + "include: [{project: shop/ci, file: tests.yml}]\n", "include from elsewhere"),
    ],
)
def test_gitlab_is_not_joined_where_the_teams_jobs_would_stop_blocking(workspace, pipeline, advice):
    assert advice in joined(workspace, pipeline)
    assert workspace.read(PIPELINE) == pipeline
    assert errors(workspace), "lint must say that the lanes do not run yet"


@pytest.mark.parametrize(
    "pipeline",
    [
        ON_REQUESTS,
        UNIT + "workflow: {rules: [{when: always}]}\n",
        "deploy: {script: [ship], only: [main]}\n" + ON_REQUESTS,
    ],
)
def test_a_pipeline_that_already_runs_on_merge_requests_only_gets_the_include(workspace, pipeline):
    joined(workspace, pipeline)
    assert workspace.read(PIPELINE) == f"{pipeline}\ninclude:\n  - local: {OURS}\n"
    assert errors(workspace) == []
    assert "has Proctor but not" not in warnings(workspace)


def test_a_job_that_the_teams_own_merge_request_pipeline_lacks_is_only_a_warning(workspace):
    joined(workspace, UNIT + ON_REQUESTS)
    assert errors(workspace) == []
    assert "has Proctor but not unit" in warnings(workspace)


@pytest.mark.parametrize(
    "include", ["a.yml", "[a.yml]", "{local: a.yml}", "\n  local: a.yml", "\n  # Ours\n  - a.yml", "\n- local: a.yml"]
)
def test_an_include_in_any_form_keeps_its_entries(workspace, include):
    workspace.write("a.yml", ON_REQUESTS)
    joined(workspace, f"include: {include}\nvariables: {{A: b}}\n")
    pipeline = yaml.safe_load(workspace.read(PIPELINE))
    assert pipeline["include"] in ([{"local": OURS}, "a.yml"], [{"local": OURS}, {"local": "a.yml"}])
    assert pipeline["variables"] == {"A": "b"}
    assert errors(workspace) == []


def test_a_pipeline_from_windows_keeps_its_line_ends(workspace):
    lay_out(workspace).write(PIPELINE, "").write_bytes(b"\xef\xbb\xbfunit:\r\n  script: [pytest]")
    workspace.proctor("ci", "init")
    content = (workspace.root / PIPELINE).read_bytes()
    assert content.count(b"\n") == content.count(b"\r\n") == content.count(b"\r") > 5
    assert errors(workspace) == []


@pytest.mark.parametrize(("stages", "chosen"), [("build, check, deploy", "check"), ("build, ship", "build")])
def test_gitlabs_jobs_are_in_a_stage_that_the_pipeline_has(workspace, stages, chosen):
    joined(workspace, f"stages: [{stages}]\n")
    assert {job["stage"] for name, job in yaml.safe_load(workspace.read(OURS)).items() if name[0] != "."} == {chosen}
    assert errors(workspace) == []
    workspace.replace(PIPELINE, stages, "verify")
    assert "is not under `stages`" in errors(workspace)[0].message
    workspace.proctor("ci", "init")
    assert errors(workspace) == []


def test_gitlabs_closing_commands_move_out_of_after_script_and_the_users_stay(workspace):
    lay_out(workspace).write(
        OURS,
        """
        proctor-nightly:
          script: [proctor gate --lane nightly, ./publish.sh]
          after_script: [proctor ci push, ./clean.sh]
        proctor-pull-request:
          script: [proctor gate --lane pull-request]
          after_script: [proctor ci comment --lane pull-request]
        """,
    )
    workspace.proctor("ci", "init", "--forge", "gitlab")
    jobs = yaml.safe_load(workspace.read(OURS))
    assert jobs["proctor-nightly"]["script"][-3::2] == ["proctor ci push", "./publish.sh"]
    assert jobs["proctor-nightly"]["after_script"] == ["./clean.sh"]
    assert "after_script" not in jobs["proctor-pull-request"]


@pytest.mark.parametrize(
    ("old", "new"), [("|| exit $proctor_exit", "|| true"), ('}" = 0 ||', '}" != 0 ||'), ("- test ", "- true || test ")]
)
def test_gitlabs_script_must_end_with_the_gates_code(workspace, old, new):
    joined(workspace, "")
    workspace.replace(OURS, old, new)
    assert "swallowed" in errors(workspace)[0].message


def test_gitlabs_lanes_can_be_started_without_a_variable(workspace):
    said = joined(workspace, "", LANES.replace('on = "schedule"', 'on = ["schedule", "manual"]'))
    assert 'described as "proctor nightly"' in said
    assert "masked and not protected" in said
    schedule, _, by_hand = yaml.safe_load(workspace.read(OURS))["proctor-nightly"]["rules"]
    variables = {"CI_PIPELINE_SOURCE": "schedule", "PROCTOR_LANE": None}
    assert holds(schedule["if"], variables | {"CI_PIPELINE_SCHEDULE_DESCRIPTION": "proctor nightly"}) is True
    assert holds(schedule["if"], variables | {"CI_PIPELINE_SCHEDULE_DESCRIPTION": "backup"}) is False
    assert by_hand == {"if": '$CI_PIPELINE_SOURCE == "web"', "when": "manual", "allow_failure": True}


@pytest.mark.parametrize(("other", "whole_job"), [("merge_group", True), ("push", False)])
def test_gitlab_cancels_a_merge_requests_older_run_and_never_a_pushs(workspace, other, whole_job):
    joined(workspace, "", LANES.replace('"pull_request"', f'["pull_request", "{other}"]'))
    job = yaml.safe_load(workspace.read(OURS))["proctor-pull-request"]
    assert [rule.get("interruptible", job["interruptible"]) for rule in job["rules"]] == [True, whole_job]


def test_gitlab_pushes_with_the_protected_token(monkeypatch):
    monkeypatch.setenv("GITLAB_TOKEN", "for-comments")
    assert load_forge("gitlab").push_token() == "for-comments"
    monkeypatch.setenv("GITLAB_PUSH_TOKEN", "for-pushes")
    assert load_forge("gitlab").push_token() == "for-pushes"


def without_a_key(workspace):
    branch_off(lay_out(workspace, '[roles]\nagent = "openai:small"\n' + LANES))
    workspace.write("bot.py", NEEDS_A_KEY)
    workspace.commit()
    return workspace


def test_a_merge_request_without_its_key_is_told_of_protected_variables(workspace, monkeypatch):
    without_a_key(workspace)
    gitlab_event(monkeypatch, MERGE_REQUEST_IID=7, MERGE_REQUEST_TARGET_BRANCH_NAME="main")
    assert "no protected variable" in str(workspace.reported("gate", "--lane", "pull-request").json)


def test_dependabot_is_told_of_its_own_secrets(workspace, monkeypatch):
    pull_request(monkeypatch, without_a_key(workspace), GITHUB_ACTOR="dependabot[bot]")
    assert "Dependabot gets only its own secrets" in str(workspace.reported("gate", "--lane", "pull-request").json)


def test_only_a_push_to_a_pull_request_cancels_a_run(workspace):
    lay_out(workspace).proctor("ci", "init")
    concurrency = jobs_of(workspace)["pull-request"]["concurrency"]

    def group_and_cancelling(action, run):
        context = {"github.event.action": action, "github.event.pull_request.number": 7, "github.run_id": run}
        group = evaluate(concurrency["group"].partition("${{")[2].removesuffix("}}"), context)
        return group, holds(concurrency["cancel-in-progress"], context)

    assert group_and_cancelling("opened", 100) == (7, False)
    assert group_and_cancelling("labeled", 101) == (101, False)
    assert group_and_cancelling("synchronize", 102) == (7, True)


def test_lint_warns_of_a_label_that_cancels_and_a_group_of_the_users_own_is_kept(workspace):
    lay_out(workspace).proctor("ci", "init")
    assert "label cancels" not in warnings(workspace)
    workspace.replace(WORKFLOW, "github.event.action != 'labeled' && ", "")
    workspace.replace(WORKFLOW, "${{ github.event.action == 'synchronize' }}", "true")
    assert "label cancels" in warnings(workspace)
    workspace.proctor("ci", "init")
    assert "label cancels" not in warnings(workspace)
    workspace.replace(WORKFLOW, "group: proctor-pull-request-", "group: ours-")
    workspace.proctor("ci", "init")
    assert jobs_of(workspace)["pull-request"]["concurrency"]["group"].startswith("ours-")


def test_no_lane_can_restore_the_verdicts_of_another(workspace):
    lay_out(workspace, LANES + '[lanes.pull-request-full]\non = "pull_request"\nsuites = ["orders"]')
    workspace.proctor("ci", "init")
    short, full = (
        next(step["with"] for step in jobs_of(workspace)[name]["steps"] if step.get("id") == "proctor-restore")
        for name in ("pull-request", "pull-request-full")
    )
    assert short["key"].startswith(short["restore-keys"])
    assert not full["key"].startswith(short["restore-keys"])


def test_a_job_in_a_container_trusts_its_checkout_and_one_that_does_not_hears_gits_reason(workspace, monkeypatch):
    lay_out(workspace).proctor("ci", "init")
    workspace.replace(WORKFLOW, "ubuntu-latest", "ubuntu-latest\n    container: python:3.12")
    branch_off(workspace)
    assert "safe.directory" in jobs_of(workspace)["pull-request"]["steps"][1]["run"]
    assert workspace.reported("ci", "init").json["changed"] is False
    pull_request(monkeypatch, workspace)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    result = workspace.proctor("gate", "--lane", "pull-request")
    assert (result.code, "safe.directory" in result.text) == (2, True)


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_a_main_branch_that_is_not_the_default_one_records(workspace, monkeypatch, forge):
    lay_out(workspace, LANES + PUSH_LANE + '[ci]\nmain_branch = "develop"').proctor("ci", "init", "--forge", forge)
    assert errors(workspace) == []
    before = workspace.commit()
    workspace.git("switch", "--create", "develop")
    workspace.write("notes.md", "More")
    workspace.commit()
    if forge == "github":
        assert "'develop'" in jobs_of(workspace)["nightly"]["steps"][0]["with"]["ref"]
        github_event(monkeypatch, workspace, "push", {"before": before}, GITHUB_REF="refs/heads/develop")
    else:
        assert '$CI_COMMIT_BRANCH == "develop"' in workspace.read(OURS)
        gitlab_event(monkeypatch, PIPELINE_SOURCE="push", COMMIT_BRANCH="develop", COMMIT_BEFORE_SHA=before)
    assert workspace.proctor("gate", "--lane", "main").code == 0
    assert len(list(workspace.root.glob("evals/_history/*.json"))) == 1
    assert current_event().off_main


def test_the_last_entry_of_a_merge_queue_answers_for_those_before_it(workspace, monkeypatch):
    main = branch_off(lay_out(workspace))
    workspace.git("update-ref", "refs/remotes/origin/main", main)
    workspace.write("prompt.md", LEAKY)
    earlier = workspace.commit("An entry that fails")
    workspace.commit("One that changes nothing")
    payload = {"merge_group": {"base_ref": "refs/heads/main", "base_sha": earlier}}
    github_event(monkeypatch, workspace, "merge_group", payload)
    assert find_base(Repository.around(workspace.root), None).commit == main


@pytest.mark.parametrize(
    ("origin", "version"),
    [
        ("git@git.shop.example:shop/bot.git", "v3.2.2"),
        ("https://github.com/shop/bot", "v7"),
        ("https://shop.ghe.com/shop/bot", "v7"),
        ("git@work:shop/bot.git", "v7"),
    ],
)
def test_enterprise_server_gets_the_upload_that_it_supports(workspace, origin, version):
    lay_out(workspace).commit()
    workspace.git("remote", "add", "origin", origin)
    workspace.proctor("ci", "init")
    assert jobs_of(workspace)["nightly"]["steps"][-1]["uses"] == f"actions/upload-artifact@{version}"


@pytest.mark.parametrize(("reset", "is_retried"), [("1", True), ("99999999999", False)])
def test_a_spent_rate_limit_is_not_blamed_on_a_fork(reset, is_retried):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}
    error = _error_for(httpx2.Response(403, headers=headers, request=httpx2.Request("POST", "http://127.0.0.1/a")))
    assert "rate limit" in str(error)
    assert "fork" not in str(error)
    assert (error.wait is not None) == is_retried


def test_a_rule_that_refuses_the_data_branch_is_not_blamed_on_the_token(workspace, monkeypatch):
    monkeypatch.setattr("proctor.baselines.data_branch.time.sleep", lambda _: None)
    lay_out(workspace).commit()
    origin = Workspace(workspace.root.parent / "origin")
    origin.git("init", "--bare")
    origin.write("hooks/pre-receive", "#!/bin/sh\necho Commits must be signed; exit 1").chmod(0o755)
    workspace.proctor("run", "--record")
    said = workspace.proctor("ci", "push", "--remote", origin.root).text
    assert "must be signed" in said
    assert "Exempt refs/heads/proctor-data" in said


def test_junit_always_has_a_test_and_names_files_from_the_repositorys_root(workspace):
    workspace.commit()
    project, report = lay_out(Workspace(workspace.root / "bot")), workspace.root.parent / "junit.xml"
    branch_off(project)
    project.write("prompt.md", "Never")
    project.proctor("run", "orders", "--junit", report)
    workspace.git("restore", ".")
    assert {test.get("file") for test in ElementTree.parse(report).iterfind("*/*[@file]")} == {"bot/evals/orders.yaml"}
    project.proctor("gate", "--lane", "pull-request", "--base", "main", "--junit", report)
    assert [test.get("name") for test in ElementTree.parse(report).iter("testcase")] == ["not-needed"]
