"""The commands still work from what the first release did not store. No model is there to be asked."""

import pytest

from proctor import api
from tests.formats.conftest import SAMPLES
from tests.formats.write_sample import BAD_EDIT, SAME_COMMIT

pytestmark = pytest.mark.parametrize("stored", SAMPLES[1:], indirect=True)


@pytest.fixture
def committed(stored, monkeypatch):
    for name, value in SAME_COMMIT.items():
        monkeypatch.setenv(name, value)
    stored.commit()
    return stored


def red_gate(stored):
    return next(path.stem for path in stored.root.glob(".proctor/why/*.db"))


@pytest.mark.workers
def test_kept_answers_make_a_refactor_free_with_no_key(committed):
    committed.replace("bot.py", "messages[-1]", "messages[len(messages) - 1]")
    gate = committed.reported("gate")
    assert gate.code == 0, gate.text
    assert gate.json["model_requests"]["live"] == 0
    assert all(case["untouched"] for case in gate.cases.values())


def test_a_red_gate_keeps_its_cause_and_both_sides(stored):
    assert [str(cause) for cause in api.find_run(stored.root, red_gate(stored)).causes] == ["prompt.md:2"]
    sides = stored.proctor("show", "orders/late", "--base", "--run", red_gate(stored)).text
    assert "It comes on Tuesday." in sides
    assert "It is on its way." in sides


def test_why_resumes_from_its_kept_trials(committed):
    committed.replace(*BAD_EDIT)
    why = committed.reported("why", "--max-requests", 0)
    assert why.json["resumed_trials"] > 0, why.text


def test_the_scoreboard_reads_every_run_and_the_audit(stored, tmp_path):
    board = stored.reported("board", "--transcripts", "--out", tmp_path / "board")
    assert (board.code, board.json["problems"]) == (0, [])
    assert "orders/late" in "".join(page.read_text(encoding="utf-8") for page in tmp_path.glob("board/**/*audit*"))


def test_a_candidate_is_pinned_from_its_logged_turn(stored):
    [waiting] = api.candidates(stored.root)
    pin = stored.proctor("pin", waiting.candidate.name, "--never-calls", "find_order")
    assert pin.code == 0, pin.text
    assert "Has order 55 shipped?" in stored.read("evals/orders.yaml")
