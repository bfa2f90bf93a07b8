"""Runs a generated GitHub workflow's steps, each job in a new clone, with a cache that has GitHub's scopes."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from proctor.ci.workflows.conditions import holds
from tests.ci.fake_forge import TOKEN
from tests.ci.lane_project import WORKFLOW
from tests.workspace import Result, Workspace

MAIN = "refs/heads/main"


@dataclass
class Job(Result):
    """Its worst exit code, its log and its newest run."""

    summary: str = ""
    steps: dict[str, int] = field(default_factory=dict)
    """The exit code of each script that ran, by the step's name."""


def newest_run(clone):
    runs = sorted(clone.glob("**/.proctor/runs/*.json"))
    return json.loads(runs[-1].read_bytes()) if runs else None


class Actions:
    workflow = WORKFLOW

    def __init__(self, origin: Workspace, forge, secrets: dict[str, str]):
        self.origin, self.forge, self.secrets = origin, forge, secrets
        self.is_private = True
        self.caches: list[tuple[str, str, str, Path]] = []
        """The ref, path, key and content of each, the oldest first."""
        self.uploaded: list[Path] = []
        self._runs = 0

    def steps_to_run(self, job):
        """The set-up has no ids, and is done already."""
        return [step for step in job["steps"] if "id" in step]

    def machine(self, clone):
        """The variables that a job starts with."""
        return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def schedule(self, cron):
        return self._run("schedule", MAIN, {"schedule": cron})

    def push(self, before=None):
        return self._run("push", MAIN, {"before": before or self.origin.git("rev-parse", "main^")})

    def pull_request(self, branch, *, fork=False, labels=()):
        request = {
            "number": 7,
            "labels": [{"name": name} for name in labels],
            "head": {
                "sha": self.origin.git("rev-parse", branch),
                "repo": {"full_name": "eve/bot" if fork else "shop/bot"},
            },
            "base": {"ref": "main", "repo": {"full_name": "shop/bot"}},
        }
        payload = {"pull_request": request}
        return self._run("pull_request", f"refs/pull/{branch}/merge", payload, branch, has_secrets=not fork)

    def _run(self, event, ref, payload, branch="main", has_secrets=True):
        """Return each job that ran."""
        payload = payload | {"repository": {"default_branch": "main", "private": self.is_private}}
        context = {
            "github.event_name": event,
            "github.ref": ref,
            "github.event.schedule": payload.get("schedule"),
            "github.event.repository.fork": False,
            "github.run_attempt": 1,
            "github.token": TOKEN,
            **{f"secrets.{name}": value * has_secrets for name, value in self.secrets.items()},
        }
        results = {}
        for name, job in yaml.safe_load(self.origin.git("show", f"{branch}:{self.workflow}"))["jobs"].items():
            if holds(job["if"], context) and not any(results[needed].code for needed in job.get("needs", ())):
                self._runs += 1
                results[name] = self._job(job, context | {"github.run_id": self._runs}, payload, branch)
        return results

    def _job(self, job, context, payload, branch):
        clone = self.origin.root.parent / f"job-{self._runs}"
        self.origin.git("clone", "--quiet", "--branch", "main", self.origin.root, clone)
        if branch != "main":  # a pull request is tested as GitHub would merge it
            Workspace(clone).git("switch", "--detach")
            Workspace(clone).git("merge", "--no-ff", "--no-edit", f"origin/{branch}")
        (event := clone.with_suffix(".json")).write_text(json.dumps(payload))
        environment = self.machine(clone) | {
            "PROCTOR_IN_PROCESS": "",
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": context["github.event_name"],
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_REF": context["github.ref"],
            "GITHUB_API_URL": self.forge.url,
            "GITHUB_REPOSITORY": "shop/bot",
        }
        result = Job(0, "")
        for written in self.steps_to_run(job):
            step = _filled_in(written, clone, context, has_failed=result.code != 0)
            if not (holds(step["if"], context) if "if" in step else result.code == 0):
                continue
            if "run" in step:
                _run_script(step, clone, environment, context, result)
            else:
                self._act(step["uses"].partition("@")[0], step["with"], clone, context["github.ref"])
        result.json = newest_run(clone)
        return result

    def _act(self, action, inputs, clone, ref):
        path, key = inputs.get("path"), inputs.get("key")
        if action == "actions/cache/restore":
            for scope in (ref, MAIN):
                found = [one for one in self.caches if one[:2] == (scope, path)]
                if found := [one for one in found if one[2].startswith(inputs["restore-keys"])]:
                    shutil.copytree(found[-1][3], clone / path, dirs_exist_ok=True)
                    return
        elif action == "actions/cache/save":
            if (clone / path).exists() and not any(one[:3] == (ref, path, key) for one in self.caches):
                self.caches.append((ref, path, key, clone / path))
        elif action == "actions/upload-artifact":
            self.uploaded += (clone / path).rglob("*")


def _filled_in(step, clone, context, *, has_failed):
    text = re.sub(r"hashFiles\('(.*?)/\*\*'\)", lambda found: _hash(clone / found[1]), json.dumps(step))
    text = re.sub(r"\$\{\{ (?:'(\w*)'|([\w.]+)) \}\}", lambda m: str(context.get(m[2], m[1] or "")), text)
    return json.loads(text.replace("failure()", str(has_failed).lower()))


def _run_script(step, clone, environment, context, job):
    """Run a step, and take in what it writes to the files that the runner gives it."""
    files = {name: clone.with_suffix(f".{name}") for name in ("GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for file in files.values():
        file.write_text("")
    variables = environment | step.get("env", {}) | {name: str(file) for name, file in files.items()}
    done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=clone, env=variables, capture_output=True, text=True)
    job.steps[step["name"]] = done.returncode
    job.code = job.code if step.get("continue-on-error") else max(job.code, done.returncode)
    job.text += done.stdout + done.stderr
    job.summary += files["GITHUB_STEP_SUMMARY"].read_text()
    environment["PATH"] = os.pathsep.join([*files["GITHUB_PATH"].read_text().splitlines(), environment["PATH"]])
    for name, _, value in (line.partition("=") for line in files["GITHUB_OUTPUT"].read_text().splitlines()):
        context[f"steps.{step['id']}.outputs.{name}"] = value


def _hash(folder):
    contents = b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
    return f"'{hashlib.sha256(contents).hexdigest() if contents else ''}'"
