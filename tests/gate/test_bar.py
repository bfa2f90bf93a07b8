import json

import pytest

from tests.gate.team import case, cases, marks, merge, named, start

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
