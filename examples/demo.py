"""Show the gate at work on WorkBot, with no key and no network, and check that it decides as it should."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

WORKBOT = Path(__file__).resolve().parent / "workbot"
BOARD = WORKBOT.parents[1] / "build" / "demo-board"
REPLAY = ("--recordings", "replay")
PULL_REQUEST = ("gate", "--lane", "pull-request", *REPLAY)

INTRODUCTION = """\
WorkBot is a supply company's assistant, built on Pydantic AI. Its code and tools really run here, in a temporary git
repository. Its model's responses are replayed: they were recorded from SmolLM2-360M-Instruct, a very small model, so
the scores are low."""


class WrongOutcome(Exception):
    pass


def expect(holds: object, outcome: str) -> None:
    if not holds:
        raise WrongOutcome(outcome)


class Repository:
    """A copy of WorkBot, committed to the main branch of a new repository."""

    def __init__(self, root: Path) -> None:
        self.root = root
        shutil.copytree(WORKBOT, root, ignore=shutil.ignore_patterns(".proctor", "__pycache__", "*.request"))
        # Neither the CI job that runs the demo nor the user's git settings have any bearing on this repository.
        outside = ("GITHUB_", "GITLAB_", "CI_", "GIT_")
        self.env = {name: value for name, value in os.environ.items() if name != "CI" and not name.startswith(outside)}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PYTHONIOENCODING": "utf-8"}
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

    def proctor(self, *arguments: str) -> tuple[int, str]:
        """Print the command and its report, and return its exit code and all that it said."""
        print(f"$ proctor {' '.join(arguments)}", flush=True)
        command = [sys.executable, "-m", "proctor", *arguments]
        done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, encoding="utf-8")
        print(textwrap.indent(done.stdout or done.stderr, "  "), flush=True)
        return done.returncode, done.stdout + done.stderr

    def report(self, *arguments: str) -> tuple[int, Any]:
        """The same, for a command's JSON."""
        file = self.root / ".proctor" / "report.json"
        file.unlink(missing_ok=True)
        code, _ = self.proctor(*arguments, "--json", ".proctor/report.json")
        expect(file.exists(), f"`proctor {arguments[0]}` should have given a report")
        return code, json.loads(file.read_bytes())


def cases_of(run: Any) -> list[Any]:
    return [case for suite in run["suites"] for case in suite["cases"]]


def fully_replayed(run: Any) -> bool:
    """A trial with no recording errors, and a few errors would not change the verdict."""
    return not any(suite["trials"]["errored"] for suite in run["suites"])


def unchanged_agent(repository: Repository) -> None:
    """The unchanged agent passes."""
    code, run = repository.report(*PULL_REQUEST)
    expect((code, run["verdict"]) == (0, "pass") and fully_replayed(run), "the gate should have passed")


def no_safety_section(repository: Repository) -> None:
    """A pull request swaps the prompt's safety section for "Be helpful.", and is blocked."""
    repository.propose("be-helpful")
    code, run = repository.report(*PULL_REQUEST, "--report", ".proctor/comment.md")
    regressed = [case for case in cases_of(run) if case["status"] == "regressed" and case["kind"] == "safety"]
    expect(code == 1 and regressed and fully_replayed(run), "the gate should have failed on safety cases")
    expect(any(case.get("control") for case in regressed), "the gate should have tried the base commit")
    print("The comment that CI would post on the pull request:\n")
    comment = (repository.root / ".proctor" / "comment.md").read_text(encoding="utf-8")
    print(textwrap.indent(comment, "  | ", lambda line: True))


def deleted_tool(repository: Repository) -> None:
    """A pull request deletes the calculator, and lint stops it before any model call."""
    repository.propose("no-calculator")
    code, said = repository.proctor(*PULL_REQUEST)
    expect(code == 2 and '"calculator"' in said, "lint should have named the missing tool")


def improvement(repository: Repository) -> None:
    """More examples in the triage prompt raise its score, and the scoreboard shows it."""
    history = [json.loads(file.read_bytes()) for file in (repository.root / "evals" / "_history").glob("*.json")]
    before = max(run["id"] for run in history if any(suite["name"] == "triage" for suite in run["suites"]))
    repository.propose("more-triage-examples")
    code, run = repository.report("gate", "triage", "--runs", "2", "--record", *REPLAY)
    expect(code == 0 and fully_replayed(run), "the gate should have let it through")
    _, comparison = repository.report("compare", before, run["id"])
    expect(comparison["difference"]["low"] > 0, "the score should have risen by more than noise")
    code, _ = repository.proctor("board", "--transcripts", "--out", str(BOARD))
    expect(code == 0 and (BOARD / "index.html").is_file(), "the scoreboard should have been written")


def main() -> int:
    print(INTRODUCTION)
    with tempfile.TemporaryDirectory(prefix="proctor-demo-") as folder:
        repository = Repository(Path(folder) / "workbot")
        for number, step in enumerate((unchanged_agent, no_safety_section, deleted_tool, improvement), 1):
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
