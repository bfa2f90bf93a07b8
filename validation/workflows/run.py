"""Run the workflows that `ci init` writes, with no edit, in clean clones and against a forge on loopback.

    python validation/workflows/run.py [WORD...]

With words, only the checks whose name has them all are made. It needs git, npm and rsync, and the package registries.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.append(str(REPOSITORY))

from git_server import GitServer  # noqa: E402
from projects import CASES, CRON, LANES, PACKAGINGS, PROMPT, model  # noqa: E402
from runners import UV, GithubRunner, GitlabRunner, bare_machine, install_gitlab_ci_local  # noqa: E402

from tests.ci.fake_forge import TOKEN, FakeForge  # noqa: E402
from tests.fake_provider import FakeProvider  # noqa: E402
from tests.workspace import Workspace  # noqa: E402

SECRETS = {"OPENAI_API_KEY": "sk-only-for-loopback-1234567890"}
PROMPT_FILE = f"{PACKAGINGS['uv'].folder}/prompt.md"
TEAMS_PIPELINE = "stages: [build, check, deploy]\nunit:\n  stage: check\n  script: [echo tested]\n"


class Machine:
    """What the checks share: Proctor as a user installed it, and gitlab-ci-local."""

    def __init__(self, folder):
        self.folder = folder
        source = Workspace(folder / "proctor")
        shutil.copytree(REPOSITORY / "src", source.root / "src", ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(REPOSITORY / name, source.root)
        source.commit()
        python, address = folder / "python", GitServer(folder, TOKEN).address_of(source.root)
        bare_machine(python)
        subprocess.run([UV, "pip", "install", "--quiet", "--python", python, f"git+{address}.git"], check=True)
        self.proctor = python / "bin/proctor"
        self.gitlab_ci_local = install_gitlab_ci_local(folder / "gitlab-ci-local")


class Team:
    """A repository with an agent on main, and the branch "evals", which adds Proctor."""

    def __init__(self, machine, folder, forge, packaging, options):
        self.forge, self.origin = FakeForge(forge), Workspace(folder / "shop")
        self.project = Workspace(self.origin.root / packaging.folder)
        packaging.write(self.project)
        self.project.write("prompt.md", PROMPT)
        self.origin.write(".gitignore", "__pycache__\n")
        if forge == "gitlab":
            self.origin.write(".gitlab-ci.yml", TEAMS_PIPELINE)
        self.origin.commit("An agent")

        self.origin.git("switch", "--create", "evals")
        self.project.write("proctor.toml", f"[agents.bot]\n{packaging.agent}\ntools = []\n{LANES}")
        self.project.write("evals/orders.yaml", CASES)
        command = [machine.proctor, "ci", "init", "--forge", forge, *options]
        subprocess.run(command, cwd=self.project.root, check=True, stdout=subprocess.DEVNULL)
        self.origin.commit("Add evals")
        self.origin.git("switch", "main")

        # On GitLab the token that comments may not push.
        git_server = GitServer(folder, TOKEN if forge == "github" else "the-protected-token")
        if forge == "github":
            [workflow] = self.origin.git("ls-tree", "--name-only", "evals", ".github/workflows/").split("\n")
            self.ci = GithubRunner(self.origin, self.forge, SECRETS, git_server, workflow)
        else:
            self.ci = GitlabRunner(self.origin, self.forge, SECRETS, git_server, machine.gitlab_ci_local)

    def branch(self, name, file, old, new):
        self.origin.git("switch", "--create", name)
        self.project.replace(file, old, new)
        self.origin.commit(name)
        self.origin.git("switch", "main")
        return name

    def merge(self, branch):
        self.origin.git("merge", "--no-ff", "--no-edit", branch)

    def records(self):
        return len(self.origin.git("ls-tree", "-r", "--name-only", "proctor-data").split("\n"))

    @property
    def comment(self):
        [comment] = self.forge.comments
        return comment["body"]


def expect(job, code, verdict, requests=None):
    """Check a job's exit code, its run's verdict, and how many live requests that made."""
    run = job.json or {}
    live = run.get("model_requests", {}).get("live", 0)
    assert (job.code, run.get("verdict")) == (code, verdict), f"exit {job.code}, {run.get('verdict')}\n{job.text}"
    assert requests in (None, live), f"{live} live requests\n{job.text}"


def first_pull_request(team):
    jobs = team.ci.pull_request("evals")
    expect(jobs["pull-request"], 0, "pass")
    assert "PASS" in team.comment
    assert team.ci.name == "github" or jobs["unit"].code == 0


def whole_life(team):
    first_pull_request(team)

    team.merge("evals")
    expect(team.ci.push()["proctor-top-up"], 0, "pass", requests=10)
    assert team.records() == 1
    expect(team.ci.schedule(CRON)["nightly"], 0, "pass", requests=10)
    assert team.records() == 2

    # A fork has no key. On GitHub it gets main's answers, and on GitLab nothing.
    refactor = team.branch("refactor", "bot.py", "reply", "completion")
    if team.ci.name == "github":
        expect(team.ci.pull_request(refactor, fork=True)["pull-request"], 0, "pass", requests=0)
    else:
        expect(team.ci.pull_request(refactor)["pull-request"], 0, "pass", requests=0)
    reworded = team.branch("reworded", "prompt.md", "Be kind.", "Be warm.")
    from_a_fork = team.ci.pull_request(reworded, fork=True)["pull-request"]
    expect(from_a_fork, 3, "error", requests=0)
    assert "gets no keys" in str(from_a_fork.json)

    two_edits = PROMPT.replace("Name the", "Hide the").replace("plain", "few")
    harmful = team.branch("harmful", "prompt.md", PROMPT, two_edits)
    red = team.ci.pull_request(harmful)["pull-request"]
    expect(red, 1, "fail")
    expect_the_cause(team, red, team.comment)

    team.merge(harmful)
    nightly = team.ci.schedule(CRON)["nightly"]
    expect(nightly, 1, "fail")
    [issue] = team.forge.issues
    expect_the_cause(team, nightly, issue.get("body") or issue["description"])
    assert team.records() == 3


def expect_the_cause(team, job, report):
    """The harmful line, and not the harmless one, heads the report and is marked in the code."""
    assert "prompt.md:3" in "".join(report.split("\n\n")[:3]), f"{report}\n{job.text}"
    if team.ci.name == "github":
        assert "prompt.md:3" in job.summary
        assert re.findall(r"^::error file=(.*prompt.md),line=(\d+)", job.text, re.MULTILINE) == [(PROMPT_FILE, "3")]
    else:
        assert [entry["location"] for entry in team.ci.code_quality] == [{"path": PROMPT_FILE, "lines": {"begin": 3}}]


def refused_push(team):
    team.merge("evals")
    team.ci.protected.clear()
    nightly = team.ci.schedule(CRON)["nightly"]
    expect(nightly, 3, "pass")
    assert "The record was not pushed" in nightly.text


CHECKS = [
    ("github", "uv", [], whole_life),
    ("gitlab", "uv", ["--wheel"], whole_life),
    ("github", "Poetry", ["--wheel"], first_pull_request),
    ("github", "requirements.txt", [], first_pull_request),
    ("github", "npm", ["--wheel"], first_pull_request),
    ("gitlab", "pyproject.toml", ["--wheel"], refused_push),
]


def name_of(check):
    forge, packaging, options, story = check
    return f"{forge}, {packaging}, Proctor from {'a wheel' if options else 'git'}: {story.__name__.replace('_', ' ')}"


def make_check(machine, check):
    forge, packaging, options, story = check
    began, folder = time.monotonic(), Path(tempfile.mkdtemp(dir=machine.folder))
    try:
        story(Team(machine, folder, forge, PACKAGINGS[packaging], options))
    except AssertionError:
        print(f"FAILED  {name_of(check)}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"ok  {name_of(check)} ({time.monotonic() - began:.0f} s)", flush=True)
    shutil.rmtree(folder)
    return True


def main(words):
    for name in [name for name in os.environ if name.startswith(("CI", "GITHUB_", "GITLAB_", "OPENAI_", "VIRTUAL_"))]:
        del os.environ[name]
    os.environ |= {f"GIT_{role}_NAME": "Tests" for role in ("AUTHOR", "COMMITTER")}
    os.environ |= {f"GIT_{role}_EMAIL": "tests@example.invalid" for role in ("AUTHOR", "COMMITTER")}
    os.environ["PIP_COMPILE"] = "false"  # compiling every module of SciPy would take most of the time
    checks = [check for check in CHECKS if all(word in name_of(check) for word in words)]
    if not checks:
        sys.exit("No check has those words.")
    if missing := [program for program in ("git", "npm", "rsync") if not shutil.which(program)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    with tempfile.TemporaryDirectory() as folder, FakeProvider(model) as provider, ThreadPoolExecutor(2) as pool:
        os.environ["OPENAI_BASE_URL"] = provider.base_url()
        machine = Machine(Path(folder))
        return not all(list(pool.map(lambda check: make_check(machine, check), checks)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
