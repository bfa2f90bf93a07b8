"""Each command and kind of input, whole process, small and large.

    python benchmarks/interfaces.py [--sizes 100 10000 100000] [--only WORD] [--processor-time]

The scoreboard, `sample`, `import`, `review` and Ray have benchmarks of their own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
from harness import INSTANT, WITH_TOOL, commit_all, proctor, timed, write_files

PROCTOR = Path(sys.executable).with_name("proctor")
RUN = ["run", "--runs=1", "--concurrency=64"]
GATE = ["gate", "--concurrency=64"]
YEAR = 365

PYTHON_SUITE = """from proctor import Case, Expect, Suite
expect = Expect(contains=["Tuesday"], contains_any=["order"], excludes=["internal id"])
suite = Suite(cases=[Case(id=f"order-{{n}}", input=f"Where is order {{n}}?", expect=expect) for n in range({cases})])
"""
LONG_TRANSCRIPT = """
async def answer(question):
    messages = []
    for step in range(50):
        call = {"id": str(step), "function": {"name": "search", "arguments": '{"page": %d}' % step}}
        result = {"role": "tool", "tool_call_id": str(step), "content": "word " * 200}
        messages += [{"role": "assistant", "tool_calls": [call]}, result]
    return [*messages, {"role": "assistant", "content": "Your order arrives on Tuesday."}]
"""
FRAMEWORKS = {
    "Pydantic AI": """
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
answer = Agent(TestModel(custom_output_text="Your order arrives on Tuesday."))
""",
    "OpenAI Agents": """
from agents import Agent
from agents.testing import ScriptedModel, assistant_message
answer = Agent("support", model=ScriptedModel([[assistant_message("Your order arrives on Tuesday.")]] * 1000))
""",
    "LangChain": """
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
answer = create_agent(FakeListChatModel(responses=["Your order arrives on Tuesday."]))
""",
}
COMMAND = """import json, sys
for line in sys.stdin:
    print(json.dumps({"output": "Your order arrives on Tuesday."}), flush=True)
"""
SLIPS_ON_ONE_ORDER = INSTANT.replace("return ", 'return "No idea." if question.endswith(" 7?") else ')
TWO_ROUNDS = """
from pathlib import Path
from proctor import api
rounds = api.watch(runs=1, concurrency=64)
next(rounds)
Path("bot.py").write_text(Path("bot.py").read_text() + "# saved")
assert next(rounds).run.verdict == "pass"
"""
LOGGED_TURN = [
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find_order", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "Tuesday"},
    {"role": "assistant", "content": "Your order arrives on Tuesday."},
]
SUITE_WITH_DEFAULTS = """
defaults: {expect: {calls: [find_order], excludes: [internal id]}}
cases: [{id: first, input: "Where is order 1?"}]
"""


def project(folder, cases, agent=INSTANT, suffix="jsonl"):
    files = proctor("", cases, "", agent, "yaml" if suffix == "yaml" else "jsonl").files
    rows = [["id", "input", "contains", "contains_any", "excludes"]]
    rows += [[f"order-{n}", f"Where is order {n}?", "Tuesday", "order", "internal id"] for n in range(cases)]
    if suffix in ("py", "csv", "xlsx"):
        text = PYTHON_SUITE.format(cases=cases) if suffix == "py" else "\n".join(map(",".join, rows))
        files = {name: content for name, content in files.items() if "evals" not in name} | {
            f"evals/orders.{suffix}": text
        }
    write_files(folder, files)
    if suffix == "xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(folder / "evals/orders.xlsx")


def prepare(folder, *arguments):
    subprocess.run([PROCTOR, *arguments], cwd=folder, check=True, capture_output=True)


def run_with(**how):
    def job(folder, cases):
        project(folder, cases, **how)
        return [PROCTOR, *RUN]

    return job


def after(preparations, *arguments):
    def job(folder, cases):
        project(folder, cases, WITH_TOOL)
        for preparation in preparations:
            prepare(folder, *preparation)
        return [PROCTOR, *arguments]

    return job


def command_agent(settings=""):
    def job(folder, cases):
        project(folder, cases, COMMAND)
        command = json.dumps([sys.executable, "bot.py"])
        write_files(folder, {"proctor.toml": f"[agents.bot]\ncommand = {command}\n{settings}"})
        return [PROCTOR, *RUN]

    return job


def record_main(folder, cases, runs=1):
    project(folder, cases)
    prepare(folder, "run", "--record", "--concurrency=64")
    [record] = (folder / "evals/_history").iterdir()
    for day in range(runs - 1):
        os.link(record, record.with_name(f"2000-{day:04}.json"))
    commit_all(folder)


def gate_after_a_year(folder, cases):
    record_main(folder, cases, YEAR)
    write_files(folder, {"bot.py": INSTANT + "# changed\n"})
    return [PROCTOR, *GATE]


def gate_on_a_new_case(folder, cases):
    record_main(folder, cases, YEAR)
    project(folder, cases + 1)
    return [PROCTOR, *GATE]


def source_files(count):
    return {
        f"app/part_{n // 100}/module_{n}.py": f"def step_{n}(order):\n    return order\n" * 20 for n in range(count)
    }


def gate_among_files(folder, files):
    write_files(folder, source_files(files))
    record_main(folder, 30)
    project(folder, 31)
    return [PROCTOR, *GATE]


def why_a_gate_is_red(folder, cases):
    record_main(folder, cases)
    write_files(folder, {"bot.py": SLIPS_ON_ONE_ORDER})
    assert timed([PROCTOR, *GATE], folder).exit_code == 1
    return [PROCTOR, "why"]


def init_among_files(folder, files):
    write_files(folder, source_files(files) | {"bot.py": FRAMEWORKS["Pydantic AI"]})
    commit_all(folder)
    return [PROCTOR, "init"]


def watch_two_rounds(folder, cases):
    project(folder, cases)
    return [sys.executable, "-c", TWO_ROUNDS]


def score_logged_turns(folder, turns):
    project(folder, 0, WITH_TOOL, "yaml")
    logs = ([{"role": "user", "content": f"Where is order {n}?"}, *LOGGED_TURN] for n in range(turns))
    lines = "\n".join(json.dumps({"messages": messages}) for messages in logs)
    write_files(folder, {"evals/orders.yaml": SUITE_WITH_DEFAULTS, "log.jsonl": lines})
    return [PROCTOR, "rescore", "--traces", "log.jsonl"]


def with_pytest(folder, cases):
    project(folder, cases)
    return [sys.executable, "-m", "pytest", "--quiet", "--proctor", "--proctor-runs=1"]


def with_api(folder, cases):
    project(folder, cases)
    return [sys.executable, "-c", "from proctor import api; assert api.run(runs=1, concurrency=64).verdict == 'pass'"]


SHARDS = [[*RUN, f"--shard={n}/2", f"--json={n}.json"] for n in (1, 2)]
# Each job with the most cases at which it is worth waiting for.
JOBS = {
    **{f"run, {suffix}": (run_with(suffix=suffix), 100_000) for suffix in ("jsonl", "yaml", "csv", "xlsx", "py")},
    "run, sync agent": (run_with(agent=INSTANT.removeprefix("async ")), 100_000),
    "run, 50 tool calls and 50 kB a trial": (run_with(agent=LONG_TRANSCRIPT), 10_000),
    **{f"run, {name}": (run_with(agent=source), 1000) for name, source in FRAMEWORKS.items()},
    "run, command": (command_agent(), 1000),
    "run, command that keeps running": (command_agent("keeps_running = true"), 10_000),
    "api.run": (with_api, 100_000),
    "pytest": (with_pytest, 10_000),
    "lint": (after([], "lint"), 100_000),
    "gate, a year of history": (gate_after_a_year, 10_000),
    "gate, the same with a new case": (gate_on_a_new_case, 10_000),
    "gate, a checkout of that many files": (gate_among_files, 100_000),
    "why": (why_a_gate_is_red, 10_000),
    "audit": (after([RUN], "audit"), 10_000),
    "init, among that many files": (init_among_files, 10_000),
    "run --watch, two rounds": (watch_two_rounds, 10_000),
    "rescore --traces": (score_logged_turns, 100_000),
    "list": (after([], "list"), 100_000),
    "plan": (after([RUN], "plan"), 10_000),
    "show": (after([RUN], "show", "order-0"), 100_000),
    "rescore": (after([RUN], "rescore"), 100_000),
    "compare": (after([RUN, RUN], "compare", "previous", "last"), 100_000),
    "merge": (after(SHARDS, "merge", "1.json", "2.json"), 100_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 1000, 10_000, 100_000])
    parser.add_argument("--only", default="", help="only the rows whose name holds this")
    parser.add_argument("--processor-time", action="store_true", help="which other work stretches less")
    options = parser.parse_args()
    print("| Seconds (peak MB) | " + " | ".join(f"{cases:,} cases" for cases in options.sizes) + " |")
    for name, (job, most) in JOBS.items():
        cells = []
        for cases in options.sizes if options.only in name else ():
            with tempfile.TemporaryDirectory() as folder:
                result = timed(job(Path(folder), cases), folder) if cases <= most else None
            if result and result.exit_code:
                sys.exit(f"{name}: exit {result.exit_code}\n{result.output[-3000:]}")
            seconds = result and (result.processor_seconds if options.processor_time else result.seconds)
            cells.append(f"{seconds:.2f} ({result.megabytes:.0f})" if result else "")
        if cells:
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
