"""Filling a checkout: a commit's files with their submodules and large files, and what git ignores."""

import ctypes
import hashlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proctor.checkouts.environment import stand_in_for
from proctor.checkouts.redirect import FOLDER_PREFIX, Trees, is_dotenv
from proctor.git import GitError, ObjectStore, Repository

MAX_BYTES = 2 << 30
MAX_FILES = 300_000
"""The limits on all that git does not track, together. The largest paths are left out first."""

_NEVER_NEEDED = {
    *(".git", ".proctor", ".hg", ".jj", ".idea", ".vscode", ".DS_Store"),
    *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".import_linter_cache", ".hypothesis"),
    *(".tox", ".nox", ".ipynb_checkpoints", ".eslintcache", ".parcel-cache", ".turbo", ".gradle", ".terraform"),
}
_LFS_POINTER = re.compile(rb"version https://\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_FICLONE = 0x40049409
_SMALL_FILE = 1 << 16

Listing = list[tuple[str, os.stat_result]]
"""Paths with their status, each folder before what it holds."""


@dataclass(frozen=True, slots=True)
class Copied:
    """A file or folder that git does not track, and that the checkout was given."""

    name: str
    """Its path from the repository's root, or its absolute path if a link led out of the repository."""
    copy: str
    original: os.stat_result


class Copier:
    """Nothing that it makes is a link to a file of the user's, so writing in the checkout changes none."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self.committed: list[str] = []
        self.copied: list[Copied] = []
        self.lacking: dict[Path, str] = {}
        """What the checkout should have had, with the words for it."""
        self.pointers: list[Path] = []
        """Git LFS pointers that stand where the working tree has something else."""
        self._links: list[tuple[Path, Path]] = []
        self._bytes_left, self._files_left = MAX_BYTES, MAX_FILES
        self._can_clone = True

    def add_commit(
        self,
        store: ObjectStore,
        commit: str,
        only: Collection[str] = ("",),
        but_not: Collection[str] = (),
        at: str = "",
    ) -> None:
        """Write a commit, or `only` some files and folders of it. `at` is a submodule's folder, with a slash."""

        def is_wanted(path: str) -> bool:
            return _within(at + path, only) and not _within(at + path, but_not)

        exported = store.export(commit, self.trees.checkout / at, is_wanted)
        self.committed += [at + path for path in exported.files]
        self._links += [
            (self.trees.working_tree / at / path, self.trees.checkout / at / path) for path in exported.links
        ]
        if exported.lfs_pointers:
            objects = store.lfs_objects()
            for path in exported.lfs_pointers:
                self._add_large_file(objects, at + path)
        for path, pin in exported.submodules.items():
            name = at + path
            if is_wanted(path) or any(wanted.startswith(f"{name}/") for wanted in only):
                self._add_submodule(store.submodule_stores(commit, path), name, pin, only)

    def _add_submodule(self, stores: list[ObjectStore], name: str, pin: str, only: Collection[str]) -> None:
        original, copy = self.trees.working_tree / name, self.trees.checkout / name
        if (original / ".git").exists():
            with suppress(GitError):
                stores = [Repository(original, "").object_store(), *stores]
        if original.is_dir() and not any(original.iterdir()):
            copy.mkdir(parents=True, exist_ok=True)  # it is not checked out, so the change runs without it too
        elif store := next((store for store in stores if store.has(pin)), None):
            self.add_commit(store, pin, only, at=f"{name}/")
        else:
            self.lacking[copy] = f"the submodule {name}, whose commit {pin[:7]} is not on this machine"

    def _add_large_file(self, objects: Path, name: str) -> None:
        original, copy = self.trees.working_tree / name, self.trees.checkout / name
        pointer = _head(copy)
        if not (match := _LFS_POINTER.fullmatch(pointer)):
            if pointer.startswith(b"version https://git-lfs"):  # one that needs an extension of Git LFS
                self.pointers.append(copy)
            return
        oid = match[1].decode()
        source = objects / oid[:2] / oid[2:4] / oid
        if not source.is_file():
            if original.is_file() and _head(original) == pointer:
                return  # the change has only the pointer too
            if not original.is_file() or _sha256(original) != oid:
                self.pointers.append(copy)
                return
            source = original
        mode = copy.stat().st_mode
        copy.unlink()
        self._copy_file(str(source), str(copy), source.stat())
        copy.chmod(mode)

    def add_working_files(self, *, but_not: Collection[str]) -> None:
        """Copy the files of the working tree that git tracks, or does not ignore."""
        untracked = []
        for repository, at in _repositories(self.trees.working_tree):
            for name in (at + path for path in repository.tracked_files()):
                original = self.trees.working_tree / name
                if not _within(name, but_not) and not original.parent.is_symlink():
                    with suppress(FileNotFoundError, NotADirectoryError):  # deleted, and not yet committed
                        self._place([(str(original), original.lstat())], record=False)
            untracked += [at + path.removesuffix("/") for path in needed_to_run(repository.untracked_files())]
        self._add_within_limits([self.trees.working_tree / name for name in untracked if not _within(name, but_not)])

    def add_ignored(self) -> None:
        """Copy what git ignores, wherever the checkout has nothing of that name."""
        paths: list[Path] = []
        for repository, _ in _repositories(self.trees.working_tree):
            paths += [repository.root / path for path in repository.ignored_paths()]
            paths += [repository.root / path for path in _environments(repository.untracked_files())]
        self._add_within_limits(paths)

    def _add_within_limits(self, paths: list[Path]) -> None:
        listings = {path: self._list(path) for path in paths if _may_be_needed(self._name(path))}
        for path, listing in sorted(listings.items(), key=lambda item: _size(item[1])):
            if _size(listing) > self._bytes_left or len(listing) > self._files_left:
                limit = f"{MAX_BYTES / (1 << 30):g} GiB and {MAX_FILES:,} files"
                self.lacking[self._destination(path)] = (
                    f"{self._name(path)}, which is past the limit of {limit} to copy"
                )
                continue
            self._bytes_left -= _size(listing)
            self._files_left -= len(listing)
            self._place(listing, record=True)

    def _name(self, path: Path) -> str:
        return path.as_posix().removeprefix(self.trees.working_tree.as_posix() + "/")

    def _destination(self, original: Path) -> Path:
        if original.is_relative_to(self.trees.working_tree):
            return self.trees.checkout / original.relative_to(self.trees.working_tree)
        return self.trees.temporary / "outside" / original.relative_to(original.anchor)

    def _list(self, top: Path) -> Listing:
        """What there is to copy at or under a path. It stops once that is past the limit."""
        listing: Listing = []
        waiting = [str(top)]
        while waiting and len(listing) <= self._files_left:
            path = waiting.pop()
            try:
                status = os.lstat(path)
                if not stat.S_ISDIR(status.st_mode):
                    listing.append((path, status))
                    continue
                with os.scandir(path) as entries:
                    children = {entry.name: entry.path for entry in entries}
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue  # the change's agent cannot read it either
            if "pyvenv.cfg" in children or "conda-meta" in children:
                self._add_environment(Path(path))
            elif not Path(path).name.startswith(FOLDER_PREFIX):  # this checkout, or another
                listing.append((path, status))
                skipped = _NEVER_NEEDED | {".cache"} if path.endswith("node_modules") else _NEVER_NEEDED
                waiting += [child for name, child in children.items() if name not in skipped]
        return listing

    def _add_environment(self, original: Path) -> None:
        copy = self._destination(original)
        if os.path.lexists(copy) or not _make_parent(copy):
            return
        if (original / "pyvenv.cfg").is_file() and (original / "bin/python").exists():
            stand_in_for(self.trees, original, copy)
        elif (original / "bin/python").exists() or (original / "Scripts").exists():
            self.lacking[copy] = f"the Python environment {self._name(original)}, which cannot be copied"

    def _place(self, listing: Listing, *, record: bool) -> None:
        if not listing:
            return
        top = Path(listing[0][0])
        destination, top_name = self._destination(top), self._name(top)
        if not _make_parent(destination):
            return
        top_length, blocked = len(str(top)), "\0"
        for path, status in listing:
            rest = path[top_length:]
            copy = f"{destination}{rest}"
            if path.startswith(blocked):
                continue
            try:
                if stat.S_ISDIR(status.st_mode):
                    Path(copy).mkdir()
                elif stat.S_ISLNK(status.st_mode):
                    Path(copy).symlink_to(Path(path).readlink())
                    self._links.append((Path(path), Path(copy)))
                    continue
                elif stat.S_ISREG(status.st_mode):
                    self._copy_file(path, copy, status)
                    if record and status.st_size < _SMALL_FILE:
                        self._move_paths_in(copy)
                else:
                    self.lacking[Path(copy)] = f"{top_name}{rest}, which is not a plain file"
                    continue
            except FileExistsError:  # the commit's own version wins
                if Path(copy).is_symlink() or not Path(copy).is_dir():
                    blocked = path + os.sep
                continue
            except (FileNotFoundError, PermissionError):
                continue  # gone since it was listed, or closed to the change's agent too
            if record:
                self.copied.append(Copied(top_name + rest.replace(os.sep, "/"), copy, status))

    def _copy_file(self, source: str, copy: str, status: os.stat_result) -> None:
        if sys.platform == "darwin" and ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(copy), 0) == 0:
            return
        with open(source, "rb", buffering=0) as reader, open(copy, "xb") as writer:  # noqa: PTH123  (for speed)
            if not self._clone(reader.fileno(), writer.fileno()):
                shutil.copyfileobj(reader, writer)
        os.chmod(copy, stat.S_IMODE(status.st_mode) & 0o777)  # noqa: PTH101
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # so that `make` finds it older than its sources

    def _clone(self, source: int, copy: int) -> bool:
        """Share a file's blocks until one side is written, if the file system can."""
        if sys.platform == "linux" and self._can_clone:
            import fcntl

            try:
                fcntl.ioctl(copy, _FICLONE, source)
                return True
            except OSError:
                self._can_clone = False
        return False

    def _move_paths_in(self, copy: str) -> None:
        """A .env file, or a launcher that pnpm wrote, may name the working tree by its absolute path."""
        folder, _, name = copy.rpartition(os.sep)
        if is_dotenv(name) or folder.endswith(f"node_modules{os.sep}.bin"):
            text = os.fsdecode(Path(copy).read_bytes())
            if "\0" not in text and (moved := self.trees.moved(text)) != text:
                mode = Path(copy).stat().st_mode
                Path(copy).unlink()
                Path(copy).write_bytes(os.fsencode(moved))
                Path(copy).chmod(mode)

    def redirect_links(self) -> None:
        """Point each link that leaves the checkout at a copy of its target. Call this last."""
        followed: set[Path] = set()
        while self._links:
            original, link = self._links.pop()
            if not link.is_symlink():  # git writes links as files where it may not make them
                continue
            target = Path(os.path.normpath(original.parent / link.readlink()))
            if not target.is_relative_to(self.trees.working_tree):
                target = Path(os.path.realpath(original.parent / link.readlink()))
            destination = self._destination(target)
            if target.is_relative_to(self.trees.working_tree):
                if Path(os.path.normpath(link.parent / link.readlink())) == destination:
                    continue
            elif _is_part_of_the_system(target):
                destination = target
            elif self.trees.working_tree.is_relative_to(target) or self.trees.temporary.is_relative_to(target):
                self.lacking[destination] = f"{self._name(original)}, a link to a folder that is too wide to copy"
            elif target not in followed:
                followed.add(target)
                self._add_within_limits([target])
            link.unlink()
            link.symlink_to(destination)


def _may_be_needed(name: str) -> bool:
    return not any(part in _NEVER_NEEDED or part.startswith(FOLDER_PREFIX) for part in name.split("/"))


def _is_part_of_the_system(path: Path) -> bool:
    """Whether a path is a device, a program or an installed package, which would not work from a copy."""
    if path.is_file() and os.access(path, os.X_OK) and path.parent.name in ("bin", "sbin"):
        return True
    is_special = path.exists() and not path.is_file() and not path.is_dir()
    return is_special or bool({"site-packages", "dist-packages"} & set(path.parts))


def _repositories(root: Path, at: str = "") -> Iterator[tuple[Repository, str]]:
    """The repository and each submodule that is checked out in it, with its folder."""
    repository = Repository(root, "")
    yield repository, at
    for path in repository.submodules():
        if (root / path / ".git").exists():
            yield from _repositories(root / path, f"{at}{path}/")


def _environments(paths: Iterable[str]) -> list[str]:
    return [path.removesuffix("/pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")]


def needed_to_run(paths: Collection[str]) -> list[str]:
    """The paths that are in no cache and in no Python environment."""
    environments = _environments(paths)
    return [path for path in paths if _may_be_needed(path) and not _within(path, environments)]


def _within(path: str, paths: Collection[str]) -> bool:
    """Whether `path` is one of `paths`, or under one. The root is ""."""
    while path not in paths:
        if not path:
            return False
        path = path.rpartition("/")[0]
    return True


def _make_parent(path: Path) -> bool:
    """Make a path's folder, unless a file or a link of the commit's is in the way."""
    if Path(os.path.realpath(path.parent)) != path.parent:
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        return False
    return True


def _size(listing: Listing) -> int:
    return sum(status.st_size for _, status in listing if stat.S_ISREG(status.st_mode))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
