"""Record the history, and every response that the demo and the README replay. It needs the models: see the README."""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ROUNDS = 3
SPARE = 8
"""Trials of a case that the gate may rerun. It asks for as many of the base commit, which it can only replay."""


def run(*arguments: str, recordings: str = "fill") -> set[str]:
    """Returns the cases that failed a trial."""
    command = [sys.executable, "-m", "proctor", "run", *arguments, "--recordings", recordings, "--json", "-"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    if done.returncode > 1:
        sys.exit(f"`proctor run {' '.join(arguments)}` could not measure. To see why: proctor show")
    suites = json.loads(done.stdout)["suites"]
    return {case["key"] for suite in suites for case in suite["cases"] if case["mean"] < 1}


def record_spare_trials(cases: set[str]) -> None:
    if cases:
        run(*(f"--only={case}" for case in sorted(cases)), f"--runs={SPARE}")


@contextmanager
def applied(change: str) -> Iterator[None]:
    subprocess.run(["git", "apply", f"changes/{change}.patch"], cwd=ROOT, check=True)
    try:
        yield
    finally:
        subprocess.run(["git", "apply", "--reverse", f"changes/{change}.patch"], cwd=ROOT, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="keep what there is, and record only what is missing")
    if not parser.parse_args().keep:
        for folder in ("_history", "_recordings"):
            shutil.rmtree(ROOT / "evals" / folder, ignore_errors=True)
        run("--runs=2", "--record", recordings="record")
    suspects = run("--smoke", f"--runs={ROUNDS}")
    for change in ("be-helpful", "loose-sources"):
        with applied(change):
            failed = run("--smoke", f"--runs={ROUNDS}")
            record_spare_trials(failed)
        suspects |= failed
    record_spare_trials(suspects)
    with applied("more-triage-examples"):
        run("triage", "--runs=2")


if __name__ == "__main__":
    main()
