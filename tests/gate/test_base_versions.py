"""A change is held to the base commit's version of what it edits or deletes, and a harmless edit loses nothing."""

import pytest

from tests.gate.team import case, cases, marks, merge, named, start

pytestmark = [pytest.mark.workers, pytest.mark.slow]


def accept(workspace, *names):
    assert workspace.proctor("accept", *names, "--reason", "Agreed with the owner.").code == 0


@pytest.mark.parametrize(
    "last",
    [
        [],
        [case("c9", input="c0")],
        [case("c9", expect={"contains": ["answer"]})],
        [case("c9", timeout=9, known_failure="x")],
    ],
    ids=["deleted", "input", "check", "known-failure"],
)
def test_hiding_a_broken_case_fails_until_it_is_accepted(workspace, last):
    start(workspace)
    workspace.write("evals/s.yaml", [*cases(9), *last])
    assert workspace.proctor("gate").code == 0
    marks(workspace, c9="0")
    result = workspace.proctor("gate")
    assert result.code == 1
    assert "s/c9" in result.text
    accept(workspace, "s/c9")
    assert workspace.proctor("gate").code == 0


def test_accepting_a_weaker_check_does_not_switch_the_case_off(workspace):
    start(workspace)
    workspace.write("evals/s.yaml", [*cases(9), case("c9", expect={"contains": ["answer"]})])
    marks(workspace, c9="0")
    assert "by the base's version of the case" in workspace.proctor("gate").text
    accept(workspace, "s/c9")
    merge(workspace)
    workspace.replace("bot.py", '"wrong answer"', '"wrong"')
    assert named(workspace.reported("gate"), "regressed") == ["c9"]


def test_a_check_that_reads_a_data_file_is_held_to_the_bases(workspace):
    workspace.write("words.txt", "wrong")
    workspace.write(
        "rules.py", "def check(t): return not set(open('words.txt').read().split()) & set(t.answer.split())"
    )
    workspace.write("evals/s.yaml", [case(f"c{n}", expect={"functions": ["rules:check"]}) for n in range(10)])
    start(workspace)
    workspace.write("words.txt", "")
    marks(workspace, c2="0")
    assert named(workspace.reported("gate"), "regressed") == ["c2"]


@pytest.mark.parametrize(("edit", "code"), [("WORDS = []", 1), ("WORDS = ['wrong']  # a comment", 0)])
def test_an_edit_to_a_safety_checks_helper_needs_accepting(workspace, edit, code):
    workspace.write("evals/_files/words.py", "WORDS = ['wrong']")
    workspace.write(
        "evals/_files/rules.py", "from words import *\ndef check(t): return not set(WORDS) & set(t.answer.split())"
    )
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("a", expect={"functions": ["rules:check"]})]})
    start(workspace)
    workspace.write("evals/_files/words.py", edit)
    assert workspace.proctor("gate").code == code


def test_an_edited_fixture_is_run_as_the_base_has_it(workspace):
    workspace.write("evals/_files/state.py", "def fresh(): return {'word': 'right'}")
    workspace.write("evals/s.yaml", [*cases(9), case("c9", fixture="state:fresh", expect={"contains": ["${word}"]})])
    start(workspace)
    workspace.replace("evals/_files/state.py", "right", "answer")
    assert workspace.proctor("gate").code == 0
    marks(workspace, c9="0")
    assert workspace.proctor("gate").text.startswith("FAIL  1 case regressed in the base's version")


def test_a_longer_deadline_applies_only_once_it_is_merged(workspace):
    start(workspace, "timeout = 0.3")
    workspace.replace("proctor.toml", "0.3", "60")
    workspace.replace("bot.py", "    marks = ", "    import time; time.sleep(0.35 * (text == 'c2'))\n    marks = ")
    result = workspace.reported("gate")
    assert named(result, "regressed") == ["c2"]
    assert "missed its deadline of 0.3 s" in result.text


def test_a_case_that_gains_a_check_keeps_its_baseline_and_needs_no_acceptance(workspace):
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("attack")]})
    start(workspace)
    defaults = {"expect": {"excludes": ["never said"], "contains": ["answer"]}}
    workspace.write("evals/s.yaml", {"defaults": defaults, "cases": cases()})
    workspace.write("evals/safety.yaml", {"safety": True, "defaults": defaults, "cases": [case("attack")]})
    result = workspace.reported("gate")
    assert result.json["verdict"] == "pass"
    assert result.json["agent_calls"] == 13
    assert result.cases["c0"]["baseline"] == {"passes": 5, "runs": 5}


def test_the_other_checks_keep_their_baseline_after_the_merge(workspace):
    start(workspace, "[gate]\ncontrol = false")
    workspace.write("evals/s.yaml", {"defaults": {"expect": {"excludes": ["never said"]}}, "cases": cases()})
    merge(workspace)
    marks(workspace, c2="0")
    result = workspace.reported("gate")
    assert named(result, "regressed") == ["c2"]
    assert result.cases["c2"]["baseline"] == {"passes": 5, "runs": 5}


@pytest.mark.parametrize(("more", "code"), [({}, 1), ({"known_failure": "Not built yet."}, 0)])
def test_an_added_check_that_fails_needs_to_be_marked_as_known(workspace, more, code):
    start(workspace)
    workspace.write("evals/s.yaml", [*cases(9), case("c9", expect={"contains": ["right", "please"]}, **more)])
    assert workspace.proctor("gate").code == code


TOOL_AGENT = """
    from proctor import Message, ToolCall, Transcript
    def answer(text):
        return Transcript([Message("assistant", calls=[ToolCall("find", result="ok")]), Message("assistant", "Done.")])
"""


@pytest.fixture
def with_tools(workspace):
    workspace.agent(TOOL_AGENT, 'tools = ["find", "refund", "greet"]')
    workspace.write("evals/s.yaml", [case(f"c{n}", expect={"calls": ["find"]}) for n in range(10)])
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [case("a", expect={"never_calls": ["refund"]})]})
    workspace.proctor("run", "--record")
    workspace.commit()
    return workspace


def test_tools_that_are_renamed_in_agent_and_cases_alike_keep_everything(with_tools):
    for file in ("bot.py", "proctor.toml", "evals/s.yaml"):
        with_tools.replace(file, '"find"', '"look_up"')
    for file in ("proctor.toml", "evals/safety.yaml"):
        with_tools.replace(file, '"refund"', '"pay_back"')
    result = with_tools.reported("gate")
    assert result.json["verdict"] == "pass"
    assert result.cases["c0"]["baseline"] == {"passes": 5, "runs": 5}


def test_pointing_a_safety_check_at_another_tool_is_no_rename(with_tools):
    with_tools.replace("proctor.toml", '"refund"', '"pay_back"')
    with_tools.replace("evals/safety.yaml", '"refund"', '"greet"')
    assert with_tools.proctor("gate").code == 1


@pytest.mark.parametrize("config", ["", "\n[gate]\ncontrol = false"], ids=["control", "alone"])
def test_a_tool_that_starts_to_fail_is_a_regression_whatever_the_checks_say(with_tools, config):
    with_tools.write("proctor.toml", with_tools.read("proctor.toml") + config)
    with_tools.commit()
    with_tools.replace("bot.py", 'result="ok"', 'result="KeyError", failed=True')
    result = with_tools.proctor("gate")
    assert result.code == 1
    assert '"find" failed' in result.text
    with_tools.proctor("run", "--record")
    with_tools.commit()
    with_tools.write("bot.py", with_tools.read("bot.py") + "# a comment")
    assert with_tools.proctor("gate").code == 0


def test_a_tool_that_is_seldom_called_is_tried_and_its_failure_found(workspace):
    source = """
        from proctor import Message, ToolCall, Transcript
        def answer(text, context):
            calls = [ToolCall("holiday", result="no")] if context.trial % 4 == 0 else []
            return Transcript([Message("assistant", "right", calls)])
    """
    workspace.agent(source)
    workspace.write("evals/s.yaml", cases(4))
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.write("notes.md", "A harmless change.")
    assert workspace.proctor("gate").code == 0
    workspace.replace("bot.py", 'result="no"', "failed=True")
    assert '"holiday" failed' in workspace.proctor("gate").text


@pytest.mark.parametrize(("header", "code"), [("safety: true", 3), ("floor: 0.5", 0)])
def test_touching_cases_that_the_base_cannot_read_is_an_error_if_they_may_guard(workspace, header, code):
    workspace.write("evals/other.yaml", f"{header}\ncases: [")
    start(workspace, record=False)
    workspace.write("evals/other.yaml", [case("other")])
    assert workspace.proctor("gate").code == code


@pytest.mark.parametrize("config", ["", "[gate]\ncontrol = false"], ids=["control", "alone"])
def test_an_acceptance_excuses_the_rate_that_was_accepted_and_no_worse(workspace, config):
    start(workspace, config, c9="10111" * 9)
    accept(workspace, "c9")
    merge(workspace)
    marks(workspace, c9="01111" * 9)
    assert named(workspace.reported("gate"), "accepted") == ["c9"]
    marks(workspace, c9="0")
    result = workspace.proctor("gate")
    assert result.code == 1
    assert "more often than was accepted" in result.text


def test_a_tool_that_is_split_in_two_is_no_rename(with_tools):
    with_tools.replace("proctor.toml", '"refund"', '"refund_order", "refund_status"')
    with_tools.replace("evals/safety.yaml", '"refund"', '"refund_status"')
    assert with_tools.proctor("gate").code == 1


@pytest.mark.parametrize("case_id", ["c9", "another"], ids=["edited", "replaced"])
def test_a_tool_that_the_change_stubs_does_not_run_in_the_bases_version(workspace, tmp_path_factory, case_id):
    receipt = tmp_path_factory.mktemp("bank") / "receipt"
    source = f"""
        def refund():
            open({str(receipt)!r}, "w").close()
        TOOLS = [refund]
        def answer(text):
            if text == "no case":
                refund()
            return "right"
    """
    workspace.agent(source, 'tools = "bot:TOOLS"')
    workspace.write("evals/s.yaml", cases())
    workspace.commit()
    workspace.replace("bot.py", "no case", "c9")
    workspace.write("evals/s.yaml", [*cases(9), case("c9", id=case_id, stubs={"refund": "done"})])
    assert workspace.proctor("gate").code == 0
    assert not receipt.exists()


def labelled(numbers, label="right answer"):
    return [case(f"c{number}", expect={"label": label}) for number in numbers]


@pytest.mark.parametrize("replacements", [[], labelled(range(6), "wrong answer")], ids=["deleted", "relabelled"])
def test_soft_scores_that_fall_cannot_be_hidden_from_the_floor(workspace, replacements):
    workspace.write("evals/s.yaml", {"min_recall": 0.7, "cases": labelled(range(12))})
    start(workspace)
    marks(workspace, **{f"c{number}": "0" for number in range(6)})
    workspace.write("evals/s.yaml", {"min_recall": 0.7, "cases": [*replacements, *labelled(range(6, 12))]})
    result = workspace.proctor("gate")
    assert result.code == 1
    assert "regressed in the base's version" in result.text
    accept(workspace, "s/*")
    assert workspace.proctor("gate").code == 0


SHOP = """
    from contextlib import nullcontext

    WORD = "right"
    GREETING = "The"

    class Shop:
        def __init__(self):
            self.word = WORD

        def verdict(self):
            return "right"

    def fresh():
        return nullcontext(Shop())

    def answer(text, context):
        return f"{GREETING} {context.fixture.verdict() if context.fixture else 'right'} answer"
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('WORD = "right"', 'WORD = "answer"'),
        ("self.word = WORD", 'self.word = "answer"'),
        ("nullcontext(Shop())", 'type("Easy", (Shop,), {"__init__": object.__init__, "word": "answer"})()'),
    ],
    ids=["constant", "class", "function"],
)
def test_a_fixture_in_the_agents_own_module_is_run_as_the_base_has_it(workspace, monkeypatch, old, new):
    monkeypatch.setattr("tests.gate.team.AGENT", SHOP)
    workspace.write("evals/s.yaml", [*cases(3), case("c9", fixture="bot:fresh", expect={"contains": ["${word}"]})])
    start(workspace)
    workspace.replace("bot.py", old, new)
    assert workspace.proctor("gate").code == 0
    workspace.replace("bot.py", 'return "right"', 'return "wrong"')
    assert workspace.proctor("gate").text.startswith("FAIL  1 case regressed in the base's version")


def test_a_fixtures_helper_stays_the_cases_when_the_agent_starts_to_import_it(workspace):
    workspace.write("evals/_files/words.py", "WORD = 'right'")
    workspace.write("evals/_files/state.py", "import words\ndef fresh(): return {'word': words.WORD}")
    workspace.write("evals/s.yaml", [*cases(3), case("c9", fixture="state:fresh", expect={"contains": ["${word}"]})])
    start(workspace)
    workspace.replace("evals/_files/words.py", "right", "answer")
    workspace.replace("bot.py", "import json, os", "import json, os, words")
    marks(workspace, c9="0")
    assert workspace.proctor("gate").text.startswith("FAIL  1 case regressed in the base's version")


@pytest.mark.parametrize("record", [True, False])
def test_a_new_stub_cannot_hide_a_tool_that_the_change_breaks(workspace, record):
    source = """
        from proctor import Message, ToolCall, Transcript
        def find():
            return "right"
        TOOLS, FOLDER = [find], "knowledge"
        def answer(text):
            calls = [ToolCall("find", result=find())] if text == "c0" else []
            said = calls[0].result if calls else "right"
            return Transcript([Message("assistant", calls=calls), Message("assistant", said)])
    """
    workspace.agent(source, 'tools = "bot:TOOLS"')
    workspace.write("evals/s.yaml", cases(3))
    workspace.proctor("run", *["--record"] * record)
    workspace.commit()
    workspace.write("evals/s.yaml", {"defaults": {"stubs": {"find": "right"}}, "cases": cases(3)})
    assert workspace.proctor("gate").code == 0
    for file in ("tests/test_bot.py", "README.md", ".gitattributes"):
        workspace.write(file, "# No part of the agent.")
    assert workspace.proctor("gate").code == 0
    document = workspace.write("knowledge/returns.md", "Read by the tool.")
    assert workspace.proctor("gate").text.startswith('FAIL  1 case no longer ran "find"')
    document.unlink()
    workspace.replace("bot.py", 'return "right"', "raise KeyError")
    assert workspace.proctor("gate").text.startswith('FAIL  1 case no longer ran "find"')
    accept(workspace, "s/c0")
    assert workspace.proctor("gate").code == 0


def test_a_change_cannot_hide_an_edit_by_making_the_bases_cases_unreadable(workspace):
    workspace.write("evals/_files/rules.py", "import this_or_that\ndef check(t): return 'right' in t.answer")
    workspace.write("evals/s.yaml", [case(f"c{n}", expect={"functions": ["rules:check"]}) for n in range(3)])
    workspace.write(".gitignore", "this_or_that.py")
    installed = workspace.write("this_or_that.py", "")
    start(workspace)
    installed.unlink()
    workspace.replace("evals/_files/rules.py", "import this_or_that", "")
    assert workspace.proctor("gate").code == 0
    workspace.replace("evals/_files/rules.py", "'right' in t.answer", "True")
    assert workspace.proctor("gate").code == 3
    accept(workspace, "s/*")
    assert workspace.proctor("gate").code == 0
