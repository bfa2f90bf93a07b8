"""A user's project in a temporary folder, run through the command line of the environment under test."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from proctor import api


@dataclass
class Result:
    """One `proctor run`."""

    exit_code: int
    output: str
    record: dict
    trials: dict
    """By the case's id."""

    def require_exit_code(self, expected):
        assert self.exit_code == expected, f"exit code {self.exit_code}, not {expected}:\n{self.output[-3000:]}"

    def require_the_same_as(self, recorded: "Result"):
        """This run is a replay, which must give the recorded run's trials with no live request."""
        self.require_exit_code(recorded.exit_code)
        for case, trials in recorded.trials.items():
            for before, after in zip(trials, self.trials[case], strict=True):
                assert after.outcome.status == before.outcome.status, f"{case}: {after.outcome.reason}"
                assert after.transcript.messages == before.transcript.messages, f"{case}: {after.transcript}"
        counts = self.record["model_requests"]
        assert counts == {"live": 0, "reused": recorded.record["model_requests"]["live"]}, counts


@dataclass
class Bench:
    folder: Path
    variables: dict

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def run(self, *arguments) -> Result:
        report = self.folder / "run.json"
        report.unlink(missing_ok=True)
        done = subprocess.run(
            ["proctor", "run", "--runs", "1", "--json", report, *arguments],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if not report.exists():
            return Result(done.returncode, done.stdout, {}, {})
        record = json.loads(report.read_bytes())
        trials = {
            case["id"]: api.show(self.folder, f"{suite['name']}/{case['id']}", record["id"])
            for suite in record["suites"]
            for case in suite["cases"]
            if case["runs"]
        }
        return Result(done.returncode, done.stdout, record, trials)
