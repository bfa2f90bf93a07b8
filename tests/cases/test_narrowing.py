"""Choosing cases by glob, tag, kind and last result, and the scores by tag and kind."""

import pytest

from proctor import api


def case(id, says="yes", **more):
    return {"id": id, "input": says, "expect": {"contains": ["yes"]}, **more}


@pytest.fixture
def project(workspace):
    workspace.agent("def answer(text): return text")
    orders = [
        case("late-1", kind="action", tags=["billing", "eu"]),
        case("late-2", "no", kind="refusal", tags=["billing"]),
        case("x[1]", kind="action"),
        case("x1", "no", known_failure="It always has."),
    ]
    workspace.write("evals/orders.yaml", {"floor": 0, "cases": orders})
    workspace.write("evals/faq.yaml", [case("hours", tags=["eu"])])
    workspace.write("evals/big.yaml", {"when": "sweep", "cases": [case("late-9", tags=["eu"])]})
    return workspace


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        (["--tag", "eu"], {"late-1", "hours"}),
        (["--tag", "eu", "--tag", "billing"], {"late-1", "late-2", "hours"}),
        (["--tag", "billing", "--kind", "action"], {"late-1"}),
        (["faq", "--tag", "eu"], {"hours"}),
        (["--only", "late-*"], {"late-1", "late-2"}),
        (["--only", "faq/*", "--only", "late-?", "--tag", "eu"], {"hours", "late-1"}),
        (["--only", "x[1]"], {"x[1]"}),
        (["--only", "big/*"], {"late-9"}),
        (["--only", "late-9"], {"late-9"}),
    ],
)
def test_the_cases_that_run(project, arguments, ids):
    assert set(project.reported("run", *arguments).cases) == ids


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--tag", "eu", "--tag", "biling"], 'Did you mean "billing"'),
        (["--kind", "refsal"], 'Did you mean "refusal"'),
        (["--only", "late-1", "--only", "early-*"], 'No selected case is "early-*"'),
        (["--tag", "eu", "--kind", "refusal"], "No selected case fits --tag eu --kind refusal"),
        (["--failed"], "needs an earlier run"),
    ],
)
def test_a_choice_that_finds_nothing_is_no_pass(project, arguments, words):
    result = project.proctor("run", *arguments)
    assert result.code == 2
    assert words in result.text


def test_failed_runs_the_new_failures_until_there_are_none(project):
    project.proctor("run")
    assert project.reported("run", "--failed").statuses == {"late-2": "failed"}
    project.agent("def answer(text): return 'yes'")
    assert list(api.run(project.root, failed=True).cases) == ["orders/late-2"]
    result = project.proctor("run", "--failed")
    assert result.code == 2
    assert "No case failed in the last run" in result.text


def test_held_out_cases_are_neither_run_again_nor_in_a_group(workspace):
    workspace.agent("def answer(text): return text")
    workspace.write("evals/a.yaml", {"held_out": 0.5, "cases": [case(f"c{n}", f"no {n}", kind="k") for n in range(12)]})
    whole = workspace.reported("run")
    tuned = {id for id, result in whole.cases.items() if not result.get("held_out")}
    assert 0 < len(tuned) < 12
    assert whole.json["suites"][0]["groups"][0]["cases"] == len(tuned)
    assert set(workspace.reported("run", "--failed").cases) == tuned


@pytest.mark.parametrize("command", ["run", "gate"])
def test_a_narrowed_run_says_so_in_every_report(project, command, tmp_path):
    result = project.reported(command, "--tag", "eu", "--report", tmp_path / "report.md")
    assert "narrowed by --tag eu" in result.text
    assert result.json["narrowed_by"] == ["--tag", "eu"]
    assert {suite["subset"] for suite in result.json["suites"]} == {"only"}
    assert f"proctor {command} faq orders --tag eu" in (tmp_path / "report.md").read_text()
    assert "PASS  2 chosen cases passed" in project.proctor("rescore").text


@pytest.mark.parametrize("arguments", [["--tag", "eu"], ["--kind", "action"], ["--failed"]])
def test_a_lane_cannot_be_narrowed(project, arguments):
    project.proctor("run")
    assert "decides which cases run" in project.proctor("gate", "--lane", "any", *arguments).text


def test_scores_by_kind_and_tag(project, tmp_path):
    result = project.reported("run", "orders", "--report", tmp_path / "report.md")
    assert [(one["by"], one["name"], one["cases"], one["mean"]) for one in result.json["suites"][0]["groups"]] == [
        ("kind", "refusal", 1, 0),
        ("tag", "billing", 2, 0.5),
        ("kind", "action", 2, 1),
        ("tag", "eu", 1, 1),
    ]
    assert "    lowest: kind refusal 0.00 (1 case)\n" in result.text
    assert "tag billing    0.50" in project.proctor("show", "--verbose").text
    assert "| `orders` | tag `billing` | 0.50" in (tmp_path / "report.md").read_text()
    project.proctor("board", "--out", tmp_path / "site")
    [page] = (tmp_path / "site").glob("run*/*.html")
    assert "Kinds and tags in orders" in page.read_text()


def test_shards_give_the_groups_of_the_whole_run(project, tmp_path):
    files = [tmp_path / f"{number}.json" for number in (1, 2)]
    for number, file in enumerate(files, 1):
        project.proctor("run", "--tag", "billing", "--shard", f"{number}/2", "--json", file)
    merged, whole = project.reported("merge", *files).json, project.reported("run", "--tag", "billing").json
    assert merged["suites"][0]["groups"] == whole["suites"][0]["groups"]
    assert merged["narrowed_by"] == ["--tag", "billing"]
