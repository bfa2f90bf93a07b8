"""A change as a list of edits: the code with some of them undone, where each stands, and the patch that undoes them."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path

import msgspec

from proctor.checkouts.copying import needed_to_run
from proctor.errors import SetupError
from proctor.files.io import digest
from proctor.files.layout import is_a_record
from proctor.git import Repository, patch_between_folders
from proctor.redaction import redact
from proctor.results.causes import Place
from proctor.why.edits import ChangedFile, Edit, Part, line_in, lines_of

MAX_FILES = 2_000
_MAX_TEXT_BYTES = 4 << 20
_SHARED_LINES_OF_A_RENAME = 0.5
_DIFF_LINES = 24


@dataclass(frozen=True)
class Version:
    """Code that can be checked out: a commit or the working tree, with some files as they were before."""

    name: str
    """Versions with the same name have the same files."""
    commit: str | None = field(compare=False)
    before: str = field(default="", compare=False)
    as_before: frozenset[str] = field(default=frozenset(), compare=False)
    rewritten: Mapping[str, bytes] = field(default_factory=dict, compare=False)

    @classmethod
    def at(cls, commit: str) -> "Version":
        return cls(commit, commit, commit)


class Change:
    """From the commit `before` to the commit `after`, or to the working tree if that is None."""

    def __init__(self, repository: Repository, before: str, after: str | None, scratch: Path) -> None:
        """`scratch` is a folder in which it may keep both sides of the changed files."""
        self.repository, self.before, self.after = repository, before, after
        changed = repository.changed_between(before, after) if after else repository.changed_since(before)
        project = repository.root / repository.prefix
        paths = {path for path in needed_to_run(changed) if not is_a_record(repository.root / path, project)}
        if len(paths) > MAX_FILES:
            message = f"The change has {len(paths):,} files, and at most {MAX_FILES:,} can be searched."
            raise SetupError.of(message, "Have git ignore the files that are generated, or gate a part of the change.")
        self._old, self._new = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        self._write_sides(paths)
        self.files = {file.name: file for file in _with_renames(list(self._changed_files(sorted(paths))))}
        self.edits = [edit for name in sorted(self.files) for edit in self.files[name].edits]
        self._positions = {edit: position for position, edit in enumerate(self.edits)}

    def in_order(self, edits: Iterable[Edit]) -> list[Edit]:
        return sorted(edits, key=self._positions.__getitem__)

    def _write_sides(self, paths: set[str]) -> None:
        """Git writes the committed files, so that their line ends are those of a checkout."""
        store = self.repository.object_store()
        self._submodules = set(store.export(self.before, self._old, paths.__contains__).submodules)
        if self.after:
            self._submodules |= set(store.export(self.after, self._new, paths.__contains__).submodules)
        else:
            self._submodules |= set(self.repository.submodules())
            _copy(paths, self.repository.root, self._new)

    def _changed_files(self, paths: Iterable[str]) -> Iterator[ChangedFile]:
        for path in paths:
            old, new = self._old / path, self._new / path
            if path in self._submodules:
                yield ChangedFile(path, path, None, None)
            elif (old_mark := _mark(old)) != (new_mark := _mark(new)):
                yield ChangedFile(path if old_mark else None, path if new_mark else None, _lines(old), _lines(new))

    @cached_property
    def _name(self) -> str:
        if self.after:
            return self.after
        return digest(msgspec.json.encode([self.before, {ascii(path): _mark(self._new / path) for path in self.files}]))

    def without(self, undone: Collection[Edit]) -> Version:
        """The changed code with these edits undone."""
        as_before: set[str] = set()
        rewritten = {}
        by_file: dict[str, set[Edit]] = {}
        for edit in undone:
            by_file.setdefault(edit.file, set()).add(edit)
        for name, edits in sorted(by_file.items()):
            file, lines = self.files[name], [edit for edit in edits if edit.kind == "edited"]
            is_whole, is_moved_back = len(edits) == len(file.edits), len(lines) < len(edits)
            if is_whole or is_moved_back:
                as_before.update(filter(None, (file.old_path, file.new_path)))
            if not is_whole:
                rewritten[(is_moved_back and file.old_path) or name] = file.without(lines)
        marks = [self._name, self.before, ascii(sorted(as_before)), ascii(list(rewritten)), list(rewritten.values())]
        name = digest(msgspec.json.encode(marks)) if undone else self._name
        return Version(name, self.after, self.before, frozenset(as_before), rewritten)

    def patch_to_undo(self, edits: Collection[Edit]) -> bytes:
        """For `git apply`. It leaves out submodules."""
        version = self.without(edits)
        paths = {*version.as_before, *version.rewritten}
        with tempfile.TemporaryDirectory(dir=self._old.parent) as folder:
            now, mended = Path(folder, "a"), Path(folder, "b")
            _copy(paths, self._new, now)
            _copy(paths - version.as_before, self._new, mended)
            _copy(version.as_before, self._old, mended)
            for path, content in version.rewritten.items():
                (mended / path).write_bytes(content)
            return patch_between_folders(Path(folder))

    def places(self, part: Part, red_commit: str | None = None) -> Iterator[Place]:
        """One for each hunk. If this change is older than the `red_commit`, its lines are counted as they are there."""
        for (name, _), group in groupby(self.in_order(part), key=lambda edit: (edit.file, edit.hunk)):
            edits, file = list(group), self.files[name]
            lines, ends = file.new_lines or [], [edits[0].new.start, max(edits[0].new.start, edits[-1].new.stop - 1)]
            if red_commit and (later := self._lines_at(red_commit, name)):
                lines, ends = later, [line_in(later, lines, position) for position in ends]
            first, last = (max(min(position + 1, len(lines)), 1) for position in ends)
            path = posixpath.relpath(name, self.repository.prefix or ".")
            yield Place(file=path, first_line=first, last_line=last, kind=edits[0].kind, diff=_diff(file, edits))

    def _lines_at(self, commit: str, path: str) -> list[bytes] | None:
        with tempfile.TemporaryDirectory(dir=self._old.parent) as folder:
            self.repository.object_store().export(commit, Path(folder), path.__eq__)
            return _lines(Path(folder, path))


def _copy(paths: Iterable[str], source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for path in paths:
        if (source / path).is_symlink() or (source / path).is_file():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / path, target / path, follow_symlinks=False)


def _mark(path: Path) -> str | None:
    """Equal for files that git would take as equal, and None where there is no file."""
    if path.is_symlink():
        return ascii(path.readlink())
    return f"{digest(path.read_bytes())} {os.access(path, os.X_OK)}" if path.is_file() else None


def _lines(path: Path) -> list[bytes] | None:
    is_small_file = path.is_file() and not path.is_symlink() and path.stat().st_size <= _MAX_TEXT_BYTES
    return lines_of(path.read_bytes()) if is_small_file else None


def _with_renames(files: list[ChangedFile]) -> Iterator[ChangedFile]:
    """Take a deleted and an added file as one if they share most of their lines. Git cannot, before both are staged."""
    deleted = {file.name: (file, set(file.old_lines)) for file in files if not file.new_path and file.old_lines}
    for file in files:
        if not file.old_path and file.new_lines and deleted:
            lines = set(file.new_lines)
            shares = {name: len(lines & old) / max(len(lines), len(old)) for name, (_, old) in deleted.items()}
            if shares[nearest := max(shares, key=shares.__getitem__)] >= _SHARED_LINES_OF_A_RENAME:
                yield ChangedFile(nearest, file.new_path, deleted.pop(nearest)[0].old_lines, file.new_lines)
                continue
        if file.new_path or not file.old_lines:
            yield file
    yield from (file for file, _ in deleted.values())


def _diff(file: ChangedFile, edits: list[Edit]) -> str:
    if edits[0].kind == "renamed":
        return f"-{file.old_path}\n+{file.new_path}"
    # Secrets are blanked in the whole text, since one may have several lines.
    old = redact("".join(map(file.old_text, edits))).splitlines()
    new = redact("".join(map(file.new_text, edits))).splitlines()
    lines = []
    for sign, side, other in (("-", old, new), ("+", new, old)):
        room = max(_DIFF_LINES // 2, _DIFF_LINES - len(other))
        lines += [sign + line for line in side[:room]]
        lines += [f" ... and {len(side) - room:,} more lines"] if len(side) > room else []
    return "\n".join(lines)
