"""How a CPU-bound agent scales on Ray: `python benchmarks/ray_scaling.py [TRIALS]`. Run it on an idle machine.

Each figure is the wall time of `proctor run` in a process of its own. A run of one trial gives the start-up time,
which is taken off for the rate.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AGENT = """
def answer(text):
    total = 0
    for number in range(5_000_000):
        total += number * number
    return "done"
"""


def timed(root: Path, trials: int, executor: str, concurrency: int) -> float:
    options = ["--runs", str(trials), "--executor", executor, "--concurrency", str(concurrency), "--json", "-"]
    environment = os.environ | {"RAY_ADDRESS": "local"}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "proctor", "run", *options], cwd=root, env=environment, capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"The run ended with {done.returncode}:\n{done.stderr}")
    assert json.loads(done.stdout)["suites"][0]["trials"]["passed"] == trials
    return seconds


def main(trials: int) -> None:
    cores = os.cpu_count() or 1
    workers = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    load = f", load {os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else ""
    print(f"{trials} trials, {cores} cores{load}")
    print("executor  concurrency  start-up s  total s  trials/s  speed-up")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "evals").mkdir()
        case = {"id": "sum", "input": "go", "expect": {"contains": ["done"]}}
        files = {
            "proctor.toml": '[agents.bot]\nentry = "bot:answer"\n',
            "bot.py": AGENT,
            "evals/work.json": json.dumps({"cases": [case]}),
        }
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        alone = None
        for executor, concurrency in [("local", 1), ("local", cores), *(("ray", count) for count in workers)]:
            start, total = timed(root, 1, executor, concurrency), timed(root, trials, executor, concurrency)
            rate = (trials - 1) / (total - start)
            alone = alone or rate
            print(
                f"{executor:<8}  {concurrency:>11}  {start:>10.1f}  {total:>7.1f}  {rate:>8.2f}  {rate / alone:>8.2f}"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
