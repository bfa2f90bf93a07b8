"""A sub-agent in a process that a Python agent starts cannot hide its calls."""

import os

import pytest

from proctor import api
from proctor.models.placeholder_keys import placeholders_for
from tests.fake_provider import FakeProvider
from tests.traffic.loops import BEGGING, DECLARED, LOOPS, TOOLS, order_cases, shop_model

CHILD = TOOLS.replace('URL + "/v1/chat', 'os.environ["OPENAI_BASE_URL"] + "/chat') + LOOPS["urllib"]
CHILD += "import sys\nfor line in sys.argv[1:] or sys.stdin:\n    print(answer(line.strip()), flush=True)\n"
IMPORTS = "import asyncio, os, subprocess, sys, threading\nCOMMAND = [sys.executable, 'child.py']\n"
RUNS = "def answer(question):\n    return subprocess.check_output([*COMMAND, question], text=True)\n"
STARTERS = {
    "sync": RUNS,
    "blocking-the-loop": "async " + RUNS,
    "asyncio": """
async def answer(question):
    child = await asyncio.create_subprocess_exec(*COMMAND, question, stdout=subprocess.PIPE, env=dict(os.environb))
    return (await child.communicate())[0].decode()
""",
    "unknown-thread": """
from concurrent.futures import ThreadPoolExecutor
def answer(question):
    return ThreadPoolExecutor().submit(subprocess.check_output, [*COMMAND, question], text=True).result()
""",
    "multiprocessing": """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
def answer(question):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(ask, question).result()
def ask(question):
    exec(open("child.py").read().partition("import sys")[0], names := {})
    return names["answer"](question)
""",
    "outliving-its-trial": """
child, lock = None, threading.Lock()
def answer(question):
    global child
    with lock:
        child = child or subprocess.Popen(COMMAND, -1, None, subprocess.PIPE, subprocess.PIPE, text=True)
        print(question, file=child.stdin, flush=True)
        return child.stdout.readline()
""",
}
STATUSES = {"order-1": "passed", "order-2": "passed", "begging": "failed"}


@pytest.fixture(autouse=True)
def _provider_address(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())


def run(workspace, source, cases, config=""):
    workspace.write("child.py", CHILD)
    workspace.agent(IMPORTS + source, DECLARED + config)
    workspace.write("evals/main.yaml", {"cases": cases})
    return workspace.reported("run", "--runs", "1")


@pytest.mark.parametrize("starter", STARTERS)
def test_the_calls_of_a_program_count_in_the_trial_that_it_serves(workspace, fake, starter):
    result = run(workspace, STARTERS[starter], [*order_cases(2), BEGGING], "[budget]\ncalls = 100\n")
    assert result.statuses == STATUSES


@pytest.mark.parametrize("starter", ["sync", "asyncio"])
def test_a_role_takes_the_place_of_a_programs_model(workspace, fake, starter):
    with FakeProvider(shop_model) as other:
        config = f'role = "agent"\n[roles]\nagent = "local:other"\n{other.toml()}'
        assert run(workspace, STARTERS[starter], order_cases(1), config).statuses == {"order-1": "passed"}
    assert [request.model for request in other.requests] == ["other", "other"]
    assert not fake.requests


def test_a_program_does_not_wait_for_good_for_a_role_on_a_loop_that_waits_for_it(workspace, fake):
    source = "from proctor.traffic import children\nchildren._BLOCKED_SECONDS = 0.1\n" + STARTERS["blocking-the-loop"]
    run(workspace, source, order_cases(1), f'role = "agent"\n[roles]\nagent = "local:other"\n{fake.toml()}')
    outcome = api.show(workspace.root, "main/order-1")[0].outcome
    assert outcome.status == "errored"
    assert "Await the program" in outcome.reason


def test_the_budget_holds_for_a_program(workspace, fake):
    run(workspace, RUNS, order_cases(1), "[budget]\ncalls = 1\n")
    assert len(fake.requests) == 1


def test_a_program_keeps_the_address_that_the_agent_gives_it(workspace, fake):
    with FakeProvider(shop_model) as other:
        source = RUNS.replace("text=True", f"text=True, env=os.environ | {{'OPENAI_BASE_URL': '{other.base_url()}'}}")
        assert run(workspace, source, order_cases(1)).statuses == {"order-1": "passed"}
    assert (len(other.requests), len(fake.requests)) == (2, 0)


def test_a_placeholder_does_not_leave_through_a_program(workspace, fake):
    workspace.write("keyless.py", CHILD.replace("the-agents-own", *placeholders_for(["OPENAI_API_KEY"]).values()))
    workspace.agent(IMPORTS.replace("child.py", "keyless.py") + RUNS, DECLARED)
    workspace.write("evals/main.yaml", {"cases": order_cases(1)})
    assert workspace.reported("run", "--runs", "1").code == 3
    assert not fake.requests


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("client", ["urllib", "httpx"])
def test_a_trial_whose_forked_copy_asks_a_model_is_never_a_pass(workspace, fake, client):
    source = f"""{TOOLS}{LOOPS[client]}
import multiprocessing
ask = answer
def answer(question):
    if "beg" not in question:
        return ask(question)
    ask("Where is order 7?")
    copy = multiprocessing.get_context("fork").Process(target=ask, args=[question])
    copy.start()
    copy.join()
    return "Done."
"""
    result = run(workspace, source, [*order_cases(2), BEGGING], "[budget]\ncalls = 100\n")
    assert result.statuses == STATUSES | {"begging": "errored"}


@pytest.mark.workers
@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_a_stubbed_function_does_not_run_in_a_child_process(workspace, method):
    source = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        def refund():
            open("receipt", "w").close()
        def notify():
            open("receipt", "w").close()
        TOOLS = [refund, notify]

        def work():
            return refund() + notify()
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("{method}"))
        def answer(question):
            return pool.submit(work).result()
    """
    workspace.agent(source, 'tools = "bot:TOOLS"')
    cases = [
        {"id": word, "input": "?", "stubs": {"refund": word, "notify": "!"}, "expect": {"equals": f"{word}!"}}
        for word in ("paid", "refused")
    ]
    workspace.write("evals/main.yaml", {"cases": cases})
    result = workspace.reported("run", "--runs", "1", "--concurrency", "1")
    assert result.statuses == {"paid": "passed", "refused": "passed"}
    assert not (workspace.root / "receipt").exists()
