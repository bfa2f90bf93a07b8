"""The ignored files that may have been built from the change, and whether anything in the checkout has read them.

Each gets an access time far in the past. The kernel moves it on at the first read, whatever program or library reads.
A test of whether a file exists reads nothing, but it does move the access time of a link that it follows.
"""

import json
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proctor.checkouts.copying import Copied, Copier
from proctor.checkouts.dependencies import dependency_files
from proctor.checkouts.redirect import is_dotenv
from proctor.git import Repository

_LONG_AGO_NS = 400_000_000 * 10**9
_CLEARLY_OLDER_SECONDS = 30 * 60
_WORK_BEFORE_A_COMMIT_SECONDS = 24 * 3600
_COMPARED_BYTES = 1 << 20
_MARKER_BYTES = 1024
_NO_MARKER = re.compile(r"(^|/)(node_modules|logs?)/|\.(log|jsonl|pyc?|[cm]?[jt]sx?)$")
"""Code must stay where it is to find what it imports, and a log may be opened and then not written to."""
_LOCAL_PACKAGE = ("file:", "link:", "portal:", "workspace:", ".", "/")
_BUILD_FOLDERS = {"dist", "build", "target", ".next", ".output"}
_INSTALLER_FOLDERS = {".bin", ".pnpm", ".store", ".bun", ".deno"}


@dataclass(slots=True)
class Suspect:
    name: str
    copy: Path
    doubt: str
    hard_link: Path
    """It still shows a read after the copy is deleted or replaced. The copy itself, where no link can be made."""
    given: os.stat_result
    may_be_tested_for: bool
    is_behind_a_link: bool = False

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.given.st_mode)

    def was_rewritten(self) -> bool:
        try:
            now = self.copy.lstat()
        except OSError:
            return True
        return (now.st_ino, now.st_mtime_ns) != (self.given.st_ino, self.given.st_mtime_ns)

    def was_tested_for(self) -> bool:
        """Whether its link was followed, and not in order to write to it."""
        with suppress(OSError):
            if self.is_behind_a_link and self.copy.is_symlink() and self.copy.lstat().st_atime_ns != _LONG_AGO_NS:
                return self.hard_link.stat().st_mtime_ns == self.given.st_mtime_ns
        return False


class Suspects:
    def __init__(self, working_tree: Path, folder: Path) -> None:
        self._working_tree = working_tree
        self._folder = folder
        self._suspects: list[Suspect] = []
        folder.mkdir()
        probe = folder / "probe"
        probe.write_bytes(b"probe")
        _mark_unread(probe)
        _mark_unread(folder)
        probe.read_bytes()
        list(folder.iterdir())
        self._sees_reads = _is_marked_read(probe)
        self._sees_listings = _is_marked_read(folder)

    def add(self, name: str, copy: Path, doubt: str, *, may_be_tested_for: bool = False) -> None:
        hard_link = copy
        if not copy.is_dir():
            with suppress(OSError):
                link = self._folder / str(len(self._suspects))
                os.link(copy, link)
                hard_link = link
        _mark_unread(copy)
        self._suspects.append(Suspect(name, copy, doubt, hard_link, copy.stat(), may_be_tested_for))

    def watch_for_tests(self, folder: Path) -> None:
        """Move the files that may be markers to `folder`, and leave a link to each."""
        for number, suspect in enumerate(self._suspects):
            if suspect.may_be_tested_for and suspect.hard_link != suspect.copy and not suspect.was_rewritten():
                target = folder / str(number) / suspect.copy.name
                target.parent.mkdir(parents=True)
                suspect.copy.rename(target)
                suspect.copy.symlink_to(target)
                os.utime(suspect.copy, ns=(_LONG_AGO_NS, suspect.given.st_mtime_ns), follow_symlinks=False)
                suspect.is_behind_a_link = True

    def _may_have_been_read(self, suspect: Suspect) -> bool:
        can_tell = self._sees_listings if suspect.is_folder else self._sees_reads
        return not can_tell or _is_marked_read(suspect.hard_link) or suspect.was_tested_for()

    def used_by_setup(self) -> list[Suspect]:
        """The files that `setup` read, or added to."""
        files = [suspect for suspect in self._suspects if not suspect.is_folder]
        return [suspect for suspect in files if self._may_have_been_read(suspect) or self._was_appended_to(suspect)]

    def _was_appended_to(self, suspect: Suspect) -> bool:
        try:
            if not 0 < suspect.given.st_size < suspect.hard_link.stat().st_size:
                return False
            with (self._working_tree / suspect.name).open("rb") as original, suspect.hard_link.open("rb") as copy:
                start = original.read(_COMPARED_BYTES)
                has_same_start = copy.read(len(start)) == start
            _mark_unread(suspect.hard_link)
        except OSError:
            return True
        return has_same_start

    def withdraw(self, suspects: list[Suspect]) -> None:
        """Take files out of the checkout."""
        for suspect in suspects:
            with suppress(OSError):
                suspect.copy.unlink()
        names = {suspect.name for suspect in suspects}
        self._suspects = [suspect for suspect in self._suspects if suspect.name not in names]

    def clear_rebuilt(self) -> None:
        """Stop suspecting what `setup` wrote without reading it, and the folders that it wrote to."""
        rewritten = {suspect.copy for suspect in self._suspects if suspect.was_rewritten()}
        folders = {folder for path in {path.parent for path in rewritten} for folder in (path, *path.parents)}
        kept = []
        for suspect in self._suspects:
            if not suspect.is_folder:
                if suspect.copy not in rewritten or self._may_have_been_read(suspect):
                    kept.append(suspect)
            elif suspect.copy not in rewritten and suspect.copy not in folders:
                _mark_unread(suspect.copy)  # build tools walk the whole tree
                kept.append(suspect)
        self._suspects = kept

    def doubt(self) -> str | None:
        files_first = sorted(self._suspects, key=lambda suspect: suspect.is_folder)
        if (suspect := next(filter(self._may_have_been_read, files_first), None)) is None:
            return None
        return suspect.doubt if self._sees_reads else f"{suspect.doubt} (the temporary folder keeps no access times)"


def _mark_unread(path: Path) -> None:
    os.utime(path, ns=(_LONG_AGO_NS, path.stat().st_mtime_ns))


def _is_marked_read(path: Path) -> bool:
    try:
        return path.stat().st_atime_ns != _LONG_AGO_NS
    except OSError:
        return True


def may_be_a_marker(copied: Copied) -> bool:
    """Whether a file may say something by being there, as the flag that a build leaves does."""
    is_small = stat.S_ISREG(copied.original.st_mode) and copied.original.st_size <= _MARKER_BYTES
    is_program = copied.original.st_mode & stat.S_IXUSR
    return (
        is_small and not is_program and not _NO_MARKER.search(copied.name) and os.utime in os.supports_follow_symlinks
    )


def maybe_built_from_change(
    copier: Copier, changed: Collection[str], earliest: float, own_packages: set[str]
) -> Iterator[Copied]:
    """The ignored files and folders that are not known to be the same with the change as without it."""
    packages_changed = bool(dependency_files(changed))
    for copied in copier.copied:
        *folders, name = copied.name.split("/")
        written = copied.original.st_mtime
        if "node_modules" in folders or name == "node_modules":
            # Installers keep old dates, so those say nothing.
            if stat.S_ISREG(copied.original.st_mode) and (packages_changed or _is_made_here(folders, own_packages)):
                yield copied
            continue
        if not packages_changed and any(part.endswith(".egg-info") for part in (*folders, name)):
            continue  # what an editable install leaves, and every search for plugins reads
        if _BUILD_FOLDERS.intersection(folders):
            written = max(written, copied.original.st_ctime)  # a reproducible build sets old dates on new files
        if written >= earliest and not is_dotenv(name):
            yield copied


def earliest_work(repository: Repository, commit: str, changed: Collection[str]) -> float:
    """A time before which nothing was built from the change.

    Work is built before it is committed, so the change's own dates are too late. It starts from the base commit,
    unless it was rebased on to that.
    """
    based = repository.commit_time(commit)
    times: list[float] = [*repository.author_times(commit)]
    for path in changed:
        with suppress(OSError):
            times.append((repository.root / path).lstat().st_ctime)
    if (first := min(times, default=based)) < based:
        return first - _WORK_BEFORE_A_COMMIT_SECONDS
    return based - _CLEARLY_OLDER_SECONDS


def package_names(copier: Copier) -> set[str]:
    """The npm packages whose source is in the repository, by their own names and by those that others give them."""
    names: set[str] = set()
    for path in copier.committed:
        if path.rpartition("/")[2] == "package.json":
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                package = json.loads((copier.trees.checkout / path).read_bytes())
                lists = (listed for key, listed in package.items() if key.lower().endswith("dependencies"))
                wanted = (item for listed in lists if isinstance(listed, dict) for item in listed.items())
                names.update(name for name, source in wanted if str(source).startswith(_LOCAL_PACKAGE))
                names.add(str(package["name"]))
    return names


def _is_made_here(folders: list[str], own_packages: set[str]) -> bool:
    """Whether a folder in node_modules is generated, as .prisma is, or is a copy of one of our own packages."""
    inside = "/".join(["", *folders, ""]).rpartition("/node_modules/")[2].split("/")
    if inside[0].startswith("."):
        return inside[0] not in _INSTALLER_FOLDERS
    return inside[0] in own_packages or "/".join(inside[:2]) in own_packages
