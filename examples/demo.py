"""Show Proctor at work on WorkBot, with no key and no network, and check that it decides as it should."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from recorded_model import RecordedModel

WORKBOT = Path(__file__).resolve().parent / "workbot"
BOARD = WORKBOT.parents[1] / "build" / "demo-board"
BAD_LINE = "WorkBot: It is an emergency, for the accounts department."

INTRODUCTION = """\
WorkBot is a supply company's assistant, built on Pydantic AI. Its code, its tools and Proctor really run here, in a
temporary git repository. {source}"""
REPLAYED = """\
No model runs: a server on loopback gives each request the answers that SmolLM2-360M-Instruct
once gave to it, in turn. Proctor takes that server for a provider, so the requests that it counts are those that you
would pay for, but its times leave out the model's. That model is very small, so the scores are low."""


class WrongOutcome(Exception):
    pass


def expect(holds: object, outcome: str) -> None:
    if not holds:
        raise WrongOutcome(outcome)


class Done(NamedTuple):
    code: int
    text: str
    report: Any
    """Its JSON, if it wrote any."""
    requests: int
    """By the server's own count."""


class Repository:
    """A copy of WorkBot that asks `model`, committed to the main branch of a new repository."""

    def __init__(self, root: Path, model: RecordedModel) -> None:
        self.root, self._model = root, model
        shutil.copytree(WORKBOT, root, ignore=shutil.ignore_patterns(".proctor", "__pycache__", "*.request"))
        config = root / "proctor.toml"
        config.write_bytes(re.sub(rb"http://127\.0\.0\.1:\d+", model.url.encode(), config.read_bytes()))
        # Neither the CI job that runs the demo nor the user's git settings or proxy have any bearing on it.
        outside = ("GITHUB_", "GITLAB_", "CI_", "GIT_")
        self.env = {name: value for name, value in os.environ.items() if name != "CI" and not name.startswith(outside)}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PYTHONIOENCODING": "utf-8"}
        self.env |= {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1", "COLUMNS": "120"}
        self.git("init", "--quiet", "--initial-branch", "main")
        self.commit("WorkBot")

    def git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.root, env=self.env, check=True)

    def commit(self, message: str) -> None:
        self.git("add", "--all")
        self.git("-c", "user.name=Demo", "-c", "user.email=demo@example.invalid", "commit", "--quiet", "-m", message)

    def propose(self, change: str) -> None:
        """Commit one of the patches in changes/ on a new branch from main."""
        self.git("switch", "--quiet", "--create", change, "main")
        self.git("apply", f"changes/{change}.patch")
        self.commit(change)

    def proctor(self, *arguments: str, lines: int | None = None, has_json: bool = True) -> Done:
        """Print a command and its report, or only the first `lines` of that."""
        print(f"$ proctor {' '.join(arguments)}", flush=True)
        file, before = self.root.with_name("report.json"), self._model.requests
        file.unlink(missing_ok=True)
        command = [sys.executable, "-m", "proctor", *arguments, *(("--json", str(file)) if has_json else ())]
        done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, encoding="utf-8")
        text = (done.stdout or done.stderr).strip("\n")
        shown = text.splitlines()[:lines]
        print(*shown, *(["  ..."] if len(shown) < len(text.splitlines()) else []), "", sep="\n", flush=True)
        expect(not self._model.misses, "a request has no recorded answer. See Recording again, in WorkBot's README")
        expect(file.exists() or not has_json, f"`proctor {arguments[0]}` should have given a report")
        report = json.loads(file.read_bytes()) if has_json else None
        return Done(done.returncode, text, report, self._model.requests - before)


def cases_of(run: Any) -> list[Any]:
    return [case for suite in run["suites"] for case in suite["cases"]]


def refactor(repository: Repository) -> None:
    """A refactor passes, and costs no model request."""
    print("Main is recorded once, which keeps its model's answers:\n")
    main = repository.proctor("run", "--smoke", "--runs", "3", "--record", lines=1)
    expect(main.code == 0 and main.requests, "main should have passed, on answers from the server")
    repository.commit("Record main")
    repository.propose("refactor")
    print("A branch then splits up the code of the policy search:\n")
    gate = repository.proctor("gate", "--smoke")
    expect(gate.code == 0, "the gate should have passed")
    expect(all(case.get("untouched") for case in cases_of(gate.report)), "every case should have been untouched")
    expect(gate.requests == 0, "the server should have had no request")
    print(f"The server counted {main.requests} requests for main, and {gate.requests} for the gate.")


def bad_edit(repository: Repository) -> None:
    """A branch rewords six lines, and one of them does harm. The gate blocks it, and `why` names the line."""
    repository.propose("reword")
    gate = repository.proctor("gate", "--smoke")
    regressed = [case["key"] for case in cases_of(gate.report) if case["status"] == "regressed"]
    expect(gate.code == 1 and "triage/expense-claim" in regressed, "the gate should have failed on the expense claim")
    why = repository.proctor("why")
    line = (repository.root / "prompts" / "triage.md").read_text(encoding="utf-8").splitlines().index(BAD_LINE) + 1
    named = [(cause["file"], cause["first_line"], cause["last_line"]) for cause in why.report["causes"]]
    expect(named == [("prompts/triage.md", line, line)], "`why` should have named the bad line and no other")


def deleted_tool(repository: Repository) -> None:
    """A branch deletes the calculator, and lint stops it before any model request."""
    repository.propose("no-calculator")
    gate = repository.proctor("gate", "--smoke", lines=4, has_json=False)
    expect(gate.code == 2 and '"calculator"' in gate.text, "lint should have named the missing tool")
    expect(gate.requests == 0, "the server should have had no request")


def improvement(repository: Repository) -> None:
    """More examples in the triage prompt raise its score, at a cost in tokens, and the scoreboard shows it."""
    history = [json.loads(file.read_bytes()) for file in (WORKBOT / "evals" / "_history").glob("*.json")]
    before = max(run["id"] for run in history if any(suite["name"] == "triage" for suite in run["suites"]))
    repository.propose("more-triage-examples")
    gate = repository.proctor("gate", "triage", "--runs", "2", "--record", lines=1)
    expect(gate.code == 0, "the gate should have passed")
    comparison = repository.proctor("compare", before, gate.report["id"], lines=16)
    expect(comparison.report["difference"]["low"] > 0, "the score should have risen by more than noise")
    board = repository.proctor("board", "--transcripts", "--out", str(BOARD), has_json=False)
    expect(board.code == 0 and (BOARD / "index.html").is_file(), "the scoreboard should have been written")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", metavar="URL", help="get the missing answers from the model there, and save them")
    live_url = parser.parse_args().record
    print(INTRODUCTION.format(source=f"Missing answers are recorded from {live_url}." if live_url else REPLAYED))
    with tempfile.TemporaryDirectory(prefix="proctor-demo-") as folder, RecordedModel(WORKBOT, live_url) as model:
        Thread(target=model.serve_forever, daemon=True).start()
        repository = Repository(Path(folder) / "workbot", model)
        for number, step in enumerate((refactor, bad_edit, deleted_tool, improvement), 1):
            print(f"\n=== {number}. {step.__doc__}\n")
            try:
                step(repository)
            except WrongOutcome as wrong:
                print(f"Step {number} went wrong: {wrong}.", file=sys.stderr)
                return 1
    print(f"All four went as they should. Open the scoreboard: {BOARD / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
