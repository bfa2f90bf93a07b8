"""What excuses one failure excuses no other, and lasts as long as it should."""

import pytest

from tests.gate.team import AGENT, case, cases, marks, merge, named, start

pytestmark = [pytest.mark.workers, pytest.mark.slow]

TWO_CHECKS = {"contains": ["right"], "excludes": ["rude"]}


def accept_a_failure(workspace, **marked):
    workspace.write("evals/s.yaml", [*cases(9), case("c9", expect=TWO_CHECKS, **marked)])
    start(workspace)
    marks(workspace, c9="0")
    assert workspace.proctor("gate").code == 1
    assert workspace.proctor("accept", "s/c9", "--reason", "The wording is meant.").code == 0
    merge(workspace)


def test_a_case_that_main_fails_may_not_start_to_fail_another_check(workspace):
    workspace.write("evals/s.yaml", [*cases(9), case("c9", expect=TWO_CHECKS)])
    start(workspace, c9="0")
    assert workspace.proctor("gate").code == 0
    workspace.replace("bot.py", '"wrong answer"', '"rude answer"')
    assert named(workspace.reported("gate"), "regressed") == ["c9"]


@pytest.mark.parametrize("marked", [{}, {"pinned": True}], ids=["ordinary", "pinned"])
def test_an_accepted_case_may_not_start_to_fail_another_check(workspace, marked):
    accept_a_failure(workspace, **marked)
    assert workspace.proctor("gate").code == 0
    workspace.replace("bot.py", '"wrong answer"', '"rude answer"')
    assert workspace.proctor("gate").code == 1


def test_an_accepted_case_that_main_has_fixed_may_not_break_again(workspace):
    accept_a_failure(workspace)
    marks(workspace)
    merge(workspace)
    marks(workspace, c9="0")
    assert named(workspace.reported("gate"), "regressed") == ["c9"]


def test_rescoring_older_answers_does_not_spend_an_acceptance(workspace):
    accept_a_failure(workspace, pinned=True)
    workspace.git("switch", "main")
    assert workspace.proctor("rescore", "--record").code == 0
    workspace.commit()
    assert named(workspace.reported("gate"), "accepted") == ["c9"]


@pytest.mark.parametrize("floor", [{"floor": 0.7}, {"floor": 0, "min_recall": 0.7}], ids=["mean", "recall"])
def test_a_base_under_the_floor_does_not_excuse_a_further_fall(workspace, floor):
    labelled = [case(f"c{number}", expect={"label": "right answer"}) for number in range(10)]
    workspace.write("evals/s.yaml", {**floor, "cases": labelled})
    start(workspace, **{f"c{number}": "0" for number in range(4)})
    assert workspace.proctor("gate").code == 0
    marks(workspace, **{f"c{number}": "0" for number in range(10)})
    assert workspace.proctor("gate").code == 1


@pytest.mark.parametrize("config", ["[gate]\ncontrol = false", '[gate]\nsetup = "false"'], ids=["off", "broken"])
def test_with_no_base_to_run_the_baseline_shows_a_check_that_newly_fails(workspace, config):
    workspace.write("evals/s.yaml", [*cases(9), case("c9", expect=TWO_CHECKS)])
    start(workspace, config, c9="0")
    result = workspace.reported("gate")
    assert (result.code, result.cases["c9"]["runs"]) == (0, 1)
    workspace.replace("bot.py", '"wrong answer"', '"rude answer"')
    assert named(workspace.reported("gate"), "regressed") == ["c9"]


def test_a_case_that_main_fails_may_not_start_to_crash(workspace):
    start(workspace, c9="0")
    workspace.replace("bot.py", '"wrong answer"', "1 / 0")
    assert named(workspace.reported("gate"), "regressed") == ["c9"]


def test_checks_are_not_compared_with_a_base_that_only_crashes(workspace, monkeypatch):
    monkeypatch.setattr("tests.gate.team.AGENT", AGENT.replace('"wrong answer"', "1 / 0"))
    start(workspace, c9="0")
    workspace.replace("bot.py", "1 / 0", '"wrong answer"')
    result = workspace.reported("gate")
    assert result.code == 0
    assert result.cases["c9"]["control"]["runs"] < 10
