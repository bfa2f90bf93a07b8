"""Main's answers on their way through CI."""

import pytest
import yaml

from tests.ci.actions import MAIN, Actions
from tests.ci.fake_forge import FakeForge
from tests.ci.lane_project import WORKFLOW, github_event, gitlab_event
from tests.ci.test_setup import edit_the_install, errors, jobs_of
from tests.fake_provider import FakeProvider

pytestmark = pytest.mark.slow

AGENT = """
    import json, os, urllib.request

    HEADERS = {"Authorization": "Bearer " + (os.environ["OPENAI_API_KEY"] or 1 / 0), "Content-Type": "application/json"}
    NOTES = {"a": "", "b": ""}

    def answer(text):
        body = {"model": "small", "messages": [{"role": "user", "content": text + NOTES.get(text, "")}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), HEADERS)))
        return reply["choices"][0]["message"]["content"]
"""
CRON = "17 3 * * *"
CONFIG = f"""
[roles]
judge = "openai:big"
[lanes.pull-request]
on = ["pull_request", "merge_group"]
suites = ["s"]
[lanes.nightly]
on = "schedule"
cron = "{CRON}"
suites = ["s"]
record = true
"""
PUSH_LANE = '[lanes.main]\non = "push"\nsuites = ["s"]\n'
ANSWERS = ".proctor/answers"


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider(lambda request: "Sorry" if "broken" in str(request.body) else "Hello there") as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())
        yield fake


def lay_out(workspace, more="", forge="github", **words):
    workspace.agent(AGENT, CONFIG + more)
    workspace.write(".gitignore", "__pycache__\n")
    cases = [{"id": id, "input": id, "expect": {"contains": ["Hello"]}} for id in ("a", "b", *words)]
    workspace.write("evals/s.yaml", cases)
    assert workspace.proctor("ci", "init", "--forge", forge).code == 0
    workspace.commit()
    return workspace


@pytest.fixture
def actions(workspace, fake):
    with FakeForge("github") as forge:
        yield Actions(workspace, forge, {"OPENAI_API_KEY": "sk-the-real-key-1234567890"})
        forge.shutdown()


def branch(workspace, name, old, new):
    workspace.git("switch", "--create", name)
    workspace.replace("bot.py", old, new)
    workspace.commit()
    workspace.git("switch", "main")
    return name


def paid(fake):
    count = len(fake.requests)
    fake.requests.clear()
    return count


def test_the_workflow_carries_mains_answers_to_a_fork_that_has_no_key(workspace, actions, fake):
    lay_out(workspace)
    assert (actions.schedule(CRON)["nightly"].code, paid(fake)) == (0, 10)
    workspace.replace("bot.py", '"a": ""', '"a": "!"')
    workspace.commit()
    assert (actions.push()["proctor-top-up"].code, paid(fake)) == (0, 5)

    def from_a_fork(*edit):
        return actions.pull_request(branch(workspace, *edit), fork=True)["pull-request"]

    assert from_a_fork("refactor", "reply", "answered").json["verdict"] == "pass"
    assert from_a_fork("mangled", '["content"]\n', '["content"][1:]\n').json["verdict"] == "fail"
    touched = from_a_fork("reworded", '"b": ""', '"b": "?"')
    assert (touched.code, paid(fake)) == (3, 0)
    assert "gets no keys" in actions.forge.comments[-1]["body"]
    own = actions.pull_request("reworded")["pull-request"]
    assert (own.code, paid(fake)) == (0, 1)

    assert {ref for ref, path, _, _ in actions.caches if path == ANSWERS} == {MAIN}
    assert not any("answers" in path.parts for path in actions.uploaded)
    on_the_data_branch = workspace.git("ls-tree", "-r", "--name-only", "proctor-data").split()
    assert [name.rpartition("/")[0] for name in on_the_data_branch] == ["evals/_history"] * 2


@pytest.fixture
def with_a_key(monkeypatch, fake):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-real-key-1234567890")


def on_main(monkeypatch, workspace, name="push", **repository):
    payload = {"repository": {"default_branch": "main", **repository}, "before": workspace.git("rev-parse", "HEAD^")}
    github_event(monkeypatch, workspace, name, payload, GITHUB_REF=MAIN)


@pytest.mark.parametrize(
    ("repository", "setting", "keeps"),
    [
        ({"private": True}, "", True),
        ({"private": False}, "", False),
        ({}, "", False),
        ({"private": False}, '[ci]\nkeep_answers = "always"', True),
        ({"private": True}, '[ci]\nkeep_answers = "never"', False),
    ],
)
def test_ci_keeps_answers_only_where_no_stranger_can_read_them(
    workspace, monkeypatch, with_a_key, fake, repository, setting, keeps
):
    lay_out(workspace, setting).commit()
    workspace.write(f"{ANSWERS}/from-when-it-was-private/a.json", "{}")
    on_main(monkeypatch, workspace, "schedule", **repository)
    assert workspace.proctor("gate", "--lane", "nightly").code == 0
    assert (workspace.root / ANSWERS).exists() == keeps
    paid(fake)
    on_main(monkeypatch, workspace, **repository)
    result = workspace.reported("ci", "top-up")
    assert (result.json["verdict"], paid(fake)) == ("pass" if keeps else "not-needed", 0)


@pytest.mark.parametrize(("visibility", "keeps"), [("private", True), ("internal", False), ("public", False)])
def test_gitlab_says_who_can_read_a_project(workspace, monkeypatch, with_a_key, visibility, keeps):
    lay_out(workspace, forge="gitlab")
    gitlab_event(monkeypatch, PIPELINE_SOURCE="push", COMMIT_BRANCH="main", PROJECT_VISIBILITY=visibility)
    assert workspace.proctor("ci", "top-up").code == 0
    assert (workspace.root / ANSWERS).exists() == keeps


def test_a_top_up_of_a_push_does_not_clear_that_push(workspace, monkeypatch, with_a_key):
    lay_out(workspace, PUSH_LANE).proctor("run", "--record")
    workspace.commit()
    workspace.git("remote", "add", "origin", workspace.root)
    workspace.replace("bot.py", '"a": ""', '"a": "broken"')
    workspace.commit()
    on_main(monkeypatch, workspace, private=True)
    assert workspace.proctor("ci", "top-up").code == 0
    assert "Pushed 1 run" in workspace.proctor("ci", "push").text
    result = workspace.reported("gate", "--lane", "main")
    assert (result.code, result.statuses["a"]) == (1, "regressed")
    assert jobs_of(workspace)["proctor-top-up"]["needs"] == ["main"]


def test_a_fork_is_not_blamed_for_what_fails_on_mains_answers_too(workspace, actions):
    lay_out(workspace, "[gate]\nfloor = 0.9\n", broken="")
    actions.schedule(CRON)
    result = actions.pull_request(branch(workspace, "refactor", "reply", "answered"), fork=True)["pull-request"]
    assert (result.code, result.json["verdict"]) == (0, "warn"), result.text


def test_a_lane_waits_for_its_label_even_where_it_would_cost_nothing(workspace, actions):
    lay_out(workspace).replace("proctor.toml", '"merge_group"]', '"merge_group"]\nlabel = "evals"')
    workspace.commit()
    actions.schedule(CRON)
    name = branch(workspace, "refactor", "reply", "answered")
    assert actions.pull_request(name, fork=True)["pull-request"].code == 3
    assert actions.pull_request(name, fork=True, labels=["evals"])["pull-request"].code == 0


def test_only_gitlabs_jobs_on_main_write_the_protected_cache(workspace):
    pipeline = yaml.safe_load(lay_out(workspace, PUSH_LANE, "gitlab").read(".gitlab/proctor.yml"))
    caches = {name: job["cache"][-1] for name, job in pipeline.items() if "cache" in job}
    assert {name: cache["policy"] for name, cache in caches.items()} == {
        "proctor-pull-request": "pull",
        "proctor-main": "pull",
        "proctor-nightly": "pull-push",
        "proctor:top-up": "pull-push",
    }
    assert not any("unprotect" in cache for cache in caches.values())
    assert pipeline["proctor:top-up"]["stage"] == ".post"


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_a_workflow_without_answers_keeps_the_contract_and_is_upgraded(workspace, with_a_key, forge):
    file = WORKFLOW if forge == "github" else ".gitlab/proctor.yml"
    lay_out(workspace, '[ci]\nkeep_answers = "never"', forge)
    edit_the_install(workspace, file, "uv sync")
    before = workspace.read(file)
    assert "answers" not in before and "top-up" not in before
    workspace.replace("proctor.toml", '"never"', '"if-private"')
    assert errors(workspace) == []
    workspace.proctor("ci", "init")
    assert "ci top-up" in workspace.read(file) and "pip install" not in workspace.read(file)
    assert errors(workspace) == []
    workspace.replace("proctor.toml", '"if-private"', '"never"')
    workspace.proctor("ci", "init")
    assert workspace.read(file) == before


def test_gitlab_keeps_a_cache_of_the_users_own(workspace):
    file, own = ".gitlab/proctor.yml", {"key": "pip", "paths": [".pip"]}
    pipeline = yaml.safe_load(lay_out(workspace, forge="gitlab").read(file))
    pipeline["proctor-nightly"]["cache"] = own
    workspace.write(file, yaml.safe_dump(pipeline))
    workspace.proctor("ci", "init")
    assert [cache["key"] for cache in yaml.safe_load(workspace.read(file))["proctor-nightly"]["cache"]] == [
        "proctor-answers",
        "pip",
    ]


def test_the_top_up_gets_the_variables_of_the_gate(workspace):
    lay_out(workspace).replace(WORKFLOW, "PROCTOR_SUMMARY: later", "PROCTOR_SUMMARY: later\n          DB: local")
    workspace.proctor("ci", "init")
    [step] = [step for step in jobs_of(workspace)["proctor-top-up"]["steps"] if step.get("name") == "Top up"]
    assert list(step["env"]) == ["OPENAI_API_KEY", "DB"]


@pytest.mark.parametrize(
    ("users", "merged"),
    [
        ({"tags": ["v*"]}, {"tags": ["v*"], "branches": ["main"]}),
        ({"branches": ["docs"]}, {"branches": ["docs", "main"]}),
        (None, None),
    ],
)
def test_the_top_up_takes_no_push_away_from_the_users_jobs(workspace, users, merged):
    jobs = {"docs": {"runs-on": "small", "steps": [{"run": "make"}]}}
    workspace.write(WORKFLOW, yaml.safe_dump({"on": {"push": users}, "jobs": jobs}))
    assert yaml.safe_load(lay_out(workspace).read(WORKFLOW))[True]["push"] == merged


def test_lint_lets_a_lane_run_fresh(workspace, with_a_key):
    lay_out(workspace).replace(WORKFLOW, "gate --lane pull-request", "gate --lane pull-request --fresh")
    assert errors(workspace) == []
