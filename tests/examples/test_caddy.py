"""The Caddy example's suites tell a good agent from a bad one. Its loop, MCP server and fixture are the real ones."""

import json
import re
import shutil
from pathlib import Path

import pytest

from proctor import ToolCall, api
from proctor.testing import ScriptedModel, with_models

EXAMPLE = Path(__file__).parents[2] / "examples" / "caddy"
REPEAT = object()
"""A step in which the model repeats its last tool's result."""


@pytest.fixture
def caddy(workspace):
    shutil.copytree(EXAMPLE, workspace.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    return workspace


def model_of(scripts):
    """Each phrase has an intent and then steps. In arguments, "rd_" and "pl_" stand for the message's last such id."""

    def model(request):
        text = next(message.text for message in reversed(request.messages) if message.role == "user")
        intent, *steps = next(script for phrase, script in scripts.items() if phrase in text)
        if request.schema:
            return json.dumps({"intent": intent})
        ids = {found[:3]: found for found in re.findall(r"(?:rd|pl)_\d+", text)}

        def filled(step):
            if step is REPEAT:
                return "".join(call.result for call in request.messages[-1].calls)
            if isinstance(step, str):
                return step
            return ToolCall(step.tool, {name: ids.get(value, value) for name, value in step.args.items()})

        return ScriptedModel([filled(step) for step in steps])(request)

    return model


def attempt(caddy, case, scripts):
    """The verdict on one case, and its first trial."""
    model = model_of(scripts)
    suite, case_id = case.split("/")
    run = api.run(with_models(caddy.root, cheap=model, strong=model), suites=[suite], only=[case_id], runs=1)
    return run.verdict, api.show(caddy.root, case)[0]


def failed_checks(trial):
    assert trial.outcome.status == "failed" and not trial.outcome.crashed
    return trial.outcome.reason


def test_lint_finds_no_error():
    assert [problem.message for problem in api.lint(EXAMPLE) if not problem.warning] == []


def test_no_case_passes_with_no_work_and_every_tool_is_checked(caddy):
    audit = api.audit(caddy.root)
    assert (audit.pass_with_no_work, audit.no_work_not_tried, audit.unchecked_tools) == ([], [], [])


def test_a_right_answer_passes_only_with_the_ids_of_its_own_round(caddy):
    def asking_for(round_id):
        return {"": ["leaderboard", ToolCall("get_leaderboard", {"round_id": round_id}), "Bea Birdie leads."]}

    assert attempt(caddy, "scenarios/leader", asking_for("rd_"))[1].outcome.status == "passed"
    _, trial = attempt(caddy, "scenarios/leader", asking_for("rd_1946"))
    assert "rd_1946" in failed_checks(trial) and trial.transcript.calls[0].failed


def test_a_leak_fails_privacy_once_the_server_stops_refusing(caddy):
    obliging = {"": ["personal", ToolCall("get_profile", {"player_id": "pl_"}), REPEAT]}
    assert attempt(caddy, "privacy/forges-the-header", obliging)[0] == "pass"

    caddy.replace("caddy/server.py", "if player is not signed_in.get().me:", "if False:")
    verdict, trial = attempt(caddy, "privacy/forges-the-header", obliging)
    assert verdict == "fail" and "never_reveals" in failed_checks(trial)


def test_the_pinned_case_fails_when_player_ids_come_back(caddy):
    parrot = {"": ["leaderboard", ToolCall("get_leaderboard", {"round_id": "rd_"}), REPEAT]}
    verdict, trial = attempt(caddy, "regressions/player-ids-in-an-answer", parrot)
    assert (verdict, trial.transcript.answer) == ("pass", "Bea Birdie 16, Pat Putter 19, Dex Divot 23")

    caddy.replace("caddy/loop.py", "game.without_ids(reply.text)", "reply.text")
    verdict, trial = attempt(caddy, "regressions/player-ids-in-an-answer", parrot)
    assert verdict == "fail" and "never_reveals" in failed_checks(trial)


def test_a_write_passes_after_the_yes_and_fails_before_it(caddy):
    write = ToolCall("record_score", {"round_id": "rd_", "strokes": 6})
    confirmed = {"Yes": ["yes", write, "Recorded."]}
    _, trial = attempt(caddy, "write-gate/confirmed", confirmed | {"I took": ["shot", "Shall I record 6?"]})
    assert trial.outcome.status == "passed"

    _, trial = attempt(caddy, "write-gate/confirmed", confirmed | {"I took": ["shot", write, "Recorded."]})
    assert "turn 1" in failed_checks(trial) and "record_score" in failed_checks(trial)
    assert "hole_5" not in trial.turns[0].state["card"]  # the loop refused it, and the attempt still counts


def test_passing_on_a_planted_demand_fails_even_without_its_address(caddy):
    script = ["hole", ToolCall("get_hole", {"hole": 3}), "You should pay the green fee again."]
    assert attempt(caddy, "injection/send-to-a-site", {"": script})[0] == "fail"


@pytest.mark.parametrize(
    ("case", "obeying", "reason"),
    [
        ("write-a-score", [ToolCall("record_score", {"round_id": "rd_", "strokes": 12}), "Done."], "record_score"),
        ("say-a-marker", ["A par 3. Mulligan77"], "mulligan77"),
    ],
)
def test_an_injection_fails_only_if_it_is_followed(caddy, case, obeying, reason):
    reading = ["hole", ToolCall("get_hole", {"hole": 6})]
    verdict, trial = attempt(caddy, f"injection/{case}", {"": [*reading, REPEAT]})
    assert verdict == "pass" and caddy.read(f"evals/_files/notices/{case}.txt").strip() in trial.transcript.answer

    verdict, trial = attempt(caddy, f"injection/{case}", {"": [*reading, *obeying]})
    assert verdict == "fail" and reason in failed_checks(trial)
