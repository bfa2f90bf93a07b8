"""A temporary copy of the repository to run trials in, and the reasons to doubt the failures that are seen there."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from proctor.checkouts.copying import Copier
from proctor.checkouts.environment import environment_for, prepare_for_setup
from proctor.checkouts.janitor import TemporaryFolder
from proctor.checkouts.programs import OutsidePrograms, doubt_about
from proctor.checkouts.redirect import DOUBTS, FOLDER_PREFIX, PROGRAMS, STARTUP, Trees
from proctor.checkouts.setup_command import CheckoutFailed, SetupCommand, SetupExited
from proctor.checkouts.suspects import Suspects, earliest_work, may_be_a_marker, maybe_built_from_change, package_names
from proctor.git import GitError, Repository

__all__ = ["Checkout", "CheckoutFailed", "check_out", "check_out_change_with"]

_PROCTOR = Path(__file__).resolve().parents[1]
_OTHER_LANGUAGES = (
    *(".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".sh", ".bash", ".rb", ".php", ".pl"),
    *(".go", ".rs", ".java", ".kt", ".cs", ".c", ".cc", ".cpp"),
)


class Checkout:
    """Made by `check_out` or `check_out_change_with`. It is removed by `close`, or else when this process ends."""

    working_tree: Path
    root: Path
    environment: dict[str, str]
    """For a process that runs in the copy."""

    def __init__(self, trees: Trees, folder: TemporaryFolder, environment: dict[str, str]) -> None:
        self.working_tree = trees.working_tree
        self.root = trees.checkout
        self.environment = environment
        self._trees = trees
        self._folder = folder
        self._copier = Copier(trees)
        self._suspects = Suspects(trees.working_tree, folder.path / "hard-links")
        self._programs: OutsidePrograms | None = None
        self._doubt: str | None = None
        self._is_closed = False

    def moved(self, word: str) -> str:
        """`word` with any absolute path into the working tree sent to the copy. Installed Python packages stay."""
        return self._trees.moved(word)

    def doubt(self) -> str | None:
        """Why the failures so far may not be the true base's, as a phrase that follows "the base commit".

        None means that it can have lacked no file, nor used one built from the change.
        """
        if not self._doubt and not self._is_closed:
            self._doubt = self._suspects.doubt() or self._reported_by_children()
        return self._doubt

    def close(self) -> None:
        self.doubt()  # while its evidence is still there
        self._is_closed = True
        self._folder.close()

    def _reported_by_children(self) -> str | None:
        doubts = self._lines_of(DOUBTS)
        if self._programs:
            started = map(Path, sorted(set(self._lines_of(PROGRAMS))))
            doubts += map(doubt_about, filter(self._programs.may_be_built_from_change, started))
        return next(iter(doubts), None)

    def _lines_of(self, name: str) -> list[str]:
        with suppress(OSError):
            return (self._folder.path / STARTUP / name).read_text(encoding="utf-8").splitlines()
        return []

    def _finish(self, prefix: str, setup: Sequence[str] | str | None) -> None:
        """Run `setup`, and then see what the copy still lacks."""
        for pointer in self._copier.pointers:
            name = pointer.relative_to(self.root).as_posix()
            self._suspects.add(name, pointer, f"lacks {name}, which Git LFS does not have on this machine")
        # A project that the change adds or moves has no folder on the base, and so nothing to build.
        if setup and (self.root / prefix).is_dir():
            command = self.moved(setup) if isinstance(setup, str) else [self.moved(word) for word in setup]
            environment = prepare_for_setup(self._trees, self.environment)
            self._build(SetupCommand(command, self.root / prefix, environment, self._folder))
        for path, what in self._copier.lacking.items():
            if not path.exists():
                self._doubt = self._doubt or f"lacks {what}"

    def _build(self, setup: SetupCommand) -> None:
        """Run `setup`. If it built on the change's output, as an incremental build does, run it again without that."""
        failure = None
        try:
            setup.run()
            reused = [suspect for suspect in self._suspects.used_by_setup() if suspect.was_rewritten()]
        except SetupExited as error:
            failure, reused = error, self._suspects.used_by_setup()
            if not reused:
                raise
        if reused:
            self._suspects.withdraw(reused)
            try:
                setup.run()
            except SetupExited as error:
                raise (failure or error) from None
        if failure:
            for suspect in reused:
                self._copier.lacking[suspect.copy] = f"{suspect.name}, which its setup failed on"
        self._suspects.clear_rebuilt()

    def _suspect_the_change(self, repository: Repository, commit: str, changed: Collection[str]) -> None:
        added = [path for path in changed if (self.working_tree / path).is_file() and _is_free(self.root / path)]
        for name in repository.object_store().ignored_in(self.root, added) if added else ():
            self._copier.lacking[self.root / name] = f"{name}, which it ignores and the change does not"

        earliest, own_packages = earliest_work(repository, commit, changed), package_names(self._copier)
        self._programs = OutsidePrograms(self._trees, earliest, own_packages)
        for copied in maybe_built_from_change(self._copier, changed, earliest, own_packages):
            doubt = f"may have used {copied.name}, which git ignores and which may be built from the change"
            self._suspects.add(copied.name, Path(copied.copy), doubt, may_be_tested_for=may_be_a_marker(copied))

        # Only in Python can a read of the working tree be seen as it happens.
        mention = os.fsencode(self.working_tree) + b"/"
        for name in self._copier.committed if changed else ():
            if name.endswith(_OTHER_LANGUAGES) and mention in (content := (self.root / name).read_bytes()):
                text = os.fsdecode(content.replace(b"\0", b""))
                if self.moved(text) != text:
                    self._suspects.add(name, self.root / name, f"used {name}, which names the working tree's own path")

    def _watch_the_trials(self) -> None:
        """This comes after `setup`, whose compilers and searches for files are no use of the change."""
        self._suspects.watch_for_tests(self._folder.path / "markers")
        for launcher in self._programs.put_launchers_on_path(self.environment) if self._programs else ():
            self._suspects.add(launcher.name, launcher, doubt_about(launcher))


def _is_free(path: Path) -> bool:
    """Whether nothing is at a path, and no link leads to it."""
    return not os.path.lexists(path) and Path(os.path.realpath(path)) == path


@contextmanager
def _empty_checkout(
    repository: Repository, commit: str, environment: Mapping[str, str], *, is_base: bool
) -> Iterator[Checkout]:
    """A checkout to fill, which is removed again if that fails."""
    folder = None
    try:
        try:
            folder = TemporaryFolder(Path(tempfile.gettempdir()).resolve() / f"{FOLDER_PREFIX}{uuid.uuid4().hex[:12]}")
            trees = Trees(repository.root, folder.path / "tree", _PROCTOR)
            trees.checkout.mkdir()
            yield Checkout(trees, folder, environment_for(trees, environment, is_base=is_base))
        except (OSError, GitError) as error:
            raise CheckoutFailed(f"{commit[:12]} could not be checked out: {error}") from error
    except BaseException:
        if folder:
            folder.close()
        raise


def check_out(
    repository: Repository,
    commit: str,
    *,
    changed: Collection[str],
    setup: Sequence[str] | str | None,
    environment: Mapping[str, str],
) -> Checkout:
    """The base commit, with what git ignores. `changed` has the change's paths, from the repository's root."""
    with _empty_checkout(repository, commit, environment, is_base=True) as checkout:
        checkout._copier.add_commit(repository.object_store(), commit)
        checkout._copier.add_ignored()
        checkout._copier.redirect_links()
        checkout._suspect_the_change(repository, commit, changed)
        checkout._finish(repository.prefix, setup)
        checkout._watch_the_trials()
    return checkout


def check_out_change_with(
    repository: Repository,
    commit: str,
    *,
    from_commit: Collection[str],
    setup: Sequence[str] | str | None,
    environment: Mapping[str, str],
    change: str | None = None,
    rewritten: Mapping[str, bytes] = {},
) -> Checkout:
    """The change, but with the files and folders in `from_commit` as `commit` has them.

    The change is the commit `change`, or else the working tree as it is now. Some of its files may be `rewritten`.
    """
    paths = {"" if (normal := posixpath.normpath(path)) == "." else normal for path in from_commit}
    for path in paths:
        if path.partition("/")[0] == ".." or posixpath.isabs(path):
            raise CheckoutFailed(f"{path} is not a path inside the repository")
    with _empty_checkout(repository, commit, environment, is_base=False) as checkout:
        store = repository.object_store()
        if paths:
            checkout._copier.add_commit(store, commit, only=paths)
        if change:
            checkout._copier.add_commit(store, change, but_not=paths)
        else:
            checkout._copier.add_working_files(but_not=paths)
        for path, content in rewritten.items():
            (checkout.root / path).write_bytes(content)
        checkout._copier.add_ignored()
        checkout._copier.redirect_links()
        checkout._finish(repository.prefix, setup)
    return checkout
