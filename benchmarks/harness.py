"""Proctor beside its peers on the same work: whole process, concurrency 64, each run in a fresh folder.

    python benchmarks/harness.py [--pydantic-evals PYTHON] [--inspect PYTHON] [--deepeval PYTHON] [--promptfoo COMMAND]

Proctor saves every trial. Peers keep their default persistence, and pydantic-evals has none. The contestants take
turns, so that a slow minute of the machine falls on all of them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slow_model import LATENCY, SlowModel, serve

CONTESTANTS = Path(__file__).with_name("contestants")
CONCURRENCY = 64
USUAL_CONCURRENCY = 8
"""Proctor's default. Nobody would raise it for an agent that computes."""
LONG_RUN_SECONDS = 15
MODEL_CALLS = 2000

INSTANT = 'async def answer(question):\n    return "Your order arrives on Tuesday."\n'
WITH_TOOL = """
import json
TOOLS = ["find_order"]
async def answer(question):
    order = int(question.split()[-1].rstrip("?"))
    function = {"name": "find_order", "arguments": json.dumps({"order_id": order})}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps({"order_id": order, "arrives": "Tuesday"})},
        {"role": "assistant", "content": f"Your order {order} arrives on Tuesday."},
    ]
"""
COMPUTING = """
def answer(question):
    sum(number * number for number in range(1_000_000))
    return "Your order arrives on Tuesday."
"""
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
YAML_TOOL_CHECK = "      calls: [{{tool: find_order, args: {{order_id: {n}}}}}]\n"
# A child's peak memory starts from its parent's, so a small process starts it.
STOPWATCH = """
import os, subprocess, sys, time
began = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
_, status, usage = os.wait4(child.pid, 0)
seconds, processor_seconds = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
print([seconds, processor_seconds, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)])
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


class Timing(NamedTuple):
    seconds: float
    processor_seconds: float
    """Of all its processes."""
    megabytes: float
    """The peak of its largest process."""
    exit_code: int
    output: str


def suite_text(cases, suffix, checks_tool):
    if suffix == "yaml":
        return "cases:\n" + "".join((YAML_CASE + YAML_TOOL_CHECK * checks_tool).format(n=n) for n in range(cases))
    lines = []
    for n in range(cases):
        expect = {"contains": ["Tuesday"], "contains_any": ["order"], "excludes": ["internal id"]}
        if checks_tool:
            expect["calls"] = [{"tool": "find_order", "args": {"order_id": n}}]
        lines.append(json.dumps({"id": f"order-{n}", "input": f"Where is order {n}?", "expect": expect}))
    return "\n".join(lines)


def proctor(name, cases, url, agent, suffix="jsonl", concurrency=CONCURRENCY):
    calls_tool = agent == WITH_TOOL
    config = '[agents.bot]\nentry = "bot:answer"\n' + 'tools = "bot:TOOLS"\n' * calls_tool
    if url:
        config += f'[providers.local]\nprotocol = "openai"\nbase_url = "{url}"\n[roles]\nagent = "local:small"\n'
    suite = suite_text(cases, suffix, checks_tool=calls_tool)
    command = [Path(sys.executable).with_name("proctor"), "run", "--runs=1", f"--concurrency={concurrency}"]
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


def pydantic_evals(options, agent, cases, url="", *, name="pydantic-evals"):
    work = "tool" if agent == WITH_TOOL else "model" if agent == ON_ROLE else "text"
    return python_peer(name, options.pydantic_evals, "with_pydantic_evals.py", agent, cases, work, url)


def other_peers(options, agent, cases, url=""):
    if options.promptfoo:
        yield promptfoo(options.promptfoo, cases, url)
    if options.deepeval:
        yield python_peer("DeepEval", options.deepeval, "with_deepeval.py", agent, cases)
    if options.inspect:
        yield python_peer("Inspect", options.inspect, "with_inspect.py", agent, cases, url)


def on_tool_calls(options, cases):
    yield proctor("Proctor, JSON Lines", cases, "", WITH_TOOL)
    yield proctor("Proctor, YAML", cases, "", WITH_TOOL, "yaml")
    yield pydantic_evals(options, WITH_TOOL, cases)


def on_bare_text(options, cases):
    yield proctor("Proctor", cases, "", INSTANT)
    yield pydantic_evals(options, INSTANT, cases)
    yield from other_peers(options, INSTANT, cases)


def on_model_calls(options, url):
    own_client = ON_CLIENT.format(url=url)
    yield proctor("Proctor, on a role", MODEL_CALLS, url, ON_ROLE)
    yield pydantic_evals(options, ON_ROLE, MODEL_CALLS, url, name="pydantic-evals, on Pydantic AI")
    yield proctor("Proctor, the agent's own client", MODEL_CALLS, url, own_client)
    yield pydantic_evals(options, own_client, MODEL_CALLS, name="pydantic-evals, the agent's own client")
    yield from other_peers(options, own_client, MODEL_CALLS, url)


def on_computing(cases):
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    for name, count in (("Proctor, on two cores", 2), ("Proctor, on one core", 1)):
        entry = proctor(name, cases, "", COMPUTING, concurrency=USUAL_CONCURRENCY)
        yield Entry(name, ["taskset", "--cpu-list", ",".join(cores[:count]), *entry.command], entry.files)


def timed(command, folder, env=None):
    """Run one whole process, from start to exit."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    launcher = [sys.executable, "-S", "-c", STOPWATCH, *map(str, command)]
    done = subprocess.run(launcher, cwd=folder, env=environment | (env or {}), capture_output=True)
    return Timing(*json.loads(done.stdout), done.stderr.decode(errors="replace"))


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text, encoding="utf-8")


def commit_all(folder):
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "--initial-branch=main"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def measure(entry, model_calls):
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, entry.files)
        SlowModel.served = 0
        timing = timed(entry.command, folder, QUIET)
    if timing.exit_code or SlowModel.served != model_calls:
        what = f"exit {timing.exit_code} after {SlowModel.served} model calls"
        sys.exit(f"{entry.name}: {what}.\n{timing.output[-3000:]}")
    return timing


def best_in_turns(entries, model_calls, repeats):
    """Each entry's quickest run."""
    best = [measure(entry, model_calls) for entry in entries]
    for _ in range(repeats - 1):
        for place, entry in enumerate(entries):
            if best[place].seconds < LONG_RUN_SECONDS:
                best[place] = min(best[place], measure(entry, model_calls))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5, help="the best is shown; long runs are made once")
    parser.add_argument("--work", default="", help="only the work whose title holds this")
    parser.add_argument("--pydantic-evals", metavar="PYTHON", default=sys.executable, help="a Python that has it")
    parser.add_argument("--inspect", metavar="PYTHON", help="a Python that has inspect-ai and openai")
    parser.add_argument("--deepeval", metavar="PYTHON", help="a Python that has deepeval")
    parser.add_argument("--promptfoo", metavar="COMMAND")
    options = parser.parse_args()
    ideal = MODEL_CALLS * LATENCY / CONCURRENCY
    works = {
        "10,000 cases, each with a tool call": (on_tool_calls(options, 10_000), 0),
        "One case, with a tool call": (on_tool_calls(options, 1), 0),
        "10,000 cases of bare text": (on_bare_text(options, 10_000), 0),
        f"2,000 model calls of 50 ms (ideal {ideal:.2f} s)": (on_model_calls(options, serve()), MODEL_CALLS),
        "200 cases of an agent that computes": (on_computing(200), 0),
    }
    print("| Work | Tool | Seconds | Processor seconds | Peak MB | Times the first |\n|---|---|--:|--:|--:|--:|")
    for title, (contestants, model_calls) in works.items():
        if options.work not in title:
            continue
        entries = list(contestants)
        timings = best_in_turns(entries, model_calls, options.repeats)
        for entry, timing in zip(entries, timings, strict=True):
            figures = f"{timing.seconds:.2f} | {timing.processor_seconds:.2f} | {timing.megabytes:.0f}"
            work = title if entry is entries[0] else ""
            print(f"| {work} | {entry.name} | {figures} | {timing.seconds / timings[0].seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
