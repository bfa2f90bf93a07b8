"""A project in a git repository of its own, driven by the command line as a team would drive it."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

_OUTSIDE = ("GITHUB_", "GITLAB_", "CI_", "GIT_", "PROCTOR_")


def children_processor_seconds() -> float:
    """Of all the commands that have ended, and of their workers."""
    times = os.times()
    return times.children_user + times.children_system


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        # Neither the CI job that runs a benchmark nor the user's git settings have any bearing on this repository.
        self._environment = {
            name: value for name, value in os.environ.items() if name != "CI" and not name.startswith(_OUTSIDE)
        } | {"GIT_CONFIG_GLOBAL": os.devnull}
        root.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments: str) -> None:
        command = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid", *arguments]
        subprocess.run(command, cwd=self.root, env=self._environment, check=True, capture_output=True)

    def commit(self, files: Mapping[str, object]) -> None:
        """Content that is not text is written as JSON."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        self.git("add", "--all")
        self.git("commit", "--message", "Change")

    def propose(self, files: Mapping[str, object]) -> None:
        """Commit a change on a branch that starts from main."""
        self.git("switch", "--force-create", "change", "main")
        self.commit(files)

    def proctor(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, "-P", "-m", "proctor", *arguments],
            cwd=self.root,
            env=self._environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def record(self, *options: str, **variables: str) -> None:
        """Record main's baseline, whatever its verdict, and commit it."""
        recording = self.proctor("run", "--record", *options, **variables)
        if not any(self.root.glob("evals/_history/*")):
            raise RuntimeError(f"No baseline was recorded:\n{recording.stdout}")
        self.commit({})
