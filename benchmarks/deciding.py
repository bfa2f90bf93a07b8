"""What the gate's baseline and statistics add to plain `run`: 10,000 cases, an agent that takes 50 ms, concurrency 64.

    python benchmarks/deciding.py

One case in a hundred is flaky, so that the test has something to weigh. Each rerun is charged at the pace of `run`.
"""

import json
import tempfile
from pathlib import Path

from harness import commit_all, proctor, timed, write_files

CASES = 10_000
AGENT = """
import asyncio, os, random
async def answer(question, context):
    await asyncio.sleep(0.05 * ("QUICK" not in os.environ))
    luck = random.Random(f"{question} {context.trial} {'QUICK' in os.environ}").random()
    return "No idea." if question.endswith("00?") and luck < 0.2 else "Your order arrives on Tuesday."
"""


def main():
    entry = proctor("", CASES, "", AGENT)
    command, _, _, concurrency = entry.command
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, entry.files)
        timed([command, "run", "--record", concurrency], folder, {"QUICK": "1"})
        commit_all(folder)
        run = min(timed(entry.command, folder).seconds for _ in range(3))
        gate = min(timed([command, "gate", concurrency, "--json=gate.json"], folder).seconds for _ in range(3))
        result = json.loads(Path(folder, "gate.json").read_bytes())
    calls = result["agent_calls"]
    print(f"run:  {run:.2f} s for {CASES:,} calls")
    print(f"gate: {gate:.2f} s for {calls:,} calls ({result['verdict']})")
    print(f"Deciding adds {gate / (run * calls / CASES) - 1:.1%}")


if __name__ == "__main__":
    main()
