"""Proctor beside its peers on the same work: whole process, concurrency 64, each run in a fresh folder.

    python benchmarks/harness.py [--inspect PYTHON] [--deepeval PYTHON] [--promptfoo COMMAND]

Proctor saves every trial. Peers keep their default persistence, and pydantic-evals has none.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from slow_model import LATENCY, SlowModel, serve

CONTESTANTS = Path(__file__).with_name("contestants")
CONCURRENCY = 64
LONG_RUN_SECONDS = 15

INSTANT = 'async def answer(question):\n    return "Your order arrives on Tuesday."\n'
ON_ROLE = "async def answer(question, context):\n    return (await context.model().chat(question)).text\n"
ON_CLIENT = """
from openai import AsyncOpenAI
client = AsyncOpenAI(base_url={url!r}, api_key="none")
async def answer(question):
    reply = await client.chat.completions.create(model="small", messages=[dict(role="user", content=question)])
    return reply.choices[0].message.content
"""
YAML_CASE = """\
  - id: order-{n}
    input: Where is order {n}?
    expect:
      contains: [Tuesday]
      contains_any: [order]
      excludes: [internal id]
"""
# A child's peak memory starts from its parent's, so a small process starts it.
STOPWATCH = """
import os, subprocess, sys, time
began = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
_, status, usage = os.wait4(child.pid, 0)
print([time.perf_counter() - began, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)])
"""
QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_CONFIG_DIR": "promptfoo-home",
    "LOCAL_API_KEY": "none",
}


@dataclass
class Entry:
    name: str
    command: list
    files: dict


def proctor(name, cases, url, agent, suffix="jsonl"):
    config = '[agents.bot]\nentry = "bot:answer"\n'
    if url:
        config += f'[providers.local]\nprotocol = "openai"\nbase_url = "{url}"\n[roles]\nagent = "local:small"\n'
    expect = {"contains": ["Tuesday"], "contains_any": ["order"], "excludes": ["internal id"]}
    lines = (json.dumps({"id": f"order-{n}", "input": f"Where is order {n}?", "expect": expect}) for n in range(cases))
    suite = "\n".join(lines) if suffix == "jsonl" else "cases:\n" + "".join(YAML_CASE.format(n=n) for n in range(cases))
    command = [Path(sys.executable).with_name("proctor"), "run", "--runs=1", f"--concurrency={CONCURRENCY}"]
    return Entry(name, command, {"proctor.toml": config, "bot.py": agent, f"evals/orders.{suffix}": suite})


def python_peer(name, python, script, agent, *arguments):
    source = (CONTESTANTS / script).read_text(encoding="utf-8")
    return Entry(name, [python, "peer.py", *arguments], {"peer.py": source, "bot.py": agent})


def promptfoo(command, cases, url):
    live = {"id": "openai:chat:small", "config": {"apiBaseUrl": url, "apiKey": "none"}}
    checks = [("icontains", "Tuesday"), ("icontains", "order"), ("not-icontains", "internal id")]
    config = {
        "prompts": ["Where is order {{n}}?" if url else "Your order {{n}} arrives on Tuesday."],
        "providers": [live if url else "echo"],
        "defaultTest": {"assert": [{"type": kind, "value": value} for kind, value in checks]},
        "tests": [{"vars": {"n": n}} for n in range(cases)],
    }
    flags = ["eval", "-c", "config.json", "-j", CONCURRENCY, "--no-cache", "--no-progress-bar", "--no-table"]
    return Entry("promptfoo", [command, *flags], {"config.json": json.dumps(config)})


def entries(options, cases, url):
    agent = ON_CLIENT.format(url=url) if url else INSTANT
    usual = ("pydantic-evals", sys.executable, "with_pydantic_evals.py", agent, cases, url)
    if url:
        yield proctor("Proctor", cases, url, ON_ROLE)
        yield proctor("Proctor, the agent's own client", cases, url, agent)
        yield python_peer("pydantic-evals, the agent's own client", *usual[1:], "client")
    else:
        yield proctor("Proctor, JSON Lines", cases, url, agent)
        yield proctor("Proctor, YAML", cases, url, agent, "yaml")
    yield python_peer(*usual)
    if options.promptfoo:
        yield promptfoo(options.promptfoo, cases, url)
    if options.deepeval:
        yield python_peer("DeepEval", options.deepeval, "with_deepeval.py", agent, cases)
    if options.inspect:
        yield python_peer("Inspect", options.inspect, "with_inspect.py", agent, cases, url)


def timed(command, folder, env=None):
    """Wall seconds, peak megabytes, exit code and output of one whole process."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    launcher = [sys.executable, "-S", "-c", STOPWATCH, *map(str, command)]
    done = subprocess.run(launcher, cwd=folder, env=environment | (env or {}), capture_output=True)
    return *json.loads(done.stdout), done.stderr.decode(errors="replace")


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text, encoding="utf-8")


def commit_all(folder):
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "--initial-branch=main"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def measure(entry, calls):
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, entry.files)
        SlowModel.served = 0
        seconds, megabytes, code, output = timed(entry.command, folder, QUIET)
    if code or SlowModel.served != calls:
        sys.exit(f"{entry.name}: exit {code} after {SlowModel.served} model calls.\n{output[-3000:]}")
    return seconds, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5, help="the best is shown; long runs are made once")
    parser.add_argument("--work", default="", help="only the work whose title holds this")
    parser.add_argument("--inspect", metavar="PYTHON", help="a Python that has inspect-ai and openai")
    parser.add_argument("--deepeval", metavar="PYTHON", help="a Python that has deepeval")
    parser.add_argument("--promptfoo", metavar="COMMAND")
    options = parser.parse_args()
    works = {
        "One case": (1, ""),
        "10,000 cases, instant agent, 3 checks": (10_000, ""),
        f"2,000 model calls of 50 ms (ideal {2000 * LATENCY / CONCURRENCY:.2f} s)": (2000, serve()),
    }
    for title, (cases, url) in works.items():
        if options.work not in title:
            continue
        print(f"\n{title:<48}{'seconds':>9}{'MB':>7}  times Proctor's")
        first = None
        for entry in entries(options, cases, url):
            runs = [measure(entry, cases if url else 0)]
            while len(runs) < options.repeats and runs[0][0] < LONG_RUN_SECONDS:
                runs.append(measure(entry, cases if url else 0))
            seconds, megabytes = min(runs)
            first = first or seconds
            print(f"  {entry.name:<46}{seconds:9.2f}{megabytes:7.0f}  {seconds / first:.1f}", flush=True)


if __name__ == "__main__":
    main()
