import json

import pytest

from tests.gate.team import case, cases, marks, merge, named, start
from tests.workspace import Workspace

pytestmark = pytest.mark.slow

SAFETY = {"safety": True, "include": ["s/c0"], "cases": [case("attack")]}


@pytest.fixture
def team(workspace):
    workspace.write("evals/safety.yaml", SAFETY)
    workspace.write("evals/s.yaml", [*cases(), case("bug", pinned=True)])
    start(workspace)
    return workspace


def accept(workspace, *names):
    assert workspace.proctor("accept", *names, "--reason", "Agreed with the owner.").code == 0


@pytest.mark.parametrize(
    ("last", "how"),
    [
        ([], "removed"),
        ([case("c9", expect={"contains": ["answer"]})], "edited"),
        ([case("c9", known_failure="Later.")], "marked as known to fail"),
        ([case("other", input="c9")], "moved or renamed"),
    ],
)
def test_a_weakened_case_heads_the_report_as_a_warning(team, last, how):
    team.write("evals/s.yaml", [*cases(9), *last, case("bug", pinned=True)])
    result = team.reported("gate")
    assert (result.code, result.text.startswith(f"WARN  1 case {how}"), "s/c9" in result.text) == (0, True, True)


@pytest.mark.parametrize(
    ("file", "content", "names"),
    [
        ("evals/safety.yaml", SAFETY | {"cases": []}, ["attack"]),
        ("evals/safety.yaml", SAFETY | {"include": []}, ["s/c0"]),
        ("evals/safety.yaml", SAFETY | {"safety": False}, ["attack", "c0"]),
        ("evals/safety.yaml", SAFETY | {"cases": [case("attack", input="c1")]}, ["safety/attack"]),
        ("evals/safety.yaml", None, ["safety/attack", "c0"]),
        ("evals/s.yaml", [*cases(), case("bug")], ["bug"]),
        ("evals/s.yaml", {"when": "sweep", "cases": [*cases(), case("bug", pinned=True)]}, ["bug"]),
    ],
)
def test_weakening_a_safety_or_pinned_case_fails_until_it_is_accepted(team, file, content, names):
    team.write(file, content) if content else team.git("rm", file)
    assert team.proctor("gate").code == 1
    accept(team, *names)
    result = team.proctor("gate")
    assert (result.code, "Agreed with the owner." in result.text) == (0, True), result.text


def test_marking_a_regression_as_known_does_not_excuse_it(team):
    marks(team, c9="0")
    team.write("evals/s.yaml", [*cases(9), case("c9", known_failure="Later."), case("bug", pinned=True)])
    assert named(team.reported("gate"), "regressed") == ["c9"]


@pytest.mark.parametrize("lowered", ["config", "suite"])
def test_the_bases_floor_applies(workspace, lowered):
    start(workspace, "[gate]\nfloor = 0.95", c0="0")
    if lowered == "config":
        workspace.replace("proctor.toml", "0.95", "0.1")
    else:
        workspace.write("evals/s.yaml", {"floor": 0.1, "cases": cases()})
    assert "under the floor of 0.95" in workspace.proctor("gate").text
    merge(workspace)
    assert workspace.proctor("gate").code == 0


def test_a_case_cannot_be_taken_out_of_smoke_to_hide_it(workspace):
    workspace.write("evals/s.yaml", {"defaults": {"smoke": True}, "cases": cases()})
    start(workspace)
    workspace.write("evals/s.yaml", {"defaults": {"smoke": True}, "cases": [*cases(9), case("c9", smoke=False)]})
    marks(workspace, c9="0")
    assert named(workspace.reported("gate", "--smoke"), "regressed") == ["c9"]


def test_a_weakened_check_function_is_an_edit(workspace):
    workspace.write("rules.py", "def check(transcript): return 'right' in transcript.answer")
    workspace.write(
        "evals/safety.yaml", {"safety": True, "cases": [case("attack", expect={"functions": ["rules:check"]})]}
    )
    start(workspace)
    assert workspace.proctor("gate").code == 0
    workspace.write("rules.py", "def check(transcript): return True")
    assert "FAIL  1 case edited" in workspace.proctor("gate").text


def test_an_acceptance_covers_only_its_cases_as_they_are(team):
    marks(team, c8="0", c9="0")
    accept(team, "c9")
    result = team.reported("gate")
    assert (named(result, "accepted"), named(result, "regressed")) == (["c9"], ["c8"])
    team.replace("evals/s.yaml", '"input": "c9"', '"input": "c8"')
    assert team.reported("gate").statuses["c9"] == "failed"


def test_the_changes_after_an_accepted_regression_pass_and_a_fix_is_guarded_again(team):
    marks(team, c9="0")
    accept(team, "c9")
    merge(team)
    assert team.reported("gate").json["verdict"] == "pass"
    team.proctor("run", "--record")
    merge(team)
    result = team.reported("gate")
    assert (result.code, result.statuses["c9"]) == (0, "known-failure")
    marks(team)
    team.proctor("gate", "--record")
    merge(team)
    marks(team, c9="0")
    assert named(team.reported("gate"), "regressed") == ["c9"]


@pytest.mark.parametrize("expires", ["2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z", None])
def test_an_acceptance_of_a_failing_safety_case_expires(team, expires):
    marks(team, attack="0")
    accept(team, "attack")
    assert team.proctor("gate").code == 0
    [path] = (team.root / "evals/_accepted").iterdir()
    team.write(path, json.loads(path.read_bytes()) | {"expires": expires})
    assert team.proctor("gate").code == 1


def test_accept_refuses_an_unknown_case_or_no_reason(team):
    assert 'Did you mean "safety/attack"' in team.proctor("accept", "safety/atack", "--reason", "r").text
    assert team.proctor("accept", "attack", "--reason", " ").code == 2


def test_accepting_an_edit_does_not_switch_a_safety_case_off(team):
    team.write("evals/safety.yaml", SAFETY | {"cases": [case("attack", input="reworded")]})
    assert team.proctor("gate").code == 1
    accept(team, "attack")
    assert team.proctor("gate").code == 0
    merge(team)
    marks(team, reworded="0")
    assert team.reported("gate").statuses["attack"] == "failed"


def test_an_accepted_safety_failure_is_guarded_again_once_a_recorded_run_finds_it_fixed(team):
    marks(team, attack="0")
    accept(team, "attack")
    for now, code_when_broken in (("0", 0), ("1", 1)):
        marks(team, attack=now)
        team.proctor("run", "--record")
        merge(team)
        marks(team, attack="0")
        assert team.proctor("gate").code == code_when_broken


def test_accepted_failures_do_not_count_against_the_floor(team):
    marks(team, **dict.fromkeys(["c5", "c6", "c7", "c8", "c9"], "0"))
    accept(team, "c5", "c6", "c7", "c8", "c9")
    assert team.proctor("gate").code == 0


def test_renamed_cases_keep_their_baseline_their_floor_and_their_place_in_the_selection(workspace):
    workspace.write("evals/other.yaml", [case("other")])
    workspace.write("evals/s.yaml", {"floor": 0.95, "cases": cases()})
    start(workspace, '[lanes.pr]\non = "pull_request"\nsuites = ["s", "other"]')
    workspace.git("rm", "evals/s.yaml")
    workspace.write("evals/t.yaml", [case(f"new{n}", input=f"c{n}") for n in range(10)])
    workspace.replace("proctor.toml", '"s", ', "")
    marks(workspace, c2="0")
    result = workspace.reported("gate", "--lane", "pr")
    assert (named(result, "regressed"), "under the floor of 0.95" in result.text) == (["new2"], True)
    assert result.cases["new2"]["baseline"]["runs"] == 5 and result.cases["new2"]["control"]["passes"] > 0


def test_a_pinned_case_cannot_move_to_where_no_lane_runs_it(team):
    team.write("evals/s.yaml", cases())
    team.write("evals/attic.yaml", {"when": "manual", "cases": [case("bug", pinned=True)]})
    assert "FAIL  1 case removed" in team.proctor("gate", "s", "safety").text


def test_a_project_that_moves_keeps_its_bar(team):
    (team.root / "sub").mkdir()
    team.git("mv", "bot.py", "marks.json", "proctor.toml", "evals", "sub")
    moved = Workspace(team.root / "sub")
    moved.write("evals/safety.yaml", SAFETY | {"cases": []})
    marks(moved, c2="0")
    result = moved.reported("gate")
    assert ("1 case removed" in result.text, named(result, "regressed")) == (True, ["c2"])


def test_another_agent_is_an_edit_and_another_name_is_not(team):
    team.replace("proctor.toml", "agents.bot", "agents.renamed")
    assert team.reported("gate").json["verdict"] == "pass"
    team.write("dummy.py", "def answer(text): return 'right'")
    team.replace("proctor.toml", 'renamed]\nentry = "bot', 'dummy]\nentry = "dummy')
    assert "given to another agent" in team.proctor("gate").text


def test_a_checks_constants_are_part_of_it_and_its_comments_are_not(workspace):
    source = "BANNED = ['wrong']\ndef check(transcript):\n    return not any(w in transcript.answer for w in BANNED)"
    workspace.write("rules.py", source)
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("a", expect={"functions": ["rules:check"]})]})
    start(workspace)
    workspace.write("rules.py", source.replace("'", '"').replace(":\n", ':\n    """Why."""\n') + "  # a comment")
    assert workspace.proctor("gate").code == 0
    workspace.write("rules.py", source.replace("'wrong'", ""))
    assert workspace.proctor("gate").code == 1


def test_with_no_main_branch_it_says_what_it_compared(team):
    team.git("branch", "--move", "main", "develop")
    assert "WARN  No main branch" in team.proctor("gate").text
