"""What a report leads with, what it leaves to --verbose, and how it fits a terminal."""

import os
import pty
import termios

import pytest

from proctor.report import markdown, outline, terminal
from proctor.results.findings import Finding
from tests.report.test_markdown import failed_run


@pytest.fixture
def project(workspace):
    workspace.agent("def answer(text):\n    return text")
    cases = [{"id": text, "input": text, "expect": {"equals": text}} for text in "abcde"]
    known = {"id": "old", "input": "x", "known_failure": "not built", "expect": {"equals": "y"}}
    workspace.write("evals/s.yaml", [known, *cases])
    return workspace


def test_a_suite_takes_one_line_and_its_statistics_take_verbose(project):
    plain, verbose = project.proctor("run").text, project.proctor("show", "--verbose").text
    assert "standard error" not in plain
    assert plain.count("is noise at this size") == 1
    assert "spread 0.41, standard error 0.167, pass^2 0.83" in verbose


def test_markdown_folds_the_statistics_away(project, tmp_path):
    project.proctor("run", "--report", tmp_path / "r.md")
    before, _, folded = (tmp_path / "r.md").read_text(encoding="utf-8").partition("<details><summary>Spread")
    assert "standard error" not in before
    assert "standard error 0.167" in folded.partition("</details>")[0]


def test_a_known_failure_is_never_the_next_thing_to_look_at(project):
    assert "proctor show" not in project.proctor("run").text


def test_a_green_gate_says_once_what_it_was_too_small_to_notice(project):
    project.proctor("run", "--record")
    text = project.proctor("gate").text
    assert text.count("too small to notice every case getting a little worse") == 1
    assert "noise at this size" not in text


def test_a_missed_floor_leads_to_a_case_of_that_suite_which_was_not_known_to_fail():
    run = failed_run(count=3)
    known, flaky, _ = run.suites[0].cases
    known.status, flaky.status = "known-failure", "flaky"
    run.findings = [Finding("known-failure", "info", "failed", [known.key]), Finding("floor", "fail", "Low.")]
    assert outline.next_commands(run) == [["why"], ["show", flaky.key, "--base"]]


def test_a_red_run_leads_to_no_case_that_does_not_block():
    run = failed_run()
    run.findings = [Finding("flaky", "info", "failed", list(run.cases)), Finding("cost", "fail", "Spending rose.")]
    assert outline.next_commands(run) == [["why"]]


def test_without_a_base_commit_there_is_no_edit_to_look_for():
    run = failed_run()
    run.comparison.base = None
    assert outline.next_commands(run) == [["show", "orders/case-0"]]
    assert "proctor why" not in markdown.render(run)


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_report_fits_its_width_and_loses_no_word(width):
    run = failed_run("a long reason ::error::x " * 7, count=3)
    fitted = terminal.render(run, width)
    assert max(map(len, fitted.splitlines())) <= width
    assert "".join(fitted.split()) == "".join(terminal.render(run).split())
    assert not any(line.lstrip().startswith("::") for line in fitted.splitlines())


def test_a_real_terminal_gives_its_width(project):
    project.proctor("run")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 44))
    project.spawn("show", stdout=theirs).wait()
    os.close(theirs)
    lines = os.read(ours, 10_000).decode().splitlines()
    os.close(ours)
    assert "noise at this size" in " ".join(" ".join(lines).split())
    assert max(map(len, lines[1:])) <= 44
