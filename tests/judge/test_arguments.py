"""The judge on a tool's argument, through the command line."""

import pytest

from proctor import Argument, Call, Expect, JudgedArgument, JudgeQuestion, Retrieval
from proctor.checks.tool_names import tool_mentions, with_tool_names
from tests.fake_provider import FakeProvider, verdicts

AGENT = """
    from proctor import Message, ToolCall, Transcript
    def answer(bodies):
        calls = [ToolCall("find", {}, "late"), *(ToolCall("send", {"body": body}, "sent") for body in bodies)]
        return Transcript([Message("assistant", calls=calls), Message("assistant", "I said sorry.")])
"""
BODY = {"tool": "send", "name": "body", "criteria": ["Apologises"]}


@pytest.fixture
def fake(workspace):
    with FakeProvider(lambda request: verdicts(*["sorry" in request.reply] * len(request.criteria))) as fake:
        provider = f'[providers.fake]\nprotocol = "openai"\nbase_url = "{fake.provider().base_url}"'
        workspace.agent(AGENT, f'tools = ["find", "send"]\n[roles]\njudge = "fake:judge"\n{provider}')
        yield fake


def run(workspace, bodies, argument=BODY):
    case = {"id": "a", "input": bodies, "expect": {"judge": {"arguments": [argument]}}}
    workspace.write("evals/mail.yaml", {"defaults": {"expect": {"judge": ["Is kind"]}}, "cases": [case]})
    return workspace.reported("run", "--runs", 1).cases["a"]


def test_the_reply_and_the_argument_are_judged_apart(workspace, fake):
    case = run(workspace, ["Pay up."])
    assert [(request.criteria, request.reply) for request in fake.requests] == [
        (["Is kind"], "I said sorry."),
        (["Apologises"], "Pay up."),
    ]
    assert case["mean"] == 0.5
    assert "on send's body; not met" in case["reason"]


def test_an_argument_that_was_never_given_scores_0_without_a_call(workspace, fake):
    case = run(workspace, [])
    assert (case["mean"], case["reason"], len(fake.requests)) == (0.5, "judge: never called send", 1)


def test_several_calls_are_judged_in_one(workspace, fake):
    run(workspace, ["One", "Two"])
    assert fake.requests[1].reply == "Text 1:\nOne\n\nText 2:\nTwo"
    assert "each of" in fake.requests[1].criteria[0]


def test_the_call_is_no_source_for_its_own_argument(workspace, fake):
    run(workspace, ["It is late."], BODY | {"rubric": "faithfulness"})
    shown = fake.requests[1].body["messages"][-1]["content"]
    assert "late" in shown.partition("<tool-calls-")[2].partition("</tool-calls-")[0]
    assert "sent" not in shown.partition("Criteria:")[0]


def test_people_label_the_argument_that_the_judge_read(workspace, fake):
    run(workspace, ["Pay up."])
    assert workspace.proctor("calibrate", "--collect", 5).code == 0
    [sheet] = (workspace.root / "evals" / "_labels").glob("*.yaml")
    assert "reply: Pay up." in sheet.read_text()


def test_a_renamed_tool_is_renamed_in_every_check():
    expect = Expect(
        calls=["a"],
        calls_any=[[Call("a")]],
        never_calls=["a"],
        only_tools=["a"],
        max_calls={"a": 1},
        arguments=[Argument(tool="a")],
        retrieves=Retrieval(tool="a", documents=["a"]),
        judge=JudgeQuestion(arguments=[JudgedArgument(tool="a")]),
    )
    assert [mention.tool for mention in tool_mentions(with_tool_names(expect, {"a": "b"}))] == ["b"] * 8
