"""Marked text is planted in every place, runs end in every way, and all that is published is searched for it."""

import signal

import pytest

from proctor import Project
from proctor.board.addresses import run_page
from tests.board.endings import MARK, PROVIDER_FAULTS, stalled_run, write_suite
from tests.board.exporting import exported, page_text
from tests.board.serving import fetched, serving

pytestmark = pytest.mark.slow


def holding(files, *texts):
    return [(name, text) for name, content in files.items() for text in texts if text in name + content]


def published(workspace):
    history = {path.name: path.read_text(encoding="utf-8") for path in workspace.root.glob("evals/_history/*")}
    return exported(workspace) | history


@pytest.mark.parametrize("fault", PROVIDER_FAULTS)
def test_a_providers_fault_leaves_no_text_in_an_export_or_the_history(workspace, fake, fault):
    fake.answer = PROVIDER_FAULTS[fault]
    assert workspace.proctor("run", "--record", "--runs", 1).code in (1, 3)
    assert workspace.proctor("sweep", "--record", "--runs", 1).code in (0, 3)
    assert workspace.proctor("gate", "--record", "--runs", 1, "--base", "HEAD").code in (1, 3)
    files = published(workspace)
    assert holding(files, MARK) == []
    assert "pass" not in page_text(files["index.html"], "h1")
    assert holding(exported(workspace, "--transcripts"), MARK)


def test_a_spent_budget_leaves_none_and_reads_as_incomplete(workspace, fake):
    workspace.write("proctor.toml", workspace.read("proctor.toml") + "[budget]\ncalls = 5\n")
    assert workspace.proctor("run", "--record", "--concurrency", 1).code == 3
    files = published(workspace)
    assert holding(files, MARK) == []
    assert "incomplete" in page_text(files["index.html"], "main")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda ending: ending.name)
def test_a_run_that_does_not_end_leaves_none_and_says_so(workspace, fake, ending):
    with stalled_run(workspace, fake, 3, "run", "--record") as process:
        running = published(workspace)
        process.send_signal(ending)
        process.communicate()
    ended = published(workspace)
    assert holding(running, MARK) + holding(ended, MARK) == []
    for page in ("index.html", "runs.html"):
        assert "running" in page_text(running[page], "main")
        assert "did not end" in page_text(ended[page], "main")
    assert workspace.finish("run", "--resume").code == 0
    assert "did not end" not in "".join(exported(workspace).values())


@pytest.fixture
def explained(workspace, fake):
    """A baseline and its audit, and then a red gate whose cause has been found."""
    assert workspace.proctor("run", "--record", "--runs", 3).code == 0
    assert workspace.proctor("audit").code == 0
    workspace.commit()
    workspace.replace("bot.py", "BROKEN = False", f"BROKEN = True  # {MARK}")
    write_suite(workspace, 5)
    workspace.commit(f"Subject {MARK}")
    assert workspace.proctor("gate", "--record", "--runs", 1, "--base", "HEAD~1").code == 1
    assert workspace.proctor("why").code == 0
    return workspace


def test_a_red_gate_with_its_cause_and_an_audit_quote_nothing(explained):
    files = published(explained)
    assert holding(files, MARK) == []
    assert "bot.py:4" in page_text(files["index.html"], "main")
    assert f"+ BROKEN = True # {MARK}" in page_text(exported(explained, "--transcripts")["index.html"], "main")


def test_cases_that_were_held_out_since_are_on_no_page(explained):
    before = exported(explained, "--transcripts")
    with serving(explained) as address:
        write_suite(explained, 6, held_out=0.6)
        held = [item.case for item in Project(explained.root).selections.values() if item.held_out]
        marks = [text for case in held for text in (case.id, case.input)]
        assert {text for _, text in holding(before, *marks)} == set(marks)
        assert "id5x" in marks, "the case that the red change deleted"
        served = {name: fetched(address + name) for name in before if name.endswith(".html")}
    assert holding(served, *marks) == []
    assert holding(exported(explained), *marks) == []
    assert holding(exported(explained, "--transcripts"), *marks) == []


@pytest.mark.parametrize("suite", ["{broken", '{"cases": []}'], ids=["unreadable", "deleted"])
def test_a_case_that_is_not_there_today_stays_held_out(workspace, fake, suite):
    workspace.proctor("run", "--record", "--runs", 1)
    workspace.proctor("run", "--only", "id0x", "--only", "orders/id1x", "--runs", 1)
    write_suite(workspace, held_out=0.6)
    held = [id for id, case in workspace.reported("run", "--record", "--runs", 1).cases.items() if case.get("held_out")]
    workspace.write("evals/orders.json", suite)
    assert {"id0x", "id1x"} <= set(held)
    assert holding(exported(workspace, "--transcripts"), *held) == []


def test_a_slip_in_a_suite_does_not_show_what_the_open_board_had_held_out(workspace, fake):
    page = run_page(workspace.reported("run", "--runs", 1).json["id"])
    write_suite(workspace, held_out=0.6)
    with serving(workspace) as address:
        assert "id0x" not in fetched(address + page)
        workspace.write("evals/orders.json", "{broken")
        assert "id0x" not in fetched(address + page)
