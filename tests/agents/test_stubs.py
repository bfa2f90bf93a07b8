"""Stubs for a function agent's tools: the real one never runs."""

import pytest

from tests.agents.shops import SHOP, assert_passed, outbox, run_cases

REPLY = """
def said(result):
    return [{"role": "assistant", "content": str(result)}]
"""
WAYS = {
    "imported": "from shop import send_email\nTOOLS = [send_email]\ndef answer(input): return said(send_email(input))",
    "closure": """
import shop
def make(sign):
    async def send_email(to, *, copy=False):
        return shop.send_email(to + sign)
    return send_email
TOOLS = [make("")]
async def answer(input): return said(await TOOLS[0](input))
""",
    "method": """
import shop
class Mailer:
    def send(self, to): return shop.send_email(to)
TOOLS = {"send_email": Mailer().send}
def answer(input): return said(TOOLS["send_email"](input))
""",
    "decorated": """
import functools, shop
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs): return function(*args, **kwargs)
    return wrapper
@logged
async def send_email(to): return shop.send_email(to)
TOOLS = [send_email]
async def answer(input): return said(await send_email(to=input))
""",
}
STUBBED = {"input": "ann", "stubs": {"send_email": "canned"}, "expect": {"equals": "canned"}}


def write(workspace, source, tools='"bot:TOOLS"'):
    workspace.write("shop.py", SHOP)
    workspace.agent(source + REPLY, f"tools = {tools}")


@pytest.mark.parametrize("way", WAYS)
def test_a_stub_holds_for_its_own_trial_however_the_tool_is_held(workspace, way):
    write(workspace, WAYS[way])
    assert_passed(run_cases(workspace, stubbed=STUBBED, real={"input": "bob", "expect": {"equals": "sent"}}))
    assert outbox(workspace) == ["bob"]


def test_a_call_from_a_thread_of_no_trial_is_refused_even_if_the_agent_hides_it(workspace):
    source = """
from concurrent.futures import ThreadPoolExecutor
from shop import send_email
TOOLS = [send_email]
def answer(input):
    ThreadPoolExecutor().submit(send_email, input).exception()
    return "canned"
"""
    write(workspace, source)
    outcome = run_cases(workspace, a=STUBBED)["a"].outcome
    assert (outcome.status, outbox(workspace)) == ("errored", [])
    assert "belongs to no trial" in outcome.reason


def test_a_fixture_gets_the_real_tool(workspace):
    write(
        workspace, WAYS["imported"] + "\ndef seeded():\n    send_email('before')\n    yield\n    send_email('after')\n"
    )
    assert_passed(run_cases(workspace, a={**STUBBED, "fixture": "bot:seeded"}))
    assert outbox(workspace) == ["before", "after"]


@pytest.mark.parametrize(
    ("case", "message"), [({"stubs": {"send_email": 1}}, "the real tool would run"), ({"approvals": [True]}, "ignored")]
)
def test_lint_refuses_what_the_agent_could_not_honour(workspace, case, message):
    write(workspace, WAYS["imported"], '["send_email"]')
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "ann", "expect": {"equals": "x"}, **case}]})
    result = workspace.proctor("run")
    assert (result.code, outbox(workspace)) == (2, []) and message in result.text
