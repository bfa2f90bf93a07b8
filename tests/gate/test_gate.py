import json

import pytest

from tests.gate.team import case, cases, marks, merge, named, start, with_and_without_control
from tests.workspace import Workspace

pytestmark = pytest.mark.workers


@with_and_without_control
def test_a_clean_change_passes_at_one_call_a_case(workspace, config):
    start(workspace, config)
    result = workspace.reported("gate")
    assert (result.code, result.json["verdict"], result.json["agent_calls"]) == (0, "pass", 10)


@with_and_without_control
def test_broken_cases_block_and_are_named(workspace, config):
    start(workspace, config)
    marks(workspace, c2="0", c7="0")
    result = workspace.reported("gate")
    assert (result.code, named(result, "regressed")) == (1, ["c2", "c7"])
    assert "FAIL  2 cases regressed" in result.text
    assert "5/5 -> 0/" in result.text


@with_and_without_control
def test_one_unlucky_trial_does_not_block(workspace, config):
    start(workspace, config)
    marks(workspace, c2="01")
    result = workspace.reported("gate")
    assert (result.code, named(result, "flaky")) == (0, ["c2"])


def test_a_case_that_fails_in_the_baseline_too_is_listed_and_a_fix_is_shown(workspace):
    start(workspace, c0="0", c1="0")
    marks(workspace, c0="0")
    result = workspace.reported("gate")
    assert (result.code, named(result, "known-failure"), named(result, "fixed")) == (0, ["c0"], ["c1"])


def test_a_new_case_fails_only_if_reruns_confirm_that_it_mostly_does(workspace):
    start(workspace)
    workspace.write("evals/s.yaml", [*cases(), case("shaky"), case("unlucky"), case("bad")])
    marks(workspace, shaky="01", unlucky="0001", bad="10")
    result = workspace.reported("gate")
    assert result.code == 1
    assert named(result, "failed") == ["bad"]
    assert named(result, "flaky") == ["shaky", "unlucky"]
    assert result.cases["shaky"]["runs"] == 3
    assert "known_failure" in result.text


def test_a_safety_case_that_main_never_fails_fails_on_one_trial(workspace):
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("attack")]})
    start(workspace)
    marks(workspace, attack="101")
    result = workspace.reported("gate")
    assert result.code == 1
    assert result.statuses["attack"] == "failed"
    assert result.cases["attack"]["control"]["runs"] > 100


@pytest.mark.parametrize(
    ("on_main", "on_change", "code"),
    [("1" * 30 + "01", "101", 0), ("101", "0", 1), ("101", "10" * 40, 1), ("0", "0", 1)],
)
def test_a_safety_failure_that_main_shares_now_and_then_warns_if_it_is_no_worse(workspace, on_main, on_change, code):
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("attack")]})
    start(workspace, attack=on_main)
    marks(workspace, attack=on_change)
    result = workspace.proctor("gate")
    assert result.code == code
    assert result.text.startswith("WARN  1 case failed though safety or pinned, as main does") == (code == 0)


def test_main_stays_red_while_a_safety_case_fails_now_and_then(workspace):
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("attack")]})
    start(workspace, attack="101")
    assert workspace.proctor("gate").code == 0
    workspace.git("switch", "main")
    assert workspace.proctor("gate").code == 1


def test_a_floor_that_the_base_misses_too_warns_after_three_whole_rounds(workspace):
    start(workspace, **dict.fromkeys(["c0", "c1", "c2", "c3"], "0"))
    result = workspace.reported("gate")
    assert result.json["verdict"] == "warn"
    assert "under the floor of 0.70. The base, at 0.60, is under it too." in result.text
    assert min(case["runs"] for case in result.cases.values()) == 3
    workspace.git("switch", "main")
    assert workspace.proctor("gate").code == 1


def test_a_floor_that_is_missed_by_noise_warns(workspace):
    start(workspace, c0="0", c1="0", c2="0")
    marks(workspace, c0="0", c1="0", c2="0", c3="01")
    result = workspace.reported("gate")
    assert result.json["verdict"] == "warn"
    assert "is within noise of that" in result.text


def test_new_cases_that_sink_a_suite_fail_its_floor(workspace):
    start(workspace)
    workspace.write("evals/s.yaml", [*cases(), *(case(f"n{n}", known_failure="Later.") for n in range(5))])
    marks(workspace, **{f"n{n}": "0" for n in range(5)})
    assert workspace.proctor("gate").text.startswith("FAIL  The mean of s is 0.67")


def test_the_smoke_cases_meet_the_floor_as_one_suite(workspace):
    workspace.write("evals/s.yaml", {"defaults": {"smoke": True}, "cases": cases()})
    start(workspace, weak="0")
    workspace.write("evals/small.yaml", [case("weak", smoke=True, known_failure="Not built yet.")])
    assert workspace.proctor("gate", "--smoke").code == 0
    assert workspace.proctor("gate").code == 1


@pytest.mark.parametrize(("setting", "code"), [("", 3), ('undecided = "warn"', 0), ('undecided = "block"', 1)])
def test_an_undecided_case_is_an_error_unless_the_config_says_otherwise(workspace, setting, code):
    start(workspace, f"[gate]\nreruns = 0\n{setting}")
    marks(workspace, c2="0")
    result = workspace.reported("gate")
    assert result.code == code
    assert named(result, "undecided") == ["c2"]
    assert "more trials would decide" in result.text


def test_a_case_that_main_has_fixed_since_its_baseline_cannot_be_broken_again(workspace):
    start(workspace, c2="0")
    marks(workspace)
    merge(workspace)
    marks(workspace, c2="0")
    assert named(workspace.reported("gate"), "regressed") == ["c2"]


def test_two_sides_that_both_pass_nothing_are_an_error(workspace, monkeypatch):
    start(workspace)
    monkeypatch.setenv("BAD_DAY", " ".join(case["id"] for case in cases()))
    assert workspace.proctor("gate").code == 3


def test_errors_that_the_base_shares_are_made_again_and_pass(workspace):
    start(workspace, **{case["id"]: "E11" * 20 for case in cases()})
    result = workspace.reported("gate")
    assert result.code == 0
    assert result.json["suites"][0]["mean"] == 1


@with_and_without_control
def test_errors_that_the_base_does_not_share_count_against_the_change(workspace, config):
    workspace.write("evals/s.yaml", cases(100))
    start(workspace, config)
    marks(workspace, c2="EE1" * 40)
    result = workspace.reported("gate")
    assert result.code == (3 if config else 1)
    assert result.statuses["c2"] == ("undecided" if config else "regressed")


def test_a_safety_check_that_breaks_on_one_answer_is_not_made_good_by_another_trial(workspace):
    workspace.write("rules.py", "def check(transcript): return {'right answer': True}[transcript.answer]")
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("a", expect={"functions": ["rules:check"]})]})
    start(workspace)
    marks(workspace, a="101")
    assert workspace.proctor("gate").code == 3


def test_an_answer_that_the_agent_has_cached_confirms_nothing(workspace, tmp_path, monkeypatch):
    workspace.agent("""
        import functools, os, pathlib
        @functools.cache
        def answer(text):
            slip = pathlib.Path(os.environ.get("ONE_SLIP", "."))
            if text == "c2" and not slip.exists():
                slip.touch()
                return "wrong"
            return "right"
    """)
    workspace.write("evals/s.yaml", cases())
    workspace.proctor("run", "--record")
    workspace.commit()
    monkeypatch.setenv("ONE_SLIP", str(tmp_path / "slipped"))
    result = workspace.reported("gate")
    assert result.code == 0
    assert named(result, "flaky") == ["c2"]


def test_an_outage_is_an_error(workspace):
    start(workspace)
    marks(workspace, c2="E")
    assert workspace.proctor("gate").code == 3


def test_soft_drift_warns(workspace):
    workspace.agent("def answer(text): return dict.fromkeys('abcdefghij', 1)")
    workspace.write(
        "evals/s.yaml", [case(f"c{n}", expect={"fields": dict.fromkeys("abcdefghij", 1)}) for n in range(20)]
    )
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.replace("bot.py", "hij", "hi")
    result = workspace.reported("gate")
    assert (result.json["verdict"], "drifted down" in result.text) == ("warn", True)


def test_with_no_baseline_it_says_how_to_make_one(workspace):
    workspace.proctor("init")
    result = workspace.proctor("gate")
    assert (result.code, "no baseline" in result.text, "run --record" in result.text) == (0, True, True)


def test_a_recorded_run_has_its_commit_and_no_message_text(workspace):
    start(workspace, record=False, c0="0")
    workspace.write("notes.md", "Not committed.")
    assert workspace.proctor("run", "--record").code == 1
    [path] = (workspace.root / "evals/_history").iterdir()
    record = json.loads(path.read_bytes())
    assert (record["format"], record["commit"], record["dirty"]) == (1, workspace.git("rev-parse", "HEAD"), True)
    assert [record["suites"][0]["cases"][0][key] for key in ("mean", "runs")] == [0, 5]
    assert b"answer" not in path.read_bytes()


def test_a_change_cannot_bring_its_own_baseline(workspace):
    start(workspace)
    marks(workspace, c2="0")
    workspace.git("rm", "-r", "evals/_history")
    workspace.proctor("run", "--record")
    workspace.commit()
    assert named(workspace.reported("gate"), "regressed") == ["c2"]


def test_a_red_nightly_never_turns_green_by_itself(workspace):
    start(workspace)
    marks(workspace, c2="0")
    merge(workspace)
    workspace.git("switch", "--discard-changes", "main")
    for command in ("gate", "run", "gate", "run", "gate"):
        assert workspace.proctor(command, "--record").code == 1
        workspace.commit("Record")
    marks(workspace)
    assert workspace.reported("gate").cases["c2"]["baseline"] == {"passes": 5, "runs": 5}


def test_runs_recorded_on_two_branches_merge_and_pool(workspace):
    start(workspace)
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.git("switch", "main")
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.git("switch", "change")
    merge(workspace)
    assert workspace.reported("gate").cases["c0"]["baseline"] == {"passes": 15, "runs": 15}


def test_a_new_case_has_no_old_history_read_and_a_seldom_run_case_keeps_its_baseline(workspace):
    workspace.write("evals/_history/0.json", "The oldest file is damaged, so a gate that reads it says so.")
    workspace.write("evals/seldom.yaml", [case("rare")])
    start(workspace)
    [oldest] = (path for path in (workspace.root / "evals/_history").iterdir() if path.stem != "0")
    workspace.proctor("run", "s", "--record")
    [usual] = (path for path in oldest.parent.iterdir() if path.stem not in ("0", oldest.stem))
    for night in range(20):
        workspace.write(f"evals/_history/9{night}.json", usual.read_text())
    merge(workspace)
    workspace.write("evals/s.yaml", cases(11))
    result = workspace.reported("gate", "s")
    assert (result.code, result.cases["c10"]["is_new"], "_history/0.json" in result.text) == (0, True, False)
    assert workspace.reported("gate").cases["rare"]["baseline"] == {"passes": 5, "runs": 5}


def test_a_project_in_a_subfolder_on_a_merge_commit(tmp_path):
    workspace = Workspace(tmp_path / "repo/services/a bot")
    workspace.git("init", "--initial-branch=main", tmp_path / "repo")
    start(workspace)
    marks(workspace, c2="0")
    workspace.commit()
    workspace.git("switch", "--detach", "main")
    workspace.git("merge", "--no-ff", "--no-edit", "change")
    result = workspace.reported("gate", "--base", "main")
    assert (named(result, "regressed"), result.json["comparison"]["controlled"]) == (["c2"], True)


def test_a_baseline_that_is_not_pushed_names_the_fix(workspace):
    start(workspace)
    workspace.git("update-ref", "refs/remotes/origin/main", "main~")
    assert "behind your main. Push that, or give `--base main`" in " ".join(workspace.proctor("gate").text.split())
    assert "behind your main" not in workspace.proctor("gate", "--base", "main").text


def test_a_shallow_clone_names_the_fix(workspace, tmp_path):
    start(workspace)
    workspace.git("clone", "--depth=1", "--no-single-branch", workspace.root.as_uri(), tmp_path / "clone")
    result = Workspace(tmp_path / "clone").proctor("gate", "--base", "origin/main")
    assert (result.code, "fetch-depth" in result.text) == (2, True)


def test_a_damaged_history_file_is_named_and_a_newer_one_refused(workspace):
    workspace.write("evals/_history/9.json", '{"format": 1, "id": ')
    start(workspace)
    marks(workspace, c2="0")
    result = workspace.reported("gate")
    assert (named(result, "regressed"), "_history/9.json" in result.text) == (["c2"], True)
    workspace.write("evals/_history/9.json", {"format": 99})
    merge(workspace)
    result = workspace.proctor("gate")
    assert (result.code, "Upgrade Proctor" in result.text) == (2, True)
