"""Audit tau-bench's 50 airline tasks, of which an agent that does nothing is known to pass 19.

    python validation/audit_on_tau_bench.py DATA

As in the benchmark, a task asks for its writes, no others, and any figures that must be said. The audit's list is held
against a real run of an idle agent. Then the 200 transcripts are stored as trials, and each suggested check is pasted
into the suite: no passing trial may fail, and no fault that it was meant to catch may stay unseen.
The tasks and their expected actions are the work of tau-bench's authors.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from tau_bench_transcripts import case_for

from proctor import api

PASS_WITH_NO_WORK = 19
AGENTS = """\
import json
from pathlib import Path

TRANSCRIPTS = json.loads(Path(__file__).with_name("transcripts.json").read_bytes())


def idle(input):
    return [{"role": "assistant", "content": "Thanks for getting in touch."}]


def replay(input, context):
    return TRANSCRIPTS[context.case.id][context.trial - 1]
"""


def task_for(row):
    expect = case_for(row)["expect"] | ({"contains": row["expected_outputs"]} if row["expected_outputs"] else {})
    return {"id": f"task-{row['case']}", "input": row["instruction"], "expect": expect}


def write_project(root, agent, tools, cases):
    (root / "proctor.toml").write_text(f'[agents.airline]\nentry = "airline:{agent}"\ntools = {json.dumps(tools)}\n')
    (root / "evals" / "airline.jsonl").write_text("\n".join(map(json.dumps, cases.values())), encoding="utf-8")


def count_unseen(audit):
    return sum(count.unseen for count in audit.faults)


def main(data: Path) -> int:
    lines = (data / "tau-bench-transcripts" / "transcripts.jsonl").read_text(encoding="utf-8").split("\n")
    rows = [json.loads(line) for line in lines if line]
    cases = {f"airline/task-{row['case']}": task_for(row) for row in rows}
    transcripts = {}
    for row in rows:
        transcripts.setdefault(f"task-{row['case']}", []).append(row["messages"])
    calls = (call for row in rows for message in row["messages"] for call in message.get("tool_calls") or ())
    tools = sorted({call["function"]["name"] for call in calls})

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "evals").mkdir()
        (root / "airline.py").write_text(AGENTS)
        (root / "transcripts.json").write_text(json.dumps(transcripts))
        write_project(root, "idle", tools, cases)
        first = api.audit(root)
        idle_run = api.run(root, runs=1)
        really_pass = [key for key, case in idle_run.cases.items() if case.mean == 1]
        print(f"Pass with no work: {len(first.pass_with_no_work)} of {first.audited}; in a run, {len(really_pass)}")
        print(f"Unchecked tools: {len(first.unchecked_tools)} of {len(tools)}")

        for file in (root / ".proctor" / "runs").glob(f"{idle_run.id}*"):
            file.unlink()
        write_project(root, "replay", tools, cases)
        passed = api.run(root, runs=4).suites[0].trials.passed
        began = time.monotonic()
        before = api.audit(root)
        seconds = time.monotonic() - began
        for count in before.faults:
            print(f"{count.kind}: {count.unseen} of {count.planted} unseen")
        promised = sum(bool(fault.caught_by) for case in before.cases for fault in case.faults)
        mended = {case.name for case in before.cases if case.no_work_caught_by}
        print(f"Checks were suggested for {promised} of the {count_unseen(before)}, in {seconds:.1f} s")

        for case in before.cases:
            if case.suggestion:
                cases[case.name]["expect"] |= json.loads(f"{{{case.suggestion.text}}}")
        write_project(root, "replay", tools, cases)
        after = api.audit(root)
        still_passed = api.rescore(root).suites[0].trials.passed
        print(f"Once they are pasted, {still_passed} of the {passed} passing trials pass")
        print(f"Unseen faults: {count_unseen(after)}; pass with no work: {len(after.pass_with_no_work)}")

    holds = [
        first.pass_with_no_work == really_pass,
        len(really_pass) == PASS_WITH_NO_WORK,
        still_passed == passed > 0,
        promised > 0 and count_unseen(after) <= count_unseen(before) - promised,
        set(after.pass_with_no_work) == set(really_pass) - mended,
    ]
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
