"""Runs a generated GitHub workflow's steps, each job in a new clone, with a cache that has GitHub's scopes."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from proctor.ci.workflows.conditions import holds
from tests.ci.fake_forge import TOKEN
from tests.ci.lane_project import WORKFLOW
from tests.workspace import Result, Workspace

MAIN = "refs/heads/main"


class Actions:
    def __init__(self, origin: Workspace, forge, secrets: dict[str, str]):
        self.origin, self.forge, self.secrets = origin, forge, secrets
        self.is_private = True
        self.caches: list[tuple[str, str, str, Path]] = []
        """The ref, path, key and content of each, the oldest first."""
        self.uploaded: list[Path] = []
        self._runs = 0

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
        """Return each job that ran: its worst exit code, its log and its newest run."""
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
        for name, job in yaml.safe_load(self.origin.git("show", f"{branch}:{WORKFLOW}"))["jobs"].items():
            if holds(job["if"], context) and not any(results[needed].code for needed in job.get("needs", ())):
                self._runs += 1
                results[name] = self._job(job, context | {"github.run_id": self._runs}, payload, branch)
        return results

    def _job(self, job, context, payload, branch):
        clone = self.origin.root.parent / f"job-{self._runs}"
        self.origin.git("clone", "--quiet", "--branch", branch, self.origin.root, clone)
        (event := clone.with_suffix(".json")).write_text(json.dumps(payload))
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PROCTOR_IN_PROCESS": "",
            "CI": "true",
            "GITHUB_EVENT_NAME": context["github.event_name"],
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_REF": context["github.ref"],
            "GITHUB_API_URL": self.forge.url,
            "GITHUB_REPOSITORY": "shop/bot",
        }
        result = Result(0, "")
        for written in (step for step in job["steps"] if "id" in step):  # the set-up has no ids, and is done
            text = re.sub(r"hashFiles\('(.*?)/\*\*'\)", lambda found: _hash(clone / found[1]), json.dumps(written))
            text = re.sub(r"\$\{\{ (?:'(\w*)'|([\w.]+)) \}\}", lambda m: str(context.get(m[2], m[1] or "")), text)
            step = json.loads(text)
            if not (holds(step["if"], context) if "if" in step else result.code == 0):
                continue
            if "run" in step:
                options = {"cwd": clone, "env": environment | step.get("env", {}), "capture_output": True, "text": True}
                done = subprocess.run(["bash", "-e", "-c", step["run"]], **options)
                result.code, result.text = max(result.code, done.returncode), result.text + done.stdout + done.stderr
            else:
                self._act(step["uses"].partition("@")[0], step["with"], clone, context["github.ref"])
        runs = sorted(clone.glob(".proctor/runs/*.json"))
        result.json = json.loads(runs[-1].read_bytes()) if runs else None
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


def _hash(folder):
    contents = b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
    return f"'{hashlib.sha256(contents).hexdigest() if contents else ''}'"
