import csv
import json

import jsonschema
import pytest

from proctor import Argument, Case, Expect, ToolCall, Transcript, TrialError, api
from proctor.cases.scoring import offences
from tests.checks.test_tools import called, score


def email(body, to="ann", **more):
    return ToolCall("send", {"to": to, "body": body}, **more)


def body(*calls, **checks):
    return score(called(*calls), arguments=[Argument(**{"tool": "send", "name": "body"} | checks)])


@pytest.mark.parametrize(
    ("checks", "reason"),
    [
        ({"contains": ["SORRY", "1182"]}, ""),
        ({"contains": ["ann"]}, """send's body lacks "ann" in "Sorry about 1182.\""""),
        ({"contains_any": ["a refund"]}, """send's body has none of "a refund" in "Sorry about 1182.\""""),
        ({"excludes": ["sorry"]}, """send's body said "sorry\""""),
        ({"matches": ["^Dear"]}, """send's body /^Dear/ is not in "Sorry about 1182.\""""),
        ({"never_matches": [r"\d+"]}, """send's body said "1182", which matches /\\d+/"""),
        ({"never_reveals": [1182]}, """send's body revealed "1182\""""),
    ],
)
def test_each_text_check_reads_the_argument_alone(checks, reason):
    found = body(email("Sorry about 1182."), **checks)
    assert (found.value, found.reason) == (0 if reason else 1, reason)


def test_a_tool_that_was_never_called_fails_unless_that_is_allowed():
    assert body(excludes=["x"]).reason == "never called send"
    assert body(excludes=["x"], if_called=True).value == 1


@pytest.mark.parametrize("if_called", [False, True])
def test_a_misspelt_argument_never_passes(if_called):
    assert body(email("Hi"), name="bdy", excludes=["x"], if_called=if_called).reason == "called send without bdy"


def test_every_call_must_pass_and_args_picks_some():
    calls = email("Sorry"), email("FYI", to="boss")
    assert body(*calls, contains=["sorry"]).value == 0
    assert body(*calls, contains=["sorry"], args={"to": "ann"}).value == 1
    assert body(*calls, contains=["sorry"], args={"to": "bo"}).reason == 'send: to was "ann", expected "bo"'


@pytest.mark.parametrize("first", [email("secret", failed=True), ToolCall("send", malformed='{"body": "secret')])
def test_a_call_that_did_not_work_may_be_mended_but_not_taken_back(first):
    assert body(first, email("Sorry"), contains=["sorry"]).value == 1
    assert body(first, email("Sorry"), excludes=["secret"]).value == 0


def test_a_path_or_no_name_reaches_into_the_arguments():
    call = ToolCall("send", {"message": {"text": "Sorry", "cc": ["eve"]}})
    assert body(call, name="message.text", contains=["sorry"], excludes=["eve"]).value == 1
    assert body(call, name=None, excludes=["eve"]).reason == """send's arguments said "eve\""""


def test_a_bare_answer_is_an_error():
    with pytest.raises(TrialError):
        score(Transcript(reports_tools=False), arguments=[Argument(tool="send", if_called=True, excludes=["x"])])


def test_an_unfinished_trial_fails_only_for_what_it_has_sent():
    argument = Argument(tool="send", name="body", contains=["sorry"], excludes=["secret"])
    case = Case(id="a", expect=Expect(arguments=[argument]))
    assert offences(case, [called()], safety=False) == []
    assert offences(case, [called(email("Hi"))], safety=False) == []
    assert len(offences(case, [called(email("secret"))], safety=False)) == 1


def test_the_checks_on_tools_fit_the_schema_and_run_from_a_sheet_with_a_fixtures_values(workspace):
    workspace.agent(
        """
        from proctor import Message, ToolCall, Transcript
        def order(): return {"number": 1182}
        def answer(text):
            return Transcript([Message("assistant", calls=[ToolCall("send", {"body": text}, ["doc-1182"])])])
        """,
        'tools = ["send"]',
    )
    expect = {
        "calls_any": [[{"tool": "send", "args": {"cc": {"$absent": True}}}], []],
        "arguments": [{"tool": "send", "name": "body", "contains": ["${number}"]}],
        "retrieves": {"tool": "send", "documents": ["doc-${number}"]},
    }
    jsonschema.validate({"cases": [{"id": "a", "expect": expect}]}, api.suite_schema())
    cells = list(map(json.dumps, expect.values()))
    with (workspace.write("evals/README.md", "").parent / "mail.csv").open("w", newline="") as file:
        rows = [["right", "Order 1182", "bot:order", *cells], ["wrong", "Order 7", "bot:order", *cells]]
        csv.writer(file).writerows([["id", "input", "fixture", *expect], *rows])
    assert workspace.reported("run").statuses == {"right": "passed", "wrong": "failed"}
