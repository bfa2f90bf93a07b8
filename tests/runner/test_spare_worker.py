"""A large suite has a second worker ready, which changes nothing but the time."""

import os

import pytest

pytestmark = [pytest.mark.workers, pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")]

NOTES_ITS_IMPORT = "import asyncio, os\nopen(f'imported-{os.getpid()}', 'w').close()\n"
HOLDS_A_LOCK = """
import fcntl
lock = open('lock', 'w')
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""


def many_cases(**more):
    return [{"id": str(number), "input": "Hi", "expect": {"equals": "ok", **more}} for number in range(1500)]


def imports(workspace):
    return len(list(workspace.root.glob("imported-*")))


def test_quick_trials_are_shared_with_it(workspace):
    workspace.agent(NOTES_ITS_IMPORT + "async def answer(text): return 'ok'")
    workspace.write("evals/s.json", many_cases())
    result = workspace.reported("run", "--runs", 3, "--concurrency", 64)
    assert {(case["status"], case["runs"]) for case in result.cases.values()} == {("passed", 3)}
    if imports(workspace) == 1 and os.getloadavg()[0] > 1:
        pytest.skip("no core was free, so the worker could not keep one busy")
    assert imports(workspace) == 2


def test_an_agent_that_waits_is_not_loaded_in_it(workspace):
    workspace.agent(NOTES_ITS_IMPORT + "async def answer(text): return await asyncio.sleep(0.05, 'ok')")
    workspace.write("evals/s.json", many_cases())
    assert workspace.proctor("run", "--runs", 1, "--only", "1?").code == 0
    assert imports(workspace) == 1


def test_code_that_the_suites_name_is_not_imported_for_it(workspace):
    workspace.agent(NOTES_ITS_IMPORT + "async def answer(text): return await asyncio.sleep(1, 'ok')\nfine = bool")
    workspace.write("evals/s.json", many_cases(functions=["bot:fine"]))
    assert workspace.proctor("run", "--runs", 1, "--only", "1").code == 0
    assert imports(workspace) == 1


def test_an_agent_that_cannot_run_twice_may_meet_a_second_worker_first(workspace):
    """Lint has loaded it in the first worker, which the other agent's stubs then keep from its trials."""
    workspace.agent(
        "def find(): ...\nTOOLS = [find]\ndef answer(text): return 'ok'",
        'tools = "bot:TOOLS"\n[agents.locking]\nentry = "locking:answer"',
    )
    workspace.write("locking.py", HOLDS_A_LOCK + "def answer(text): return 'ok'")
    case = {"input": "Hi", "expect": {"equals": "ok"}}
    workspace.write("evals/a.json", {"agent": "bot", "cases": [{"id": "stubbed", "stubs": {"find": 1}, **case}]})
    workspace.write("evals/b.json", {"agent": "locking", "cases": [{"id": "locked", **case}]})
    assert workspace.reported("run", "--runs", 1).statuses == {"stubbed": "passed", "locked": "passed"}
