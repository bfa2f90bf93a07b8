"""Record the history, and the responses that the README's commands replay. It needs the models: see the README."""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from proctor.models.answers.case_file import decode_case, encode_case

ROOT = Path(__file__).resolve().parent
CHANGES = {
    "be-helpful": ("--smoke", "--runs=3"),
    "loose-sources": ("--smoke", "--runs=3"),
    "more-triage-examples": ("triage", "--runs=4"),
}
SPARE = 10
"""Trials of a case that the gate may rerun. It asks for as many of the base commit, which it can only replay."""


@contextmanager
def earlier_answers_kept() -> Iterator[None]:
    """Put back the answers that a run prunes, since the same files serve this commit and each of the changes."""
    earlier = {path: decode_case(path.read_bytes(), path.name) for path in (ROOT / "evals/_recordings").glob("*.json")}
    try:
        yield
    finally:
        for path, before in earlier.items():
            case = decode_case(path.read_bytes(), path.name)
            for old in before.trials:
                new = case.trial(old.number) or old
                requests = [exchange.request for exchange in new.exchanges]
                new.exchanges += [exchange for exchange in old.exchanges if exchange.request not in requests]
                case.put(new)
            path.write_bytes(encode_case(case))


def run(*arguments: str, recordings: str = "fill") -> dict[str, float]:
    """Returns each case's mean."""
    command = [sys.executable, "-m", "proctor", "run", *arguments, "--recordings", recordings, "--json", "-"]
    with earlier_answers_kept():
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    if done.returncode not in (0, 1):
        sys.exit(f"`proctor run {' '.join(arguments)}` could not measure. To see why: proctor show")
    suites = json.loads(done.stdout)["suites"]
    return {case["key"]: case["mean"] for suite in suites for case in suite["cases"]}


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
        (ROOT / "server" / "demo-answers.jsonl").write_bytes(b"")
        run("--runs=2", "--record", recordings="record")
    for change, selection in CHANGES.items():
        before = run(*selection)
        with applied(change):
            after = run(*selection)
            suspects = {case for case in after if after[case] < 1 and before[case] > 0}
            # The gate also reruns a case that looks fixed.
            record_spare_trials(suspects | {case for case in after if after[case] == 1 and before[case] < 1})
        record_spare_trials(suspects)


if __name__ == "__main__":
    main()
