"""On a real cluster, which the module's tests share since it takes seconds to start."""

import json
import socket
from ipaddress import ip_address

import pytest

from proctor.runner.ray_host import ray_cluster
from tests.fake_provider import FakeProvider

pytest.importorskip("ray")
pytestmark = [pytest.mark.slow, pytest.mark.workers, pytest.mark.xdist_group("ray")]

AGENT = """
    import os, signal
    from pathlib import Path

    BROKEN = ()

    async def answer(text, context):
        Path(f"pid-{os.getpid()}").touch()
        if text == "fatal" or (text == "once" and not Path("killed").exists()):
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        while text == "spin":
            pass
        return "no" if text in BROKEN else context.prompt
"""


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        with ray_cluster(tmp_path_factory.mktemp("cluster")):
            yield


def suite(workspace, *inputs, **more):
    cases = [{"id": text, "input": text, "expect": {"contains": ["yes"]}} | more.get(text, {}) for text in inputs]
    workspace.write("evals/orders.yaml", {"cases": cases})


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT, 'prompt = "prompt.md"')
    workspace.write("prompt.md", "yes")
    return workspace


def test_the_cluster_listens_on_loopback_only_and_has_no_api_server():
    import psutil  # Ray brings its own
    import ray

    processes = [psutil.Process(info.process.pid) for [info] in ray._private.worker._global_node.all_processes.values()]
    addresses = [
        ip_address(connection.laddr.ip)
        for process in processes
        for connection in process.net_connections()
        if connection.type == socket.SOCK_STREAM and connection.status == "LISTEN"
    ]
    assert addresses and all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses)
    assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_a_gate_gives_the_same_results_with_reruns_and_a_killed_worker(project):
    suite(project, "once", *(f"case{number}" for number in range(9)))
    project.write("killed", "")
    project.proctor("run", "--record")
    project.replace("bot.py", "BROKEN = ()", 'BROKEN = ("case3",)')
    local = project.reported("gate")
    (project.root / "killed").unlink()
    remote = project.reported("gate", "--executor", "ray")
    assert (project.root / "killed").exists() and len(list(project.root.glob("pid-*"))) >= 3
    assert remote.code == 1 and remote.cases["case3"]["runs"] > 1
    assert remote.cases == local.cases
    assert remote.json["findings"] == local.json["findings"]


def test_a_trial_that_kills_or_blocks_its_worker_harms_no_other(project):
    suite(project, "fatal", "spin", "a", "b", spin={"timeout": 0.3})
    result = project.reported("run", "--executor", "ray", "--runs", 1)
    assert result.statuses == {"fatal": "failed", "spin": "failed", "a": "passed", "b": "passed"}
    assert "missed its deadline" in result.cases["spin"]["reason"]


def test_workers_share_one_spending_cap(workspace):
    with FakeProvider("yes") as fake:
        agent = """
            async def answer(text, context):
                return [(await context.model().chat(text)).text for _ in range(3)][-1]
        """
        workspace.agent(agent, f'{fake.toml("local")}\n[roles]\nagent = "local:m"\n[budget]\ncalls = 10')
        suite(workspace, *"abcdefgh")
        result = workspace.reported("run", "--executor", "ray")
        assert len(fake.requests) == 10
    assert result.code == 3 and "budget of 10 model calls" in json.dumps(result.json["findings"])


def test_answers_are_recorded_and_kept_by_the_run(workspace):
    with FakeProvider("yes") as fake:
        agent = "async def answer(text, context): return (await context.model().chat(text)).text"
        workspace.agent(agent, f'{fake.toml("local")}\n[roles]\nagent = "local:small"')
        suite(workspace, "late")
        for options in (["record", "--record"], ["replay"]):
            assert workspace.proctor("run", "--executor", "ray", "--runs", 2, "--recordings", *options).code == 0
    assert len(fake.requests) == 2
    assert len(list(workspace.root.glob(".proctor/answers/*/*.json"))) == 1
