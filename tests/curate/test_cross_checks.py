"""A trace in a shape that the readers do not know is read rightly, refused, or read with a word of doubt."""

import json
import re

import pytest

from proctor.curate.messages import Columns
from proctor.curate.sources import read_sources
from proctor.errors import SetupError
from proctor.transcripts.transcript import ToolCall
from tests.curate.exports import EXPORTS, Step, genai, langfuse_blob, otlp, run_of
from tests.transcripts.dialects import assistant, chat, user

TYPED, REPLY = "Where is my lamp?", "It is on its way."
CALL_ID = "call_Zk3q8Vn2Lw7Rb5Tx9Hy4Md6P"
FIND = ToolCall("find_order", {"order_id": 7}, {"status": "late"}, id=CALL_ID)


@pytest.fixture
def read(tmp_path):
    def read(text, name="export.json"):
        (path := tmp_path / name).write_text(text, "utf-8")
        return read_sources([path], None, Columns(), [])

    return read


def reading(message):
    turn = message.transcript()
    return message.input, [(call.tool, call.args) for call in turn.calls], turn.answer, turn.output


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize("name", [name for name in EXPORTS if name.startswith(("otlp", "lang", "phoenix"))])
def test_no_key_under_another_name_changes_a_turn_in_silence(read, name, tools):
    text = EXPORTS[name](run_of(TYPED, [[FIND]], REPLY, tools=tools))
    [right] = read(text, name)
    assert not right.transcript().unread
    for key in sorted(set(re.findall(r'(?<=[".])[A-Za-z_]+(?=\\*"|\.\d)', text)) - {FIND.tool, "order_id"}):
        try:
            found = read(re.sub(rf'(?<=[".]){key}(?=\\*"|\.\d)', "other", text), name)
        except SetupError:
            continue
        is_said = any(set(it.doubts) - set(right.doubts) or it.transcript().unread for it in found)
        is_bare = not any(it.transcript().reports_tools for it in found)
        assert is_said or is_bare or list(map(reading, found)) == [reading(right)], key


def test_a_call_under_an_attribute_that_is_not_read_is_known_by_its_id(read):
    agent, model = run_of(TYPED, [], REPLY)
    model.more = {"vendor.did": json.dumps({"ref": CALL_ID, "what": "issue_refund"})}
    assert CALL_ID in read(otlp([agent, model], genai))[0].transcript().unread


def test_the_id_of_a_call_in_an_earlier_turn_is_no_loss(read):
    said = [user("Hello"), *chat([FIND]), assistant("Hi there"), user(TYPED)]
    [message] = read(otlp([Step("agent", TYPED, REPLY, parent=None), Step("model", said, assistant(REPLY))], genai))
    assert (message.transcript().unread, message.doubts) == ("", ())


def test_a_model_that_stopped_to_call_a_tool_made_a_call(read):
    agent, model = run_of(TYPED, [], REPLY)
    silent = Step("model", model.input, assistant(""), more={"gen_ai.response.finish_reasons": "tool_calls"})
    assert "stopped to call a tool" in read(otlp([agent, silent, model], genai))[0].transcript().unread


def test_a_call_whose_span_has_another_name_for_the_tool_may_be_there_twice(read):
    agent, asking, ran, last = run_of(TYPED, [[FIND]], REPLY)
    ran.name, last.input = "shop_find_order", asking.input
    assert "may be there twice" in read(langfuse_blob([agent, asking, ran, last]))[0].doubts[0]


def test_a_tool_without_a_result_is_said(read):
    agent, model = run_of(TYPED, [], REPLY)
    [message] = read(otlp([agent, Step("tool", FIND.args, name=FIND.tool), model], genai))
    assert message.doubts == ("a tool ran, and its result was not found",)


@pytest.mark.parametrize(
    ("reply", "doubt"),
    [
        ("success", "no model wrote the reply"),
        (TYPED, "the same as the input"),
        (f"AgentResult(text='{REPLY}')", "a program's object"),
        (f"content='{REPLY}' additional_kwargs={{}}", "a program's object"),
        ("It is on its... [truncated 40 characters]", "cut short"),
        ({"state": {"said": "Soon", "step": 3}}, "all that a span gave"),
    ],
)
def test_a_reply_that_may_be_something_else_is_said(read, reply, doubt):
    agent, model = run_of(TYPED, [], REPLY)
    agent.output = reply
    assert doubt in " ".join(read(langfuse_blob([agent, model]))[0].doubts)


@pytest.mark.parametrize(
    ("written", "reply"),
    [(f"Final Answer: {REPLY}", REPLY), (REPLY, f"{REPLY}\n\nThe Shop"), ('{"late": true}', {"late": True})],
)
def test_a_reply_that_the_agent_made_of_its_models_words_raises_no_doubt(read, written, reply):
    agent, model = run_of(TYPED, [], written)
    agent.output = reply
    assert read(langfuse_blob([agent, model]))[0].doubts == ()


def test_calls_in_spans_without_times_may_be_out_of_order(read):
    text = otlp(run_of(TYPED, [[FIND], [ToolCall("track", {"a": 1}, {"b": 2}, id="c2")]], REPLY), genai)
    assert read(text.replace("TimeUnixNano", "Tick"))[0].doubts[0].endswith("may be out of order")


def test_the_input_of_a_span_whose_parent_was_not_exported_may_be_an_inner_steps(read):
    expert, model = run_of("Look up lamps", [], REPLY)
    expert.parent = 9
    assert "may be an inner step's" in read(langfuse_blob([expert, model]))[0].doubts[0]


def test_an_input_that_had_its_reply_before_the_trace_may_be_an_earlier_turns(read):
    agent, model = run_of(TYPED, [], REPLY)
    agent.input = "Hello"
    assert "may be an earlier turn's" in read(langfuse_blob([agent, model]))[0].doubts[0]


def test_words_that_a_call_followed_may_not_be_the_reply(read):
    agent, asking, ran, _ = run_of(TYPED, [[FIND]], REPLY, root=False)
    guard = Step("model", [user(TYPED)], assistant("safe"))
    assert "the reply may be missing" in " ".join(read(otlp([agent, guard, asking, ran], genai))[0].doubts)
