"""Each forge's CI on this machine. Every job gets a clean clone, and a Python that has only pip."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.ci.actions import Actions, Job, newest_run
from tests.ci.fake_forge import TOKEN
from tests.workspace import Workspace

UV = Path(sys.executable).with_name("uv")
GITLAB_CI_LOCAL = "gitlab-ci-local@4.63.0"  # later ones need Node 22


def bare_machine(folder):
    """Make a new Python in `folder`, and return variables that lead to it and to no Proctor."""
    subprocess.run([UV, "venv", "--quiet", "--seed", "--python", sys.executable, folder], check=True)
    others = [entry for entry in os.environ["PATH"].split(os.pathsep) if not Path(entry, "proctor").exists()]
    return os.environ | {"PATH": os.pathsep.join([str(folder / "bin"), *others])}


class GithubRunner(Actions):
    """Runs every script of a job. The actions that set up Python and Node are stood in for by this machine's."""

    name = "github"

    def __init__(self, origin, forge, secrets, git_server, workflow):
        super().__init__(origin, forge, secrets)
        self.git_server, self.workflow = git_server, workflow

    def steps_to_run(self, job):
        return job["steps"]

    def machine(self, clone):
        Workspace(clone).git("remote", "set-url", "origin", self.git_server.address_of(self.origin.root))
        return bare_machine(clone.with_suffix(".python")) | {"GITHUB_SERVER_URL": self.git_server.url}


class GitlabRunner:
    """Runs whole pipelines with gitlab-ci-local, which reads the files, follows the rules and keeps the caches."""

    name = "gitlab"

    def __init__(self, origin, forge, secrets, git_server, program):
        self.origin, self.forge, self.git_server, self.program = origin, forge, git_server, program
        self.secrets = secrets | {"GITLAB_TOKEN": TOKEN}
        self.protected = {"GITLAB_PUSH_TOKEN": git_server.token}
        self.cache = origin.root.with_name("cache")
        self.code_quality = []
        self._runs = 0

    def schedule(self, _cron):
        variables = {"CI_PIPELINE_SOURCE": "schedule", "CI_PIPELINE_SCHEDULE_DESCRIPTION": "proctor nightly"}
        return self._pipeline("main", variables | self.secrets | self.protected)

    def push(self):
        variables = {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BEFORE_SHA": self.origin.git("rev-parse", "main^")}
        return self._pipeline("main", variables | self.secrets | self.protected)

    def pull_request(self, branch, *, fork=False):
        variables = {
            "CI_PIPELINE_SOURCE": "merge_request_event",
            "CI_MERGE_REQUEST_EVENT_TYPE": "detached",
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_PROJECT_ID": "5",
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "6" if fork else "5",
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": self.origin.git("merge-base", "main", branch),
        }
        return self._pipeline(branch, variables if fork else variables | self.secrets, has_cache=not fork)

    def _pipeline(self, branch, variables, *, has_cache=True):
        """Return each job that ran, under the name that it has on GitHub."""
        self._runs += 1
        clone = self.origin.root.with_name(f"pipeline-{self._runs}")
        address = self.git_server.address_of(self.origin.root)
        self.origin.git("clone", "--quiet", "--branch", branch, f"{address}.git", clone)
        state = clone / ".gitlab-ci-local"
        if has_cache and self.cache.exists():
            shutil.copytree(self.cache, state / "cache")
        variables |= {
            "CI_API_V4_URL": self.forge.url,
            "CI_SERVER_URL": self.git_server.url,
            "CI_PROJECT_URL": address,
            "CI_PROJECT_ID": "5",
            "CI_PROJECT_VISIBILITY": "private",
            "CI_DEFAULT_BRANCH": "main",
        }
        command = [self.program, "--force-shell-executor", "--shell-isolation", "--no-color", "--home", clone.parent]
        command += [f"--variable={name}={value}" for name, value in variables.items()]
        machine = bare_machine(clone.with_suffix(".python"))
        done = subprocess.run(command, cwd=clone, env=machine, capture_output=True, text=True)
        if has_cache and (state / "cache").exists():
            shutil.copytree(state / "cache", self.cache, dirs_exist_ok=True)

        log = done.stdout + done.stderr
        jobs = {}
        for name, code in re.findall(r"^(\S+) +finished in .*?(?:(?:FAIL|WARN) (\d+) *)?$", log, re.MULTILINE):
            short = re.sub(r"proctor.*?-(?=pull-request|nightly)", "", re.sub(r".*:top-up", "proctor-top-up", name))
            jobs[short] = Job(int(code or 0), log, newest_run(state / "builds"))
        if not jobs:
            sys.exit(f"gitlab-ci-local ran no job:\n{log}")
        reports = (state / "artifacts").glob("**/code-quality.json")
        self.code_quality = [entry for report in reports for entry in json.loads(report.read_bytes())]
        return jobs


def install_gitlab_ci_local(folder):
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefix", folder, GITLAB_CI_LOCAL], check=True)
    return folder / "node_modules/.bin/gitlab-ci-local"
