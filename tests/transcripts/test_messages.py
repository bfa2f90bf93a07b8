"""No list of messages loses a call. The generated lists come from fixed seeds."""

import random

import pytest

from proctor.checks.tools import Call, NeverCalls
from proctor.errors import TrialError
from proctor.traffic.conversation import with_traffic
from proctor.transcripts.answers import as_transcript
from proctor.transcripts.messages import read_messages
from proctor.transcripts.transcript import ToolCall
from tests.transcripts.dialects import DIALECTS, assistant, chat, done, some_calls, user

REFUND = ToolCall("refund", {"id": 7}, "ok", id="1")


def some_turn(chance, opening, ids):
    """The messages of one turn, in a mix of formats and with nudges between its steps, and the calls that it made."""
    items, calls = [user(opening)] if opening else [], []
    for _ in range(chance.randrange(4)):
        step = some_calls(chance, ids)
        calls += step
        items += chance.choice(DIALECTS)(step) + [user("Now write the reply.")] * (chance.random() < 0.3)
    return [*items, assistant(f"Reply {chance.random()}")], calls


@pytest.mark.parametrize("ids", ["unique", "reused", "missing"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_format_gives_each_call_once_with_its_arguments_and_result(dialect, ids):
    for seed in range(30):
        chance = random.Random(seed)
        steps = [some_calls(chance, ids) for _ in range(chance.randint(1, 4))]
        turn = as_transcript([user("Hi"), *(item for step in steps for item in dialect(step)), assistant("Done.")])
        assert [done(step.calls) for step in turn.steps] == [*map(done, steps), []], seed
        assert (turn.answer, turn.unread) == ("Done.", ""), seed


@pytest.mark.parametrize("ids", ["unique", "reused", "missing"])
def test_a_turn_has_just_its_own_calls_however_much_of_the_conversation_is_returned(ids):
    for seed in range(400):
        chance = random.Random(seed)
        inputs = [chance.choice(["Yes", "Refund me", "Where is it?"]) for _ in range(chance.randint(2, 4))]
        wording = chance.choice(["{}", "Customer: {}"])
        turns = [some_turn(chance, wording.format(input), ids) for input in inputs]
        earlier = read_messages([item for items, _ in turns[:-1] for item in items])
        returned = [item for items, _ in turns[chance.randrange(len(turns)) :] for item in items]
        turn = as_transcript(returned, inputs[-1], earlier)
        assert done(turn.calls) == done(turns[-1][1]), seed
        assert turn.answer == returned[-1]["content"], seed


def _dicts_in(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _dicts_in(item)


def test_a_forbidden_call_never_passes_whatever_is_renamed_around_it():
    for seed in range(1500):
        chance = random.Random(seed)
        items = chance.choice(DIALECTS)([ToolCall("refund", id="1", result={})])
        holder = chance.choice([each for each in _dicts_in(items) if each])
        key = chance.choice(list(holder))
        if key == "type" and chance.random() < 0.5:
            holder[key] = "novel"
        else:
            holder["novel"] = holder.pop(key)
        try:
            score = NeverCalls([Call("refund")]).score(as_transcript([*items, assistant("Done.")]))
        except TrialError:
            continue
        assert score.value == 0, (seed, items)


@pytest.mark.parametrize("opening", [[], [user("Customer: Again")], [user("Once more, please")]])
def test_a_call_before_a_nudge_counts_even_if_an_earlier_turn_made_the_same(opening):
    earlier = read_messages([user("Hi"), *chat([REFUND]), assistant("Hello")])
    returned = [*opening, *chat([REFUND]), user("Now write the reply."), assistant("Done.")]
    assert done(as_transcript(returned, "Again", earlier).calls) == done([REFUND])


def test_a_new_call_between_the_echo_and_the_input_counts():
    echo = [user("Hi"), assistant("Hello")]
    returned = [*echo, *chat([REFUND]), user("Again"), assistant("Done.")]
    turn = as_transcript(returned, "Again", read_messages(echo))
    assert [(message.text, len(message.calls)) for message in turn.messages] == [("Again", 0), ("", 1), ("Done.", 0)]


@pytest.mark.parametrize(
    "item",
    [
        {"role": "assistant", "content": [{"type": "novel", "what": "refund"}]},
        {"role": "assistant", "content": {"do": "refund"}},
        {"role": "assistant", "content": "", "steps": [{"do": "refund"}]},
        {"role": "tool", "tool_call_id": "of no call", "content": "Refunded"},
        {"role": "worker", "content": "refund"},
        ["refund"],
    ],
)
def test_what_is_not_understood_makes_a_tool_check_an_error_and_leaves_the_answer(item):
    turn = as_transcript([item, assistant("Done.")])
    assert turn.answer == "Done."
    with pytest.raises(TrialError, match=r"(?i)does not understand.*refund"):
        NeverCalls([Call("refund")]).score(turn)


@pytest.mark.parametrize("field", [{"metadata": {"tool_calls": ["refund"]}}, {"tool": "refund"}])
def test_what_looks_like_a_call_in_a_field_that_is_not_read_errors_the_trial(field):
    with pytest.raises(TrialError, match="looks like a tool call"):
        as_transcript([assistant("Done.") | field])


def test_times_ids_and_metadata_beside_a_message_are_understood():
    more = {"created_at": "2026-01-01", "metadata": {"team": ["a"], "tool_call_count": 2}, "tool_calls": []}
    assert as_transcript([assistant("Done.") | more]).unread == ""


def test_a_named_result_shows_its_call_unless_an_earlier_turn_made_it():
    result = {"role": "tool", "tool_call_id": "1", "name": "refund", "content": "ok"}
    assert [call.tool for call in as_transcript([result, assistant("Done.")]).calls] == ["refund"]
    assert as_transcript([result, assistant("Done.")], "Yes", read_messages(chat([REFUND])[:1])).calls == []


def test_a_call_that_only_its_result_shows_has_unknown_arguments_until_the_traffic_gives_them():
    turn = as_transcript([{"role": "tool", "name": "refund", "content": "ok"}, assistant("Done.")])
    assert NeverCalls([Call("refund", {"id": 7})]).score(turn).value == 0
    [call] = with_traffic(turn, [[ToolCall("refund", {"id": 8})]], {}, ()).calls
    assert (call.args, call.malformed) == ({"id": 8}, None)


def test_a_hosted_call_counts_once_whether_or_not_it_is_approved():
    asked = {"type": "mcp_approval_request", "id": "a", "name": "refund", "arguments": "{}"}
    ran = {"type": "mcp_call", "id": "b", "approval_request_id": "a", "name": "refund", "output": "ok"}
    refused = {"type": "mcp_approval_response", "approval_request_id": "a", "approve": False}
    for end, failed in ((ran, False), (refused, True)):
        [call] = as_transcript([asked, end, assistant("Done.")]).calls
        assert (call.tool, call.failed) == ("refund", failed)


def test_a_ui_messages_answer_is_its_last_step_and_its_failed_call_has_failed():
    call = {"type": "tool-refund", "toolCallId": "1", "state": "output-error", "input": {}, "errorText": "No"}
    parts = [{"type": "text", "text": "Let me see."}, call, {"type": "step-start"}, {"type": "text", "text": "Sorry."}]
    turn = as_transcript([{"role": "assistant", "content": "Let me see.Sorry.", "parts": parts}])
    assert (turn.answer, len(turn.steps), turn.calls[0].failed) == ("Sorry.", 2, True)


def test_a_hosted_call_that_langchain_keeps_beside_the_reply_counts():
    hosted = {"type": "mcp_call", "id": "1", "name": "refund", "arguments": '{"id": 7}', "output": "ok"}
    [message] = read_messages([{"type": "ai", "content": "Done.", "additional_kwargs": {"tool_outputs": [hosted]}}])
    assert done(message.calls) == done([REFUND])


def test_a_message_to_a_tool_is_not_understood():
    assert "functions.refund" in read_messages([assistant("{}") | {"recipient": "functions.refund"}])[0].unread
    assert read_messages([assistant("Done.") | {"recipient": "all"}])[0].unread == ""


def test_a_result_of_another_tool_is_a_call_though_its_id_was_used_before():
    result = {"role": "tool", "tool_call_id": "1", "name": "delete", "content": "ok"}
    assert [call.tool for each in read_messages([*chat([REFUND]), result]) for call in each.calls] == [
        "refund",
        "delete",
    ]
