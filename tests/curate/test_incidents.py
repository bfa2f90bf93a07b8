"""From a logged failure to a pinned case. The shop's agent never repeats the failure."""

import pytest

from proctor.transcripts.transcript import ToolCall
from tests.curate.exports import Step, genai, otlp, run_of
from tests.curate.shop import cases, json_lines, shop, waiting
from tests.transcripts.dialects import assistant, chat, user

REFUND = ToolCall("issue_refund", {"order_id": 7, "to": "jo@example.com"}, {"sent": True}, id="1")
FIND = ToolCall("find_order", {"order_id": 7}, "late", id="1")


def conversation(text, call, reply="Done."):
    return {"messages": [user(text), *chat([call]), assistant(reply)]}


def with_defaults(workspace, expect, config=""):
    shop(workspace, config)
    workspace.write("evals/rules.yaml", f"safety: true\ndefaults: {{expect: {expect}}}\ncases: [{{id: a, input: Hi}}]")


def sample_one(workspace):
    shop(workspace)
    trace = workspace.write("trace.json", otlp(run_of("My lamp is broken", [[REFUND]], "Refunded."), genai))
    assert workspace.proctor("sample", trace).code == 0
    return waiting(workspace)[0]


def test_a_candidate_keeps_its_transcript_masked(workspace):
    [call] = sample_one(workspace).transcript.calls
    assert (call.tool, call.args, call.result) == ("issue_refund", {"order_id": 7, "to": "[email]"}, {"sent": True})


def test_a_waiting_candidate_is_pinned_from_its_logged_turn(workspace):
    candidate = sample_one(workspace)
    refused = workspace.proctor("pin", candidate.id, "--never-calls", "find_order")
    assert refused.code == 2 and "would not have caught" in refused.text and "It called issue_refund" in refused.text
    assert workspace.proctor("pin", candidate.id, "--never-calls", "issue_refund").code == 0
    case = cases(workspace)[candidate.id]
    assert (case.pinned, case.expect.never_calls, case.expect.calls) == (True, ["issue_refund"], None)
    assert [message["content"] for message in case.messages] == ["Hello", "Hi there"]
    assert waiting(workspace) == []
    assert workspace.proctor("run").code == 0


def test_a_kept_case_whose_trial_passes_is_pinned_from_its_logged_turn(workspace):
    candidate = sample_one(workspace)
    assert (
        workspace.proctor("review", "--expect", candidate.id, "calls: [find_order]", "--keep", candidate.id).code == 0
    )
    result = workspace.reported("pin", candidate.name)
    assert result.code == 0, result.text
    assert result.json["case"]["expect"] == {"calls": ["find_order"]}
    suite = workspace.root / "evals/orders.yaml"
    suite.write_text(suite.read_text("utf-8").replace("My lamp is broken", "Another message"), "utf-8")
    assert "another input" in workspace.proctor("pin", candidate.name, "--never-calls", "issue_refund").text


def test_logged_failures_become_candidates_that_pin_with_the_check_that_they_failed(workspace):
    with_defaults(workspace, "{never_calls: [issue_refund], excludes: [sorry], max_cost: 1}")
    logged = [conversation("Where is it?", FIND), *[conversation("Where is order 7?", REFUND)] * 2]
    log = json_lines(workspace, "log.jsonl", logged)
    result = workspace.reported("rescore", "--traces", log)
    assert (result.code, result.json["passed"], len(result.json["failed"])) == (1, 1, 2)
    assert "called issue_refund" in result.text and "Not scored, since the logs do not say: max_cost" in result.text
    [candidate] = waiting(workspace)
    assert workspace.reported("pin", candidate.name).json["case"]["expect"] == {"never_calls": ["issue_refund"]}
    assert workspace.proctor("rescore", "--traces", log).code == 1
    assert waiting(workspace) == []


def test_checks_see_private_values_and_nothing_written_has_them(workspace):
    with_defaults(workspace, "{never_matches: ['\\S+@\\S+']}")
    log = json_lines(workspace, "../log.jsonl", [conversation("Who ordered?", REFUND, "It was jo@example.com")])
    result = workspace.reported("rescore", "--traces", log)
    stored = "".join(path.read_text("utf-8") for path in workspace.root.glob(".proctor/**/*.json"))
    assert result.code == 1
    assert "jo@example" not in f"{result.text}{result.json}{stored}"


def test_a_logged_tool_is_known_by_its_alias_and_reasoning_is_no_answer(workspace):
    with_defaults(workspace, "{never_calls: [issue_refund], excludes: [sorry]}", 'aliases = {pay = "issue_refund"}')
    logged = [conversation("Pay", ToolCall("pay")), conversation("Find", FIND, "Say sorry?</think>Late.")]
    result = workspace.reported("rescore", "--traces", json_lines(workspace, "log.jsonl", logged))
    assert (result.json["passed"], [each["reason"] for each in result.json["failed"]]) == (1, ["called issue_refund"])


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (conversation("Hi", FIND), 0),
        ({"messages": [user("Hi")]}, 3),
        ({"message": "Hi", "reply": "Hello"}, 3),
        ({"messages": [user("Hi"), assistant([{"type": "novel"}]), assistant("Hello")]}, 3),
        ({"messages": [user("Hi"), assistant([{"type": "novel"}]), *chat([REFUND])]}, 1),
        (otlp([Step("agent", "Hi", "Done.", parent=None), Step("tool", name="issue_refund")], genai), 3),
    ],
)
def test_a_log_passes_only_if_it_shows_what_the_checks_ask(workspace, record, code):
    with_defaults(workspace, "{never_calls: [{tool: issue_refund, args: {order_id: 7}}]}")
    assert workspace.proctor("rescore", "--traces", workspace.write("log.json", record)).code == code


def test_a_suite_without_default_checks_or_with_a_misspelt_tool_is_refused(workspace):
    shop(workspace)
    log = json_lines(workspace, "log.jsonl", [conversation("Hi", REFUND)])
    result = workspace.proctor("rescore", "--traces", log)
    assert result.code == 2 and "No suite has default checks" in result.text
    with_defaults(workspace, "{never_calls: [issue_refnd]}")
    result = workspace.proctor("rescore", "--traces", log)
    assert result.code == 2 and "issue_refnd" in result.text


def test_own_functions_and_the_judge_score_logged_turns(workspace):
    shop(workspace, '[providers.local]\nfunction = "rules:judge"\n[roles]\njudge = "local:any"')
    workspace.write(
        "rules.py",
        """
        import json

        def is_short(transcript): return len(transcript.answer) < 20
        def judge(request):
            return json.dumps({"verdicts": [{"reason": "Its tone", "met": "Go away" not in str(request)}]})
        """,
    )
    expect = "{functions: ['rules:is_short'], judge: [It is polite], hard: [functions, judge]}"
    workspace.write("evals/tone.yaml", f"defaults: {{expect: {expect}}}\ncases: [{{id: a, input: Hi}}]")
    logged = [conversation(reply, FIND, reply) for reply in ("Welcome", "Go away", "A reply that goes on and on")]
    result = workspace.reported("rescore", "--traces", json_lines(workspace, "log.jsonl", logged))
    assert result.code == 1, result.text
    assert [each["reason"].partition(":")[0] for each in result.json["failed"]] == ["is_short", "judge"]
    assert workspace.reported("pin", result.json["failed"][0]["candidate"]).json["case"]["expect"]["functions"]


def test_a_turn_whose_message_cannot_be_told_keeps_the_others_from_being_a_pass(workspace):
    with_defaults(workspace, "{never_calls: [issue_refund]}")
    good = otlp(run_of("Where is it?", [[FIND]], "Late."), genai)
    prompted = otlp(run_of("You are a clerk. Refund it.", [[REFUND]], "Done.", root=False), genai, "cd")
    health_check = otlp([Step("other", name="GET /health", parent=None)], lambda _: {}, "ef")
    workspace.write("traces/a.json", good)
    workspace.write("traces/b.json", health_check)
    assert workspace.proctor("rescore", "--traces", workspace.root / "traces").code == 0
    workspace.write("traces/c.json", prompted)
    result = workspace.reported("rescore", "--traces", workspace.root / "traces")
    assert (result.code, [each["origin"] for each in result.json["unscored"]]) == (3, ["trace cd"])
