import pytest

from proctor.transcripts.answers import as_transcript
from proctor.transcripts.thinking import remove_thinking, without_thinking


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>Tuesday?</think>Friday.", "Friday."),
        ("\n<think>\nTuesday?\n</think>\n\n<think>No.</think>\nFriday.", "Friday."),
        ("Tuesday? No.\n</think>\n\nFriday.", "Friday."),
        ('Perhaps "Tuesday"</think>"Friday"', '"Friday"'),
        ("Well, <think>Tuesday?</think>Friday.", "Well, Friday."),
        ("<think>Tuesday, or", ""),
        ("<think>```python\nday = 2</think>Friday.", "Friday."),
        ('<think>Hm.</think>{"reason": "It ends in </think>."}', '{"reason": "It ends in </think>."}'),
    ],
)
def test_inline_reasoning_is_removed(text, answer):
    assert without_thinking(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "Models write `<think>` and then `</think>`.",
        "The <think> tag opens it.",
        "Like this:\n```\n<think>Hm.</think>\n```",
        '{"reason": "It says <think>Hm.</think> first."}',
    ],
)
def test_a_tag_that_is_part_of_the_answer_stays(text):
    assert without_thinking(text) == text


def said(content, **fields):
    return {"role": "assistant", "content": content, **fields}


@pytest.mark.parametrize(
    "returned",
    [
        "<think>Tuesday?</think>Friday.",
        "<thinking>Tuesday?</thinking>Friday.",
        "Tuesday?</thinking>Friday.",
        {"answer": "<think>Tuesday?</think>Friday."},
        [said([{"type": "reasoning", "text": "Tuesday?"}, {"type": "text", "text": "Friday."}])],
        [said("Friday."), said("Tuesday?", phase="commentary")],
        [{"role": "model", "parts": [{"text": "Tuesday?", "thought": True}, {"text": "Friday."}]}],
        {"candidates": [{"content": {"parts": [{"text": "Tuesday?", "thought": True}, {"text": "Friday."}]}}]},
        {"choices": [{"message": said("Friday.", reasoning_content="Tuesday?")}]},
        said([{"type": "thinking", "thinking": "Tuesday?"}, {"type": "text", "text": "Friday."}]),
    ],
)
def test_no_form_of_reasoning_is_left_in_what_an_agent_returns(returned):
    turn = as_transcript(returned)
    remove_thinking(turn)
    assert "Tuesday" not in repr((turn.messages, turn.output))
    assert "Friday." in (turn.answer or repr(turn.output))


def test_an_agents_own_field_for_its_reasons_stays():
    turn = as_transcript({"label": "late", "reasoning": "It is Friday."})
    remove_thinking(turn)
    assert turn.output == {"label": "late", "reasoning": "It is Friday."}


def test_geminis_messages_give_their_calls_and_results():
    turn = as_transcript(
        [
            {"role": "model", "parts": [{"function_call": {"name": "find", "args": {"id": 7}}, "tool_call": None}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"day": 5}}}]},
        ]
    )
    assert [(call.tool, call.args, call.result) for call in turn.calls] == [("find", {"id": 7}, {"day": 5})]
