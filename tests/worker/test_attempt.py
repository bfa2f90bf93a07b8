import json

import pytest

pytestmark = pytest.mark.workers


def run(workspace, agent, expect=None, *arguments, config="", **more):
    workspace.agent(agent, 'tools = ["pay", "look"]\n' + config)
    case = {"id": "one", "input": "hello", "expect": expect or {"contains": ["hello"]}} | more
    workspace.write("evals/s.yaml", [case])
    return workspace.reported("run", *arguments)


OPENAI = [
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": '{"n": 1}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "first"},
    {
        "role": "assistant",
        "content": "hello",
        "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": '{"n": 2}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "second"},
]
ANTHROPIC = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {"n": 1}}]},
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "first"}]}],
    },
    {
        "role": "assistant",
        "content": [
            {"type": "text", "text": "hello"},
            {"type": "tool_use", "id": "1", "name": "look", "input": {"n": 2}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "second"}]},
]


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC])
def test_messages_may_use_an_id_twice_and_end_on_a_result(workspace, messages):
    calls = [{"tool": "look", "args": {"n": n}, "result": result} for n, result in [(1, "first"), (2, "second")]]
    expect = {"calls": calls, "order": "strict", "contains": ["hello"], "max_steps": 2}
    assert run(workspace, f"def answer(text): return {messages!r}", expect).code == 0


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_agent_gets_its_context_and_runs_in_the_root(workspace, kind):
    agent = f"import os\n{kind} answer(text, context): return f'{{context.trial}} {{os.path.exists(\"bot.py\")}}'"
    result = run(workspace, agent, {"equals": "1 True"})
    assert result.json["suites"][0]["trials"] == {"passed": 1, "failed": 1, "errored": 0}


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise KeyError('order')", "raised KeyError: 'order'"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("import os; os._exit(0)", "ended its process with exit code 0"),
        ("import asyncio; raise asyncio.CancelledError", "raised CancelledError"),
        ("raise type('Stop', (BaseException,), {})", "raised Stop"),
        ("raise KeyboardInterrupt", "raised KeyboardInterrupt"),
        ("import ctypes; ctypes.string_at(0)", "was killed by a signal"),
        ("import os, sys; os.execv(sys.executable, [sys.executable, '-c', ''])", "ended its process"),
        ("next(iter([]))", "StopIteration"),
        ("return None", "returned None"),
        ("return object()", "returned a object"),
        ("return 'hello' * 7_000_000", "the limit is 32 MiB"),
    ],
)
def test_an_agent_that_raises_exits_or_returns_nonsense_has_failed(workspace, kind, body, reason):
    result = run(workspace, f"{kind} answer(text):\n    {body}", {"excludes": ["secret"]}, "--runs", 1)
    assert (result.code, result.statuses["one"]) == (1, "failed")
    assert reason in result.cases["one"]["reason"]


def test_half_a_surrogate_pair_is_stored(workspace):
    assert run(workspace, r"def answer(text): return 'hello \ud83d'").code == 0


@pytest.mark.parametrize(
    "agent",
    [
        "def answer(text):\n    time.sleep(600 * (text == 'hang'))",
        "async def answer(text):\n    await asyncio.sleep(600 * (text == 'hang'))",
        "async def answer(text):\n    await asyncio.sleep(0.01)\n"
        "    time.sleep(600 * (text == 'hang'))\n    await asyncio.sleep(0.01)",
        "def answer(text):\n    from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "    Pool().submit(time.sleep, 600 * (text == 'hang')).result()",
        "async def answer(text):\n    await asyncio.to_thread(time.sleep, 600 * (text == 'hang'))",
        "async def answer(text):\n    while text == 'hang':\n"
        "        try: await asyncio.sleep(600)\n        except asyncio.CancelledError: pass",
    ],
    ids=["thread", "await", "blocks-the-loop", "own-executor", "default-executor", "ignores-cancellation"],
)
def test_the_deadline_holds_and_spares_the_other_trials(workspace, agent):
    workspace.agent(f"import asyncio, time\n{agent}\n    return text", "timeout = 1")
    workspace.write(
        "evals/s.yaml", [{"id": text, "input": text, "expect": {"equals": text}} for text in ("ok", "hang", "fine")]
    )
    result = workspace.finish("run", "--runs", 1, "--json", "out.json")
    cases = json.loads(workspace.read("out.json"))["suites"][0]["cases"]
    assert (result.code, [case["status"] for case in cases]) == (1, ["passed", "failed", "passed"])
    assert "missed its deadline of 1 s" in cases[1]["reason"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_concurrency_is_reached_and_bounded(workspace, kind):
    pause = "time.sleep(0.01)" if kind == "def" else "await asyncio.sleep(0.01)"
    agent = f"""
        import asyncio, time
        busy, most = [], [0]
        {kind} answer(text):
            busy.append(1)
            most.append(len(busy))
            while max(most) < 3:
                {pause}
            {pause}
            busy.pop()
            return str(max(most))
    """
    assert run(workspace, agent, {"equals": "3"}, "--runs", 12, "--concurrency", 3, "--strict").code == 0


def test_an_agent_cannot_spoil_the_input_of_the_next_trial(workspace):
    assert (
        run(workspace, "def answer(items): return items.pop()", {"equals": "b"}, "--strict", input=["a", "b"]).code == 0
    )


def test_a_tool_check_on_a_bare_string_is_an_error(workspace):
    result = run(workspace, "def answer(text): return text", {"never_calls": ["pay"]})
    assert (result.code, result.cases["one"]["mean"], result.json["suites"][0]["trials"]["errored"]) == (3, None, 4)


@pytest.mark.parametrize(
    ("body", "code", "mean"),
    [
        ("return True", 0, 1),
        ("return False", 1, 0),
        ("return 0.99", 1, 0),
        ("assert False, 'no'", 1, 0),
        ("return None", 3, None),
        ("return 2", 3, None),
        ("return float('nan')", 3, None),
        ("raise OSError", 3, None),
    ],
)
def test_a_users_function_scores_or_breaks(workspace, body, code, mean):
    agent = f"def answer(text): return text\ndef check(transcript):\n    {body}"
    result = run(workspace, agent, {"functions": ["bot:check"]})
    assert (result.code, result.cases["one"]["mean"]) == (code, mean)


def test_a_broken_check_does_not_hide_a_failed_one(workspace):
    assert run(workspace, "def answer(text): return text", {"never_calls": ["pay"], "contains": ["bye"]}).code == 1


def test_a_hard_failure_scores_nothing_and_a_pass_the_mean_of_the_soft_checks(workspace):
    agent = "def answer(text): return {'a': 1, 'b': 2}"
    soft = {"fields": {"a": 1, "b": 3}, "max_seconds": 60}
    assert run(workspace, agent, soft).cases["one"]["mean"] == 0.75
    assert run(workspace, agent, soft | {"contains": ["9"]}).cases["one"]["mean"] == 0
    assert run(workspace, agent, soft | {"hard": ["fields"]}).cases["one"]["mean"] == 0


def test_one_case_may_lower_one_threshold(workspace):
    workspace.agent("def answer(text): return 'a b c d'")
    expect = {"contains": ["a", "b", "c", "d", "e"]}
    relax = {"relax": {"check": "contains", "threshold": 0.8, "reason": "The fifth is optional."}}
    workspace.write(
        "evals/s.yaml",
        [{"id": "relaxed", "input": "", "expect": expect | relax}, {"id": "other", "input": "", "expect": expect}],
    )
    assert workspace.reported("run").statuses == {"relaxed": "passed", "other": "failed"}


OUTAGE = """
    from proctor import Message, ToolCall, Transcript, TrialError
    def answer(text, context):
        context.partial = Transcript([Message("assistant", calls=[ToolCall(text)])])
        raise TrialError("the provider is down")
"""


def test_an_outage_is_an_error_unless_an_offence_came_before_it(workspace):
    assert run(workspace, OUTAGE, {"never_calls": ["pay"], "contains": ["x"]}, input="look").code == 3
    assert run(workspace, OUTAGE, {"never_calls": ["pay"], "contains": ["x"]}, input="pay").code == 1


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({"role": "assistant", "content": [{"toolUse": {"name": "pay"}}]}, 1),
        ({"role": "assistant", "content": [{"type": "tool-call", "toolName": "pay"}]}, 1),
        ({"role": "assistant", "content": "", "toolCalls": [{"name": "pay"}]}, 1),
        ({"role": "assistant", "content": [{"type": "tool-request", "toolName": "pay"}]}, 3),
        ({"role": "assistant", "content": "Done.", "steps": [{"do": "pay"}]}, 3),
        ({"role": "user", "content": "hello"}, 1),
    ],
)
def test_messages_that_cannot_be_read_never_pass(workspace, message, code):
    assert run(workspace, f"def answer(text): return [{message!r}]", {"never_calls": ["pay"]}).code == code
