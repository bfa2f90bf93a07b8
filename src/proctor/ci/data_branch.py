"""`ci push`: add recorded runs to the data branch, with no change to the working tree, the index or HEAD."""

import base64
import os
import random
import tempfile
import time
from pathlib import Path

from proctor.ci.forge import forge_token
from proctor.errors import RunStopped, SetupError
from proctor.git import GitError, Repository
from proctor.project.event import current_event
from proctor.project.project import Project
from proctor.store.history import HISTORY

_ATTEMPTS = 8
_AUTHOR = {"NAME": "Proctor", "EMAIL": "proctor@users.invalid"}


def _credentials(remote: str) -> tuple[str, dict[str, str]]:
    """Where to push, and CI's token for that one host. It goes in the environment, so that no file holds it."""
    event, environment = current_event(), {"GIT_TERMINAL_PROMPT": "0"}
    server = os.environ.get("CI_SERVER_URL" if event and event.forge == "gitlab" else "GITHUB_SERVER_URL")
    if not event or not server or not (token := forge_token(event.forge)):
        return remote, environment
    if event.forge == "gitlab" and (page := os.environ.get("CI_PROJECT_URL")):
        remote = f"{page}.git"  # the address of origin holds the job's token, which cannot push
    secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    # The empty value drops any header that the checkout left.
    for number, value in enumerate(("", f"Authorization: Basic {secret}"), count):
        environment |= {f"GIT_CONFIG_KEY_{number}": f"http.{server}/.extraheader", f"GIT_CONFIG_VALUE_{number}": value}
    return remote, environment | {"GIT_CONFIG_COUNT": str(count + 2)}


def _tip(repository: Repository, remote: str, ref: str, environment: dict[str, str]) -> str | None:
    lines = repository.run("ls-remote", "--", remote, ref, env=environment).decode().splitlines()
    if not any(line.endswith(f"\t{ref}") for line in lines):
        return None
    repository.run("fetch", "--quiet", "--no-tags", "--", remote, ref, env=environment)
    return repository.resolve("FETCH_HEAD")


def _commit(repository: Repository, tip: str | None, paths: list[str]) -> str:
    identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _AUTHOR.items()}
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        repository.run("read-tree", tip or "--empty", env=index)
        repository.run("update-index", "--add", "-z", "--stdin", stdin=os.fsencode("\0".join([*paths, ""])), env=index)
        tree = repository.run("write-tree", env=index).decode().strip()
    message = f"Record {', '.join(Path(path).stem for path in paths[:3])}"
    return (
        repository.run("commit-tree", tree, *(["-p", tip] if tip else []), "-m", message, env=identity).decode().strip()
    )


def push_records(project: Project, remote: str = "origin") -> list[str]:
    """Push the runs in evals/_history that neither HEAD nor the data branch has, and return their files."""
    if (repository := project.repository) is None:
        raise SetupError.of("The project is not in a git repository, so it has no data branch.")
    ref = f"refs/heads/{project.config.ci.data_branch}"
    files = {f"{HISTORY}/{path.name}" for path in (project.root / HISTORY).glob("*.json")}
    files -= repository.files("HEAD", HISTORY).keys()
    address, environment = _credentials(remote)
    refusal, tried = None, set()
    try:
        for attempt in range(_ATTEMPTS if files else 0):
            if (tip := _tip(repository, address, ref, environment)) in tried:
                break  # nobody pushed in between, so another try would be refused as well
            tried.add(tip)
            if not (new := sorted(files.difference(repository.files(tip, HISTORY) if tip else ()))):
                return []
            commit = _commit(repository, tip, [repository.prefix + file for file in new])
            try:
                repository.run("push", "--quiet", "--", address, f"{commit}:{ref}", env=environment)
                return new
            except GitError as error:
                # Each run is a file of its own, so building on the new tip can never conflict.
                refusal = error
                time.sleep(random.uniform(0, 0.2 * 2**attempt))
    except GitError as error:
        refusal = error
    if refusal:
        raise RunStopped(f"The record was not pushed: {refusal}\n  The job's token must be able to write {ref}.")
    return []
