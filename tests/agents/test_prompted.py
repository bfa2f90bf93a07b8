"""An agent that is only a prompt and a role."""

import pytest

from proctor import Reply, SetupError, api
from proctor.testing import ScriptedModel, with_models
from proctor.transcripts.transcript import ToolCall
from tests.agents.shops import FIND, SHOP


def ask(workspace, prompt, model, config="", **case):
    workspace.write("p.md", prompt)
    workspace.write("proctor.toml", f'[agents.bot]\nprompt = "p.md"\n{config}')
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "expect": {"contains": ["ok"]}, **case}]})
    return api.run(with_models(workspace.root, agent=model), runs=1)


@pytest.mark.parametrize(
    ("prompt", "input", "system", "message"),
    [
        ('Reply as {"label": "x"}.', "Hi", 'Reply as {"label": "x"}.', "Hi"),
        ("Sort: {{input}}", "Hi {{input}}", "", "Sort: Hi {{input}}"),
        ("{{ who }} has {{n}}", {"who": "Zoë", "n": [1]}, "", "Zoë has [1]"),
        ("You serve {{who}}.", {"who": "Ann", "question": "Hi"}, "You serve Ann.", "Hi"),
    ],
)
def test_the_input_fills_the_variables_and_the_rest_is_the_message(workspace, prompt, input, system, message):
    model = ScriptedModel("ok")
    assert ask(workspace, prompt, model, input=input).verdict == "pass"
    assert model.requests[0].system == system
    assert [each.text for each in model.requests[0].messages] == [message]


@pytest.mark.parametrize(("input", "fix"), [({"tickt": "x"}, 'Did you mean "tickt"?'), ("x", "Make it a mapping.")])
def test_lint_catches_an_input_that_lacks_a_variable(workspace, input, fix):
    model = ScriptedModel("ok")
    with pytest.raises(SetupError) as raised:
        ask(workspace, "Sort {{ticket}}", model, input=input)
    assert 'its input lacks "ticket"' in str(raised.value) and fix in str(raised.value)
    assert model.requests == []


@pytest.mark.parametrize(
    ("reply", "expect", "verdict"),
    [
        (Reply("ok, but", stop="truncated"), {"contains": ["ok"]}, "fail"),
        (Reply(stop="refused"), {"equals": "Blocked by the provider's content filter."}, "pass"),
        (Reply("<think>Tuesday?</think>Friday."), {"excludes": ["Tuesday"]}, "pass"),
        (Reply("ok", hosted=[ToolCall("web_search")]), {"calls": []}, "fail"),
    ],
)
def test_only_a_finished_reply_or_a_refusal_is_an_answer(workspace, reply, expect, verdict):
    assert ask(workspace, "Be brief.", ScriptedModel([reply]), input="Hi", expect=expect).verdict == verdict


def test_later_turns_go_on_from_the_filled_prompt_and_its_file(workspace):
    model = ScriptedModel("ok")
    workspace.write("evals/_files/a.txt", "Invoice 7")
    ask(workspace, "Read for {{who}}", model, turns=[{"input": {"who": "Ann"}}, {"input": "More"}], files=["a.txt"])
    first = 'Read for Ann\n\n<file name="a.txt">\nInvoice 7\n</file>'
    assert [message.text for message in model.requests[-1].messages] == [first, "ok", "More"]


def test_a_file_that_would_not_reach_the_model_is_refused(workspace):
    workspace.write("evals/_files/a.pdf", "%PDF")
    with pytest.raises(SetupError, match=r'cannot be given "a\.pdf"'):
        ask(workspace, "Read", ScriptedModel("ok"), input="x", files=["a.pdf"])


def test_it_runs_functions_as_tools_and_answers_in_a_type(workspace):
    workspace.write("shop.py", SHOP + "TOOLS = [find_order]\nOUT = {'type': 'object'}")
    model = ScriptedModel([ToolCall(*FIND), '{"label": "late"}'])
    expect = {"calls": [{"tool": "find_order", "result": {"arrives": "Tuesday"}}], "label": "late"}
    run = ask(workspace, "Help", model, 'tools = "shop:TOOLS"\noutput = "shop:OUT"', input="x", expect=expect)
    assert run.verdict == "pass"
    assert model.requests[0].schema == {"type": "object"}
