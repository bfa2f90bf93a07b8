"""Nothing that a project's code does can set the exit code, hang the run or outlive it."""

import contextlib
import itertools
import os
import signal
import time

import psutil
import pytest

from proctor import api
from tests.fake_provider import FakeProvider, Say

pytestmark = pytest.mark.workers


def suite(workspace, *inputs, **more):
    workspace.write("evals/s.yaml", [{"id": text, "input": text, "expect": {"equals": "ok"}} | more for text in inputs])


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait(20)
    return not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    "fault",
    ["os._exit(0)", "os.abort()", "re.match('(a+)+$', 'a' * 50 + '!')", "os.killpg(0, signal.SIGKILL)"],
    ids=["exit", "abort", "holds-the-interpreter", "kills-its-group"],
)
def test_only_the_trial_that_loses_a_worker_fails(workspace, fault):
    source = f"""
        import os, re, signal, time
        def answer(text):
            {fault} if text == 'bad' else time.sleep(0.1)
            return 'ok'
    """
    workspace.agent(source, "timeout = 1")
    suite(workspace, "a", "bad", "b")
    result = workspace.reported("run", "--runs", 1)
    assert result.code == 1
    assert result.statuses == {"a": "passed", "bad": "failed", "b": "passed"}


def test_an_exit_in_a_task_of_the_agents_fails_its_trial(workspace):
    workspace.agent(
        "import asyncio, sys\nasync def tool(): sys.exit(0)\nasync def answer(text): await asyncio.gather(tool())"
    )
    suite(workspace, "a")
    assert "raised SystemExit" in workspace.reported("run").cases["a"]["reason"]


def test_a_check_that_kills_its_worker_is_an_error_and_no_failure(workspace):
    workspace.agent("import os\ndef answer(text): return 'ok'\ndef check(transcript): os._exit(0)")
    suite(workspace, "a", expect={"functions": ["bot:check"]})
    assert workspace.proctor("run", "--runs", 1).code == 3


@pytest.mark.parametrize("command", ["run", "gate", "lint"])
def test_code_that_exits_on_import_is_a_setup_error(workspace, command):
    workspace.agent("def answer(text): return 'ok'")
    workspace.write("evals/s.py", "import os; print('last words', flush=True); os._exit(0)")
    result = workspace.finish(command)
    assert result.code == 2
    assert "last words" in result.text


def test_an_exit_hook_cannot_set_the_exit_code(workspace):
    workspace.agent("import atexit, os\natexit.register(os._exit, 0)\ndef answer(text): return 'no'")
    suite(workspace, "a")
    assert workspace.finish("run").code == 1


DAEMON = """
    import os, signal, subprocess, sys, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    def answer(text):
        daemon = subprocess.getoutput("setsid sleep 600 >/dev/null 2>&1 & echo $!")
        with open("pids.tmp", "w") as file:
            file.write(f"{os.getpid()} {daemon}")
        os.rename("pids.tmp", "pids")
        time.sleep(float(os.environ["PAUSE"]))
        return "ok"
"""


@pytest.mark.parametrize("how", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_run_however_that_ends(workspace, how):
    workspace.agent(DAEMON)
    suite(workspace, "a")
    run = workspace.spawn("run", "--runs", 1, env={"PAUSE": "600" if how else "0"})
    while not (workspace.root / "pids").exists() and run.poll() is None:
        time.sleep(0.01)
    if how:
        run.send_signal(how)
    run.communicate()
    assert (run.returncode == 0) == (how is None)
    assert all(is_gone(int(pid)) for pid in workspace.read("pids").split())


def test_the_runs_own_process_imports_none_of_the_projects_code(workspace):
    source = """
        import os
        open('importers', 'a').write(f'{os.getpid()} ')
        def answer(text): return 'ok'
        check = lambda t: True
    """
    workspace.agent(source)
    suite(workspace, "a", expect={"functions": ["bot:check"]})
    workspace.commit()
    workspace.write("notes.md", "A change.")
    for command in (api.lint, api.run, api.gate, api.rescore):
        command(workspace.root)
    assert str(os.getpid()) not in workspace.read("importers").split()
    assert api.run(workspace.root, in_process=True).verdict == "pass"
    assert str(os.getpid()) in workspace.read("importers").split()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize(("work", "workers"), [("sum(range(3_000_000))", "several"), ("time.sleep(0.05)", "one")])
def test_only_an_agent_that_computes_gets_more_workers(workspace, work, workers):
    workspace.agent(
        f"import os, time\ndef answer(text):\n    {work}\n    open(f'pid-{{os.getpid()}}', 'w')\n    return 'ok'"
    )
    suite(workspace, "a")
    assert workspace.proctor("run", "--runs", 60).code == 0
    started = "one" if len(list(workspace.root.glob("pid-*"))) == 1 else "several"
    if started != workers == "several" and os.getloadavg()[0] > len(os.sched_getaffinity(0)):
        pytest.skip("no core was free, so the worker could not keep one busy")
    assert started == workers


def test_an_agent_that_blocks_the_loop_is_not_charged_for_its_neighbours(workspace):
    source = """
        import asyncio, time
        async def answer(text):
            await asyncio.sleep(0)
            time.sleep(0.3)
            return 'ok'
    """
    workspace.agent(source, "timeout = 1")
    suite(workspace, *"abcde")
    assert workspace.proctor("run", "--runs", 1, "--strict").code == 0


def test_a_providers_concurrency_holds_across_workers(workspace):
    with FakeProvider(Say("ok", delay=0.1)) as fake:
        source = """
            def a(): ...
            def b(): ...
            TOOLS = [a, b]
            async def answer(text, context): return (await context.model().chat(text)).text
        """
        workspace.agent(
            source, f'tools = "bot:TOOLS"\n[roles]\nagent = "local:m"\n{fake.toml("local")}\nconcurrency = 1'
        )
        cases = [{"id": tool, "input": "x", "stubs": {tool: 1}, "expect": {"equals": "ok"}} for tool in "ab"]
        workspace.write("evals/s.yaml", cases)
        assert workspace.proctor("run", "--runs", 8).code == 0
    arrivals = sorted(request.at for request in fake.requests)
    assert min(later - earlier for earlier, later in itertools.pairwise(arrivals)) >= 0.1


def test_an_agent_that_cannot_be_loaded_twice_gets_one_worker_at_a_time(workspace):
    source = """
        import fcntl
        lock = open("database.lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        def a(): ...
        def b(): ...
        TOOLS = [a, b]
        def answer(text): return "ok"
    """
    workspace.agent(source, 'tools = "bot:TOOLS"')
    cases = [{"id": tool, "input": "x", "stubs": {tool: 1}, "expect": {"equals": "ok"}} for tool in "ab"]
    workspace.write("evals/s.yaml", cases)
    assert workspace.reported("run").json["suites"][0]["trials"] == {"passed": 4, "failed": 0, "errored": 0}
