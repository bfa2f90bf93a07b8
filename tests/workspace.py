"""A user's project in a temporary folder, driven through the command line."""

import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from proctor.cli.commands import group

# A command prints such a line every ten seconds, so it depends on the machine whether a test meets one.
PROGRESS = re.compile(r"^[\d,]+/[\d,]+ trials, [\d,]+ failed, [\d,]+ errored\n", re.MULTILINE)


@dataclass
class Result:
    code: int
    text: str
    json: dict | None = None

    @property
    def cases(self):
        return {case["id"]: case for suite in self.json["suites"] for case in suite["cases"]}

    @property
    def statuses(self):
        return {case_id: case["status"] for case_id, case in self.cases.items()}


class Workspace:
    def __init__(self, root: Path):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        """Text is dedented, and anything else is written as JSON, which is YAML too."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_text(text, encoding="utf-8")
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def replace(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def agent(self, source, config=""):
        """Write bot.py, whose `answer` is the one agent. `config` goes on from its table."""
        self.write("bot.py", source)
        self.write("proctor.toml", '[agents.bot]\nentry = "bot:answer"\n' + textwrap.dedent(config))

    def proctor(self, *arguments, input=None):
        """Run a command in this process, which is quick."""
        done = CliRunner().invoke(group, ["-C", str(self.root), *map(str, arguments)], input, catch_exceptions=False)
        return Result(done.exit_code, PROGRESS.sub("", done.output))

    def reported(self, *arguments):
        """The same with --json, whose content is in the result."""
        path = self.root.parent / "result.json"
        path.unlink(missing_ok=True)
        result = self.proctor(*arguments, "--json", path)
        result.json = json.loads(path.read_bytes()) if path.exists() else None
        return result

    def spawn(self, *arguments, env=None, **options):
        """Start a command in a process of its own."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "proctor", *map(str, arguments)],
            cwd=self.root,
            env=os.environ | {"PROCTOR_IN_PROCESS": ""} | (env or {}),
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options,
        )

    def finish(self, *arguments, **options):
        """Run a command in a process of its own."""
        process = self.spawn(*arguments, **options)
        try:
            text, _ = process.communicate(timeout=120)
        finally:
            process.kill()
        return Result(process.returncode, text and PROGRESS.sub("", text))

    def git(self, *arguments):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.root, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Change"):
        if not any((folder / ".git").exists() for folder in (self.root, *self.root.parents)):
            self.git("init", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")
