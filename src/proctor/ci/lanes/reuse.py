"""Verdicts that still hold, since nothing that the lane watches has changed. CI keeps their folder in its cache."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import structs

from proctor.baselines.acceptances import read_acceptances
from proctor.ci.lanes.rules import AppliedLane
from proctor.ci.lanes.watch import Watch
from proctor.errors import SetupError
from proctor.files.io import digest, private_folder, write_whole
from proctor.files.layout import CONFIG
from proctor.project.environment import env_file_entries, installed_packages, used_variables, variables
from proctor.project.local_files import content_hashes, is_proctors_output, local_files
from proctor.results.run import Run
from proctor.store.runs import read_run

VERDICTS = ".proctor/verdicts"
LASTS = timedelta(days=7)
"""Models change behind their names, so no verdict holds for ever."""


def _outside_git(watch: Watch, applied: AppliedLane) -> str:
    """A hash of the inputs that no commit holds: watched files that git does not track, and the agent's variables."""
    project, top = watch.project, watch.graph.root
    files = local_files(project)
    watched = watch.watched(applied.versions, files)
    files = {name: stamp for name, stamp in files.items() if name in watched}
    hashes = content_hashes(top, files)
    marks = [
        (name, hashes.get(name, stamp))
        for name, stamp in files.items()
        if stamp.size and not is_proctors_output(top / name)
    ]
    values = variables(project)
    used = used_variables(values, [project.root / CONFIG, *(top / name for name in watch.sources)])
    return digest(ascii((marks, [(name, values[name]) for name in sorted(used)], env_file_entries(project))).encode())


def keep_causes(root: Path, run: Run) -> None:
    """Add the causes of a run to its kept verdict, so that a job which reuses the verdict can show them too."""
    for path in (root / VERDICTS).glob("*.json"):
        with suppress(SetupError):
            if (kept := read_run(path)).id == run.id:
                write_whole(path, msgspec.json.encode(structs.replace(kept, causes=run.causes)))


class KeptVerdict:
    """The place for the verdict on exactly this content. `changed` has the watched paths that differ from the base."""

    def __init__(
        self, watch: Watch, applied: AppliedLane, options: object, base: str, changed: set[str], *, pushed: bool
    ) -> None:
        project, repository = watch.project, watch.project.repository
        assert repository
        on_base = repository.tree(base)
        # Git's own hashes stand for the files that did not change, so that a large corpus is never read.
        before = {path: on_base[path] for path in watch.watched(applied.versions, on_base)}
        now = {path: blob for path, blob in (before | repository.working_hashes(changed)).items() if blob}
        moment = datetime.now(UTC)
        acceptances = read_acceptances(project.root)
        expired = [file for file, one in acceptances.items() if one.expires and one.expires <= moment]
        # Each push has another base, and what stands on the branch is all that its verdict is about.
        compared = [] if pushed else sorted(before.items())
        # Proctor is one of the packages, so a verdict never outlives the rules that gave it.
        packages = sorted(installed_packages(project.root).items())
        key = ascii((applied.name, applied.lane, options, expired, sorted(now.items()), compared, packages))
        self._path = private_folder(project.root) / "verdicts" / f"{digest(key.encode())}.json"
        self._outside_git = _outside_git(watch, applied).encode()
        self._outside_git_path = self._path.with_suffix(".inputs")
        self._is_committed = repository.is_tracked(".proctor")

    def read(self) -> Run | None:
        # A change could otherwise bring a verdict of its own.
        if self._path.exists() and not self._is_committed:
            with suppress(SetupError, OSError):  # a damaged cache only costs a run
                run = read_run(self._path)
                # A set-up may write something new in each job, and running a job again must not clear a failure.
                holds = run.verdict == "fail" or self._outside_git_path.read_bytes() == self._outside_git
                return run if holds and datetime.now(UTC) - run.started < LASTS else None
        return None

    def write(self, run: Run) -> None:
        """An error is no verdict on the change, so the next push tries again."""
        if run.verdict != "error":
            write_whole(self._path, msgspec.json.encode(run))
            write_whole(self._outside_git_path, self._outside_git)
