import pytest

from tests.ci.lane_project import (
    GOOD,
    LANES,
    LEAKY,
    WORKFLOW,
    branch_off,
    github_event,
    lay_out,
    pull_request,
    with_setting,
)
from tests.workspace import Workspace

pytestmark = pytest.mark.slow

WATCHING = with_setting('watch = ["bot.py", "prompt.md"]')


def gate(workspace, *more, lane="pull-request"):
    result = workspace.reported("gate", "--lane", lane, *more)
    result.verdict = result.json and result.json["verdict"]
    return result


def change(workspace, name="prompt.md", text=LEAKY):
    workspace.write(name, text)
    return workspace.commit()


def test_a_lane_runs_only_its_suites(workspace):
    branch_off(lay_out(workspace))
    change(workspace, text=GOOD + " Thanks.")
    result = gate(workspace, "--base", "main")
    assert (result.code, result.verdict, result.json["lane"]) == (0, "pass", "pull-request")
    assert set(result.cases) == {"late", "leak"}


def test_an_unwatched_change_is_not_needed_and_imports_no_agent(workspace):
    lay_out(workspace, WATCHING).write("bot.py", "raise SystemExit('imported')")
    branch_off(workspace)
    change(workspace, "notes.md")
    result = gate(workspace)
    assert (result.code, result.verdict, result.json["agent_calls"]) == (0, "not-needed", 0)


@pytest.mark.parametrize(
    ("path", "needed"),
    [
        ("apps/bot/knowledge/faq.md", True),
        ("libs/shared/prompt.txt", True),
        ("package-lock.json", True),
        ("apps/bot/evals/_history/note.txt", False),
    ],
)
def test_by_default_the_whole_repository_is_watched(workspace, path, needed):
    workspace.commit()
    project = lay_out(Workspace(workspace.root / "apps/bot"))
    branch_off(project)
    change(workspace, path, "# changed")
    assert gate(project).verdict == ("pass" if needed else "not-needed")


@pytest.mark.parametrize(
    ("path", "needed"),
    [("libs/shared/words.py", True), ("libs/shared/deeper.py", True), ("libs/shared/unused.py", False)],
)
def test_the_agents_imports_are_watched_whatever_the_lane_leaves_out(workspace, path, needed):
    workspace.commit()
    project = lay_out(Workspace(workspace.root / "apps/bot"), with_setting('watch = ["!/libs/shared/unused.py"]'))
    project.write("bot.py", project.read("bot.py") + "\ndef later():\n    from shared import words\n")
    workspace.write("libs/shared/words.py", "from . import deeper")
    workspace.write("libs/shared/deeper.py", "")
    workspace.write("libs/shared/unused.py", "")
    branch_off(project)
    change(workspace, path, "# changed")
    assert gate(project).verdict == ("pass" if needed else "not-needed")


def test_removing_watch_loosens_nothing(workspace):
    branch_off(lay_out(workspace, WATCHING))
    lay_out(workspace).commit()
    assert "stops watching" not in gate(workspace).text


@pytest.mark.parametrize(("text", "files_count"), [(GOOD + "!", True), (LEAKY, False)], ids=["pass", "fail"])
def test_what_git_does_not_hold_ends_the_reuse_of_a_pass_but_not_of_a_failure(
    workspace, monkeypatch, text, files_count
):
    lay_out(workspace).write(".gitignore", "index.txt")
    workspace.write("bot.py", workspace.read("bot.py") + "\nSETTING = 'SHOP_MODE'\n")
    branch_off(workspace)
    change(workspace, text=text)
    pull_request(monkeypatch, workspace)
    gate(workspace)
    workspace.write("index.txt", "rebuilt")
    assert bool(gate(workspace).json["agent_calls"]) == files_count
    monkeypatch.setenv("SHOP_MODE", "terse")
    assert bool(gate(workspace).json["agent_calls"]) == files_count
    assert gate(workspace).json["agent_calls"] == 0


def test_no_verdict_outlives_the_installed_packages(workspace, monkeypatch):
    branch_off(lay_out(workspace))
    change(workspace)
    pull_request(monkeypatch, workspace)
    gate(workspace)
    monkeypatch.syspath_prepend(workspace.write("../site-packages/sdk-2.0.dist-info/RECORD", "").parents[1])
    assert gate(workspace).json["agent_calls"] > 0


def test_uncommitted_work_counts_in_a_terminal(workspace):
    branch_off(lay_out(workspace, WATCHING))
    workspace.write("prompt.md", LEAKY)
    assert gate(workspace, "--base", "main").code == 1


def test_a_scheduled_lane_always_runs_and_records(workspace):
    branch_off(lay_out(workspace))
    assert gate(workspace, "--base", "main", lane="nightly").verdict == "pass"
    assert len(list((workspace.root / "evals/_history").iterdir())) == 1


def test_a_branch_run_on_demand_never_becomes_the_baseline(workspace, monkeypatch):
    branch_off(lay_out(workspace, LANES.replace('"schedule"', '["schedule", "manual"]')))
    change(workspace, "notes.md")
    github_event(monkeypatch, workspace, "workflow_dispatch", {}, GITHUB_REF="refs/heads/change")
    assert gate(workspace, lane="nightly").verdict == "pass"
    assert not (workspace.root / "evals/_history").exists()


def test_an_advisory_lane_reports_a_failure_and_does_not_block(workspace):
    branch_off(lay_out(workspace, with_setting("advisory = true")))
    change(workspace)
    result = gate(workspace)
    assert (result.code, result.verdict) == (0, "fail")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["smoke", "safety"]', '["smoke"]'),
        ('["smoke", "safety"]', '["smoke", "safety"]\nadvisory = true'),
        ('["smoke", "safety"]', '["smoke"]\nwatch = ["notes.md"]'),
        ('on = "pull_request"', 'on = "manual"\nadvisory = true'),
        ("[lanes.pull-request]", "[lanes.renamed]\nadvisory = true"),
    ],
)
def test_a_change_cannot_loosen_its_own_lane(workspace, old, new):
    branch_off(lay_out(workspace))
    workspace.replace("proctor.toml", old, new)
    change(workspace)
    for lane in ["pull-request", *["renamed"] * ("renamed" in new)]:
        result = gate(workspace, lane=lane)
        assert result.code == 1
        assert "stricter lane applies" in result.text


def test_a_push_that_changes_nothing_watched_reuses_a_failure(workspace):
    branch_off(lay_out(workspace, WATCHING))
    change(workspace)
    assert gate(workspace).json["agent_calls"] > 0
    assert gate(workspace).json["agent_calls"] > 0, "asking again in a terminal measures again"
    change(workspace, "notes.md")
    again = gate(workspace)
    assert (again.code, again.json["agent_calls"], again.statuses["leak"]) == (1, 0, "failed")
    change(workspace, text=GOOD + "!")
    assert gate(workspace).verdict == "pass"


def test_running_a_job_again_does_not_roll_the_dice_again(workspace, monkeypatch):
    branch_off(lay_out(workspace))
    change(workspace)
    pull_request(monkeypatch, workspace)
    assert [gate(workspace).json["agent_calls"] > 0 for _ in range(2)] == [True, False]


def test_a_committed_verdict_is_not_believed(workspace):
    branch_off(lay_out(workspace, WATCHING))
    change(workspace)
    gate(workspace)
    [kept] = (workspace.root / ".proctor/verdicts").glob("*.json")
    workspace.replace(kept, '"verdict":"fail"', '"verdict":"pass"')
    workspace.git("add", "--force", kept)
    workspace.commit()
    assert gate(workspace).code == 1


def test_main_stays_red_after_a_push_that_changes_nothing_watched(workspace, monkeypatch):
    before = branch_off(lay_out(workspace, WATCHING.replace('"pull_request"', '"push"')))
    for name, calls in (("prompt.md", True), ("notes.md", False)):
        github_event(monkeypatch, workspace, "push", {"before": before}, GITHUB_REF="refs/heads/main")
        before = change(workspace, name)
        result = gate(workspace)
        assert (result.code, result.json["agent_calls"] > 0) == (1, calls)


def test_a_relevant_change_without_its_label_is_not_green(workspace, monkeypatch):
    branch_off(lay_out(workspace, with_setting('label = "Run-Evals"', WATCHING)))
    change(workspace, "notes.md")
    pull_request(monkeypatch, workspace)
    assert gate(workspace).verdict == "not-needed"
    workspace.replace("proctor.toml", 'label = "Run-Evals"', "")
    change(workspace, text=GOOD + "!")
    pull_request(monkeypatch, workspace, labels=["other"])
    result = gate(workspace)
    assert (result.code, result.json["agent_calls"]) == (3, 0)
    assert 'adds the label "Run-Evals"' in result.text
    pull_request(monkeypatch, workspace, labels=["other", "run-evals"])
    assert gate(workspace).statuses == {"late": "passed", "leak": "passed"}


def test_an_override_covers_one_commit_and_never_a_failure(workspace, monkeypatch):
    branch_off(lay_out(workspace, with_setting('label = "evals"')))
    label = f"proctor-override-{change(workspace)[:12]}"
    pull_request(monkeypatch, workspace)
    assert label in gate(workspace).text
    pull_request(monkeypatch, workspace, labels=[label])
    result = gate(workspace)
    assert (result.code, result.verdict) == (0, "warn")
    assert "overrode" in result.text
    pull_request(monkeypatch, workspace, labels=[label, "evals"])
    assert gate(workspace).code == 1
    change(workspace, text=LEAKY + "!")
    pull_request(monkeypatch, workspace, labels=[label])
    assert gate(workspace).code == 3


def test_a_fork_with_no_key_is_an_error_that_says_what_a_maintainer_can_do(workspace, monkeypatch):
    provider = '[providers.paid]\nprotocol = "openai"\nbase_url = "http://127.0.0.1:9"\nkey_env = "PAID_KEY"\n'
    lay_out(workspace, f'{LANES}{provider}[roles]\nagent = "paid:small"\n')
    workspace.write("bot.py", "async def answer(question, context):\n return (await context.model().chat('Hi')).text")
    branch_off(workspace)
    change(workspace, text=GOOD + "!")
    pull_request(monkeypatch, workspace, source="stranger/bot", PAID_KEY="")
    result = gate(workspace)
    assert result.code == 3
    assert "PAID_KEY" in result.text
    assert "pushes it to a branch" in result.text
    assert not list((workspace.root / ".proctor").glob("verdicts/*")), "an error is never reused"


def test_an_edited_workflow_stops_ci_and_only_warns_a_terminal(workspace, monkeypatch):
    branch_off(lay_out(workspace, WATCHING))
    workspace.replace(WORKFLOW, "gate --lane pull-request", "gate --lane pull-request --base HEAD")
    workspace.commit()
    local = gate(workspace)
    assert (local.code, local.verdict) == (0, "not-needed")
    assert "its base is replaced" in local.text
    assert workspace.proctor("run").code == 0
    pull_request(monkeypatch, workspace)
    assert gate(workspace).code == 2
    assert workspace.proctor("gate", "orders").code == 2


def test_a_lane_works_before_its_workflow_is_written(workspace):
    lay_out(workspace).commit()
    result = gate(workspace)
    assert result.verdict == "pass"
    assert "proctor ci init" in result.text


def test_a_missing_baseline_is_left_to_the_lane_that_records(workspace):
    lay_out(workspace).commit()
    assert 'The lane "nightly" records one' in " ".join(gate(workspace).text.split())


def test_a_lane_refuses_a_selection_and_a_misspelt_name(workspace):
    branch_off(lay_out(workspace))
    assert gate(workspace, "--only", "late").code == 2
    assert 'Did you mean "nightly"' in gate(workspace, lane="nigthly").text


def test_resuming_keeps_the_lane(workspace):
    branch_off(lay_out(workspace, with_setting("advisory = true")))
    change(workspace)
    gate(workspace)
    result = workspace.reported("gate", "--resume")
    assert (result.code, result.json["verdict"], result.json["lane"]) == (0, "fail", "pull-request")
