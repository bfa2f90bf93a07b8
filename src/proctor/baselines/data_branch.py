"""Adds recorded runs to the data branch, with no change to the working tree, the index or HEAD."""

import random
import time
from pathlib import Path

from proctor.errors import RunStopped, SetupError
from proctor.files.layout import HISTORY
from proctor.git import GitError
from proctor.project.project import Project

_ATTEMPTS = 8


def push_new_records(project: Project, address: str, environment: dict[str, str]) -> list[str]:
    """Push the runs in evals/_history that neither HEAD nor the data branch has, and return their files."""
    repository = project.repository
    if repository is None:
        raise SetupError.of("The project is not in a git repository, so it has no data branch.")
    ref = f"refs/heads/{project.config.ci.data_branch}"
    files = {f"{HISTORY}/{path.name}" for path in (project.root / HISTORY).glob("*.json")}
    files -= repository.files("HEAD", HISTORY).keys()
    if not files:
        return []

    refusal, tried = None, set()
    try:
        for attempt in range(_ATTEMPTS):
            tip = repository.fetch_tip(address, ref, environment)
            if tip in tried:
                break  # nobody pushed in between, so another try would be refused as well
            tried.add(tip)
            new = sorted(files.difference(repository.files(tip, HISTORY) if tip else ()))
            if not new:
                return []
            message = f"Record {', '.join(Path(file).stem for file in new[:3])}"
            commit = repository.commit_files([repository.prefix + file for file in new], tip, message)
            try:
                repository.push(address, commit, ref, environment)
                return new
            except GitError as error:
                # Each run is a file of its own, so building on the new tip can never conflict.
                refusal = error
                time.sleep(random.uniform(0, 0.2 * 2**attempt))
    except GitError as error:
        refusal = error
    raise RunStopped(f"The record was not pushed: {refusal}\n  {_fix(str(refusal), ref)}")


def _fix(refusal: str, ref: str) -> str:
    if "[remote rejected]" in refusal:  # the server took the token, and turned the commit down
        return f"Exempt {ref} from the rule that refused it. Proctor's commits are unsigned, and have no real address."
    return f"The job's token must be able to write {ref}."
