import pytest

AGENT = """
    def send(to, body): ...
    def search(query): ...
    TOOLS = [send, search]
    def answer(text): ...
"""
BODY = {"tool": "send", "name": "body"}


def errors(workspace, expect, **suite):
    workspace.agent(AGENT, 'tools = "bot:TOOLS"\n[roles]\njudge = "openai:judge"')
    workspace.write("evals/a.yaml", {"cases": [{"id": "a", "input": "Hi", "expect": expect}], **suite})
    problems = workspace.reported("lint").json["problems"]
    return [f"{problem['message']} {problem.get('fix')}" for problem in problems if not problem.get("warning")]


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ({"calls_any": [["search"], ["snd"]]}, 'Did you mean "send"'),
        ({"calls_any": [["search"], []], "other_calls": True}, "can never fail"),
        ({"calls_any": [["search"], ["send"]], "never_calls": ["send"]}, "both calls_any and never_calls"),
        ({"calls_any": [["search"], [{"tool": "send", "args": {"to": {"$optonal": 1}}}]]}, '"$optional"'),
        ({"calls": [{"tool": "send", "args": {"bdy": {"$absent": True}}}]}, 'Did you mean "body"'),
        ({"calls": [{"tool": "send", "args": {"$one_of": [{"to": 1}, {"$phrase": {"bdy": "a"}}]}}]}, '"body"'),
        ({"calls": [{"tool": "send", "result": {"$optional": 1}}]}, "only a key can be left out"),
        ({"fields": {"a": {"$optional": {"$any": True}}}}, "can never fail"),
        ({"arguments": [BODY]}, "nothing is checked of send's body"),
        ({"arguments": [BODY | {"name": "bdy.text", "contains": ["a"]}]}, 'Did you mean "body"'),
        ({"arguments": [BODY | {"contains": ["a"], "excludes": ["A"]}]}, "both needed and excluded"),
        ({"arguments": [BODY | {"matches": ["("]}]}, "not a valid pattern"),
        ({"arguments": [BODY | {"contain": ["a"], "excludes": ["b"]}]}, 'Did you mean "contains"'),
        ({"arguments": [BODY | {"excludes": ["a"]}], "never_calls": ["send"]}, "needs a call"),
        ({"retrieves": {"tool": "serch", "documents": ["a"]}}, 'Did you mean "search"'),
        ({"retrieves": {"tool": "search", "documents": []}}, "documents"),
        ({"retrieves": {"tool": "search", "documents": [{}]}}, "an empty document"),
        ({"retrieves": {"tool": "search", "documents": ["7"]}}, "{id: 7}"),
        ({"retrieves": {"tool": "search", "documents": ["a", "a"]}}, "listed twice"),
        ({"judge": {"arguments": [BODY]}}, "empty criterion"),
        ({"judge": {"arguments": [{"tool": "snd", "criteria": ["a"]}]}}, 'Did you mean "send"'),
        ({"judge": {"reference": "a", "arguments": [BODY | {"criteria": ["a"]}]}}, "Move them"),
    ],
)
def test_a_check_that_could_never_fail_or_never_pass(workspace, expect, words):
    [error] = errors(workspace, expect)
    assert words in error


@pytest.mark.parametrize(
    "expect",
    [
        {"calls": [{"tool": "send", "args": {"$one_of": [{"$equals": {"to": 7}}, {"to": 7, "body": "a"}]}}]},
        {"calls": ["send"], "never_calls": [{"tool": "send", "args": {"to": {"$absent": True}}}]},
        {"calls_any": [["search"], []], "order": "strict"},
        {"arguments": [BODY | {"excludes": ["a"], "if_called": True}], "max_calls": {"send": 0}},
    ],
)
def test_what_is_sound_passes(workspace, expect):
    assert errors(workspace, expect) == []
