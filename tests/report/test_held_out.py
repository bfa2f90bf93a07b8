"""Held-out cases are scored, and nothing that could be tuned to reaches an everyday output."""

import json

import pytest

from proctor import Project

AGENT = """
    BROKEN = False

    def answer(text):
        return f"answer-to-{text}" if BROKEN else f"wanted-by-{text}"
"""


def write_suite(workspace, count, **marks):
    cases = [
        {"id": f"id{n}x", "input": f"q{n}x", "expect": {"equals": f"wanted-by-q{n}x"}} | marks for n in range(count)
    ]
    workspace.write("evals/orders.yaml", {"held_out": 0.4, "cases": cases})


def held_out(workspace):
    return {item.case.id: item.case.input for item in Project(workspace.root).selections.values() if item.held_out}


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT)
    write_suite(workspace, 8)
    workspace.proctor("run", "--record")
    workspace.replace("bot.py", "BROKEN = False", "BROKEN = True")
    return workspace


def test_the_share_is_stable_as_the_suite_grows_and_never_smoke(project):
    before = held_out(project)
    write_suite(project, 400)
    after = held_out(project)
    assert before and before == {id: text for id, text in after.items() if int(id[2:-1]) < 8}
    assert 130 < len(after) < 190
    write_suite(project, 8, smoke=True)
    assert not held_out(project)


@pytest.mark.parametrize("command", [["run"], ["gate"], ["rescore"]])
def test_reports_give_the_gap_and_no_details(project, command, tmp_path):
    project.proctor("run")
    files = {option: tmp_path / option.strip("-") for option in ("--json", "--report", "--junit")}
    result = project.proctor(*command, *(part for pair in files.items() for part in pair))
    assert "held out 0.00: a gap of +0.00" in result.text and "answer-to-" in result.text
    for id, text in held_out(project).items():
        assert id not in result.text + files["--report"].read_text(encoding="utf-8")
        assert all(text not in file.read_text(encoding="utf-8") for file in files.values())


@pytest.mark.parametrize("command", [["list"], ["show"], ["prompt", "failures"], ["compare", "previous", "last"]])
def test_other_commands_do_not_name_them(project, command):
    project.proctor("run")
    result = project.reported(*command)
    assert result.code == 0 and "id" in result.text
    for id, text in held_out(project).items():
        assert id not in result.text and text not in result.text + str(result.json)


def test_show_needs_the_flag_even_for_a_run_from_before_the_case_was_held_out(project):
    id, text = held_out(project).popitem()
    project.proctor("run")
    assert project.proctor("show", id).code == 2
    assert text in project.proctor("show", id, "--held-out").text
    project.replace("evals/orders.yaml", '"held_out": 0.4', '"held_out": 0')
    project.proctor("run")
    write_suite(project, 8)
    assert text not in project.proctor("prompt", "failures").text
    assert project.proctor("show", id).code == 2


def test_show_needs_the_flag_where_another_file_of_the_suite_holds_rows_out(workspace):
    workspace.agent(AGENT)
    rows = [json.dumps({"id": f"id{n}x", "input": "q", "expect": {"contains": ["answer"]}}) for n in range(8)]
    workspace.write("evals/orders/rows.jsonl", "\n".join(rows))
    workspace.proctor("run")
    workspace.write("evals/orders/settings.yaml", {"held_out": 0.4})
    assert "is held out" in workspace.proctor("show", min(held_out(workspace))).text


def exported(project, *options):
    out = project.root.parent / "out"
    assert project.proctor("board", "--out", out, *options).code == 0
    return {path.relative_to(out).parts[0]: path.read_text(encoding="utf-8") for path in sorted(out.glob("*/*.html"))}


def test_the_board_quotes_no_case_that_was_held_out_after_its_run(project):
    project.replace("evals/orders.yaml", '"held_out": 0.4', '"held_out": 0')
    project.proctor("run")
    write_suite(project, 8)
    last_run = exported(project, "--transcripts")["runs"]
    assert "answer-to-" in last_run and not any(text in last_run for text in held_out(project).values())


def test_the_board_counts_those_that_moved_as_moved(project):
    project.proctor("run", "--record")
    page = exported(project)["compare"]
    assert f">0 cases scored the same. Not shown: {len(held_out(project))} held-out case" in page
