"""Verdicts that still hold, since nothing that the lane watches has changed. CI keeps their folder in its cache."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec

from proctor.errors import SetupError
from proctor.gate.base import Base
from proctor.gate.lane_rules import AppliedLane
from proctor.project.watch import Watch
from proctor.results import Run
from proctor.runner.request import RunRequest
from proctor.store.accepted import read_acceptances
from proctor.store.files import digest, private_folder, write_whole
from proctor.store.runs import read_run

VERDICTS = ".proctor/verdicts"
LASTS = timedelta(days=7)
"""Models change behind their names, so no verdict holds for ever."""


class KeptVerdict:
    """The place for the verdict on exactly this content. `changed` has the watched paths that differ from the base."""

    def __init__(
        self, watch: Watch, applied: AppliedLane, request: RunRequest, base: Base, changed: set[str], *, pushed: bool
    ) -> None:
        project, repository = watch.project, base.repository
        entries = os.fsdecode(repository.run("ls-tree", "-r", "-z", base.commit)).split("\0")
        on_base = {path: about.split()[2] for about, _, path in (entry.partition("\t") for entry in entries) if path}
        # Git's own hashes stand for the files that did not change, so that a large corpus is never read.
        before = {path: on_base[path] for path in watch.watched(applied.versions, on_base)}
        files = sorted(path for path in changed if (repository.root / path).is_file())
        quoted = (path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for path in files)
        names = os.fsencode("".join(f'"{path}"\n' for path in quoted))
        hashes = repository.run("hash-object", "--stdin-paths", stdin=names).decode().split()
        links = {path: repository.ask("-C", path, "rev-parse", "HEAD") for path in changed.difference(files)}
        now = {path: blob for path, blob in (before | links | dict(zip(files, hashes, strict=True))).items() if blob}
        moment = datetime.now(UTC)
        acceptances = read_acceptances(project.root)
        expired = [file for file, one in acceptances.items() if one.expires and one.expires <= moment]
        # Each push has another base, and what stands on the branch is all that its verdict is about.
        compared = [] if pushed else sorted(before.items())
        options = request.strict, request.runs, request.recordings
        key = ascii((applied.name, applied.lane, options, expired, sorted(now.items()), compared))
        self._path = private_folder(project.root) / "verdicts" / f"{digest(key.encode())}.json"
        self._is_committed = bool(repository.ask("ls-files", "--", f"{repository.prefix}.proctor"))

    def read(self) -> Run | None:
        # A change could otherwise bring a verdict of its own.
        if self._path.exists() and not self._is_committed:
            with suppress(SetupError):  # a damaged cache only costs a run
                run = read_run(self._path)
                return run if datetime.now(UTC) - run.started < LASTS else None
        return None

    def write(self, run: Run) -> None:
        """An error is no verdict on the change, so the next push tries again."""
        if run.verdict != "error":
            write_whole(self._path, msgspec.json.encode(run))
