"""Recorded runs: one file each, so that branches never conflict, and with no message text."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

import msgspec

from proctor.baselines.publishable import without_text
from proctor.errors import Problem, SetupError
from proctor.files.io import NewerFormat, decode_stored, read_bytes, write_whole
from proctor.files.layout import HISTORY
from proctor.git import Repository
from proctor.project.project import Project
from proctor.results.run import FORMAT, Run

_READ_AT_FIRST = 8
_MOST_BYTES_AT_ONCE = 2**24


def record(root: Path, run: Run) -> Path:
    path = root / HISTORY / f"{run.id}.json"
    write_whole(path, msgspec.json.encode(without_text(run)) + b"\n")
    return path


class History:
    """The runs recorded in a working tree and in some commits, newest first, read only as far as needed.

    A file that cannot be read goes to `damaged`, and the rest still count.
    """

    def __init__(
        self,
        root: Path | None,
        repository: Repository | None = None,
        commits: Sequence[str] = (),
        not_made_at: Collection[str] = (),
    ) -> None:
        """The runs that were made at a commit in `not_made_at` are passed over."""
        self._not_made_at = not_made_at
        self.damaged: dict[str, Problem] = {}
        self.commits = commits
        self._repository = repository
        self._sources: dict[str, Path | str] = {}
        for commit in commits if repository else ():
            assert repository
            self._sources |= {
                PurePosixPath(path).name: blob for path, blob in repository.files(commit, HISTORY).items()
            }
        if root:
            self._sources |= {path.name: path for path in (root / HISTORY).glob("*.json")}
        self.names = sorted((name for name in self._sources if name.endswith(".json")), reverse=True)

    def __iter__(self) -> Iterator[Run]:
        return self.runs()

    def runs(self, on_newer: Callable[[NewerFormat], None] | None = None) -> Iterator[Run]:
        """A file of a newer format is refused, unless `on_newer` takes it."""
        for name, source in self._with_blobs_read():
            try:
                content = source if isinstance(source, bytes) else read_bytes(source)
                run = decode_stored(content, Run, FORMAT, f"{HISTORY}/{name}")
            except NewerFormat as error:
                if on_newer is None:
                    raise
                on_newer(error)
            except SetupError as error:
                self.damaged[name] = error.problems[0]
            else:
                if run.commit not in self._not_made_at:
                    yield run

    def _with_blobs_read(self) -> Iterator[tuple[str, Path | bytes]]:
        """Most readers stop after a few runs. For one that goes on, each call to git fetches twice as many."""
        waiting, count = iter(self.names), _READ_AT_FIRST
        while sources := {name: self._sources[name] for name in islice(waiting, count)}:
            blobs = [source for source in sources.values() if isinstance(source, str)]
            contents = dict(zip(blobs, self._repository.read(blobs), strict=True)) if self._repository else {}
            for name, source in sources.items():
                yield name, contents[source] if isinstance(source, str) else source
            largest = max(map(len, contents.values()), default=0)
            count = max(_READ_AT_FIRST, min(2 * count, _MOST_BYTES_AT_ONCE // (largest + 1)))


def data_branch_tips(repository: Repository | None, branch: str) -> list[str]:
    """The commits at the tip of the data branch, local and fetched."""
    return repository.tips(f"refs/heads/{branch}", f"refs/remotes/*/{branch}") if repository else []


def history_of(project: Project) -> History:
    """The runs recorded in the working tree and on the data branch."""
    tips = data_branch_tips(project.repository, project.config.ci.data_branch)
    return History(project.root, project.repository, tips)
