"""Frameworks tell a model what a tool gave in ways of their own. Each way ends as the call's result."""

import msgspec
import pytest

from proctor.models.chat import Reply
from proctor.models.formats import format_of
from proctor.traffic.trial import Turn
from proctor.transcripts.transcript import ToolCall, Transcript

CHAT = "/v1/chat/completions"
BODIES = {
    CHAT: lambda turns: {"messages": [{"role": role, "content": text} for role, text in turns]},
    "/v1/responses": lambda turns: {"input": [{"role": role, "content": text} for role, text in turns]},
    "/v1/messages": lambda turns: {"messages": [{"role": role, "content": text} for role, text in turns]},
    "/model/m/converse": lambda turns: {"messages": [{"role": r, "content": [{"text": t}]} for r, t in turns]},
    "/models/m:generateContent": lambda turns: {"contents": [{"role": r, "parts": [{"text": t}]} for r, t in turns]},
}
QUESTION = ("user", "Where is order 1?")
CALLING = ("assistant", "Calling tools: find_order")


def send(turn, turns, calls=(), path=CHAT):
    body = {"model": "m", **BODIES[path](turns)}
    exchange, _ = turn.begin(format_of(path).read_request(path, body), msgspec.json.encode(body))
    exchange.reply = Reply("", [ToolCall(tool, id=f"call-{tool}") for tool in calls])
    return exchange


def results(turn):
    return [(call.tool, call.result, call.failed) for step in turn.conversations.steps() for call in step]


def result_read_from(content):
    turn = Turn()
    send(turn, [QUESTION], ["find_order"])
    messages = [{"role": "tool", "tool_call_id": "call-find_order", "content": content}]
    turn.begin(format_of(CHAT).read_request(CHAT, {"model": "m", "messages": messages}), b"")
    return results(turn)[0][1:]


@pytest.mark.parametrize("path", BODIES)
def test_a_result_may_come_as_a_message_from_the_user(path):
    turn = Turn()
    send(turn, [QUESTION], ["find_order"], path)
    send(turn, [QUESTION, CALLING, ("user", "Observation:\n{'parcel': 2}")], ["final_answer"], path)
    assert results(turn) == [("find_order", {"parcel": 2}, False), ("final_answer", None, False)]


def test_an_error_in_such_a_message_fails_every_call_of_the_step():
    turn = Turn()
    send(turn, [QUESTION], ["find_order", "track_parcel"])
    send(turn, [QUESTION, CALLING, ("user", "Error:\nIt broke")])
    assert results(turn) == [("find_order", "Error:\nIt broke", True), ("track_parcel", "Error:\nIt broke", True)]


def test_the_task_of_a_sub_agent_is_no_result():
    turn = Turn()
    send(turn, [QUESTION], ["ask_the_depot"])
    send(turn, [("user", "An example"), ("assistant", "Its answer"), ("user", "Error: find out why")])
    assert results(turn) == [("ask_the_depot", None, False)]


def test_the_same_question_asked_again_is_no_result():
    turn = Turn()
    send(turn, [QUESTION], ["find_order"])
    send(turn, [QUESTION])
    assert results(turn) == [("find_order", None, False)]


def test_a_request_that_is_sent_again_brings_its_results_once():
    turn = Turn()
    send(turn, [QUESTION], ["find_order"])
    told = [QUESTION, CALLING, ("user", "Found it")]
    assert send(turn, told).results
    assert not send(turn, told).results


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("{'parcel': 'A', 'late': True, 'note': None}", {"parcel": "A", "late": True, "note": None}),
        ([{"type": "text", "text": "[{'sizes': (1, 2)}]"}], [{"sizes": [1, 2]}]),
        ('{"smile": "\\ud83d\\ude00 \\/"}', {"smile": "😀 /"}),
        ("{'when': datetime.date(2027, 1, 2)}", "{'when': datetime.date(2027, 1, 2)}"),
        ("['tis the season]", "['tis the season]"),
        ("[" * 5000 + "'deep'", "[" * 5000 + "'deep'"),
    ],
    ids=["dict", "in-a-block", "json", "an-object", "prose", "too-deep"],
)
def test_a_python_value_is_read_as_json_is(content, value):
    assert result_read_from(content) == (value, False)


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        ("Error executing tool: No such order.", True),
        ("Error invoking tool 'find_order' with kwargs {}", True),
        ("An error occurred while running the tool.", True),
        ("{'error': 'No such order.'}", True),
        ("{'error': None}", False),
        ("Error executing toolchain builds are listed below", False),
        ("Error rates fell by half", False),
    ],
)
def test_the_words_of_frameworks_for_a_tool_that_raised_mark_its_call(content, failed):
    assert result_read_from(content)[1] is failed


@pytest.mark.parametrize(("answer", "may_hide"), [("It is in hand.", False), ("It is in hand. So I hear.", True)])
def test_an_answer_given_through_a_tool_is_the_models_own_although_a_program_was_started(answer, may_hide):
    turn = Turn()
    turn.has_started_a_program = True
    send(turn, [QUESTION]).reply = Reply("", [ToolCall("final_answer", {"answer": "It is in hand."})])
    assert turn.may_hide_calls(answer) is may_hide


@pytest.mark.parametrize(
    ("tool", "args", "output", "is_a_call"),
    [
        ("final_result", {"label": "bug"}, {"label": "bug", "urgent": False}, False),
        ("final_result_Ticket", {"label": "bug"}, {"label": "bug"}, False),
        ("final_result", {"response": [1, 2]}, [1, 2], False),
        ("final_result", {"to": "ann"}, {"sent": True}, True),
        ("final_result", {}, {"sent": True}, True),
        ("send_email", {"to": "ann"}, {"to": "ann"}, True),
    ],
)
def test_pydantic_ais_typed_output_is_no_call_without_its_adapter_too(tool, args, output, is_a_call):
    turn = Turn()
    send(turn, [QUESTION]).reply = Reply("", [ToolCall(tool, args)])
    assert bool(turn.added_to(Transcript(output=output), {}, ()).calls) is is_a_call
