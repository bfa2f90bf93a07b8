"""The edge to git. Nothing here changes the user's working tree, index or refs."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from proctor.errors import SetupError


class GitError(SetupError):
    """A git command failed."""


class TreeState(Struct, frozen=True):
    """Paths are from the repository's root."""

    commit: str | None
    modified: list[str]
    untracked: list[str]


class Repository(Struct, frozen=True):
    root: Path
    prefix: str
    """The project's folder from the root, with a closing slash, or "" at the root."""

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        for root in (folder, *folder.parents):
            if (root / ".git").exists():
                return cls(root, "".join(f"{part}/" for part in folder.relative_to(root).parts))
        return None

    def run(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        environment = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **(env or {})}
        try:
            done = subprocess.run(["git", *arguments], cwd=self.root, input=stdin, env=environment, capture_output=True)
        except FileNotFoundError:
            raise GitError.of("git is not installed.", "Install git, and put it on PATH.") from None
        if done.returncode:
            raise GitError.of(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """A command's one-line answer, or None if it has none."""
        try:
            return self.run(*arguments).decode(errors="replace").strip() or None
        except GitError:
            return None

    def _paths(self, *arguments: str) -> list[str]:
        return [os.fsdecode(path) for path in self.run(*arguments).split(b"\0") if path]

    def resolve(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def state(self) -> TreeState:
        entries = self._paths("status", "--porcelain=v2", "-z", "--branch", "--no-renames", "--untracked-files=all")
        commit = entries[0].removeprefix("# branch.oid ")
        return TreeState(
            None if commit == "(initial)" else commit,
            [entry.split(" ", 8 if entry[0] == "1" else 10)[-1] for entry in entries if entry[0] in "1u"],
            [entry[2:] for entry in entries if entry[0] == "?"],
        )

    def changed_since(self, commit: str) -> set[str]:
        """Paths from the root that may differ between `commit` and the working tree."""
        state = self.state()
        committed = self._paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", commit, "HEAD")
        return {*committed, *state.modified, *state.untracked}

    def files(self, commit: str, path: str) -> dict[str, str]:
        """The blob of each file at or under a path of the project, by its path from the project."""
        entries = (
            entry.partition("\t")
            for entry in self._paths("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", self.prefix + path)
        )
        return {name.removeprefix(self.prefix): about.split()[2] for about, _, name in entries if " blob " in about}

    def read(self, blobs: Sequence[str]) -> Iterator[bytes]:
        output = (
            self.run("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode()) if blobs else b""
        )
        position = 0
        for _ in blobs:
            start = output.index(b"\n", position) + 1
            size = int(output[position:start].split()[2])
            yield output[start : start + size]
            position = start + size + 1

    def export(self, commit: str, folder: Path) -> None:
        """Write a commit's files to `folder`. A worktree would leave a trace in .git after a kill."""
        private_index = {"GIT_INDEX_FILE": str(folder.with_name(folder.name + ".index"))}
        self.run("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, env=private_index)
        self.run("checkout-index", "--all", f"--prefix={folder.as_posix()}/", env=private_index)
