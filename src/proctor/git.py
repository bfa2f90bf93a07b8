"""Every git command that Proctor runs. None changes the user's working tree, index or branches."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from proctor.errors import SetupError

_USUAL_MAIN_BRANCHES = ("main", "master")
_AUTHOR = {"NAME": "Proctor", "EMAIL": "proctor@users.invalid"}
_EXPORT_SETTINGS = {
    "checkout.workers": "0",  # one for each core
    "core.bare": "false",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "submodule.recurse": "false",
    # Git LFS would download what it lacks, and write to .git.
    "filter.lfs.process": "",
    "filter.lfs.smudge": "",
    "filter.lfs.clean": "",
    "filter.lfs.required": "false",
}


class GitError(SetupError):
    """A git command failed."""


class TreeState(Struct, frozen=True):
    """Paths are from the repository's root."""

    commit: str | None
    modified: list[str]
    untracked: list[str]


class Commit(Struct, frozen=True):
    hash: str
    subject: str


class FileVersion(Struct, frozen=True):
    """A file as one commit left it."""

    commit: str
    made: datetime
    blob: str


class WrittenTree(Struct, frozen=True):
    """What an export wrote, and the submodules that it left out. Paths are from the commit's root."""

    files: list[str]
    links: list[str]
    lfs_pointers: list[str]
    submodules: dict[str, str]
    """The commit that each is pinned to."""


def _git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: dict[str, str] | None = None,
    good_codes: Container[int] = (0,),
) -> bytes:
    environment = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **(env or {})}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=stdin, env=environment, capture_output=True)
    except FileNotFoundError:
        raise GitError.of("git is not installed.", "Install git, and put it on PATH.") from None
    if done.returncode not in good_codes:
        command = next(argument for argument in arguments if not argument.startswith("-") and "=" not in argument)
        raise GitError.of(f"git {command} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _split(output: bytes) -> list[str]:
    return [os.fsdecode(path) for path in output.split(b"\0") if path]


def _joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def patch_between_folders(parent: Path) -> bytes:
    """The patch for `git apply` that turns the files in the folder "a" of `parent` into those in its folder "b"."""
    options = ("--no-index", "--binary", "--no-prefix", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")
    plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": str(parent.parent)}
    return _git(parent, "diff", *options, "a", "b", env=plain, good_codes=(0, 1))  # 1 says that they differ


class ObjectStore(Struct, frozen=True):
    """A .git folder, read without its working tree and without the network. A removed submodule leaves one."""

    folder: Path

    def _run(self, *arguments: str, tree: Path | None = None, index: str = "", stdin: bytes = b"") -> bytes:
        tree = tree or self.folder
        settings = [word for name, value in _EXPORT_SETTINGS.items() for word in ("-c", f"{name}={value}")]
        env = {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(tree), "GIT_ALLOW_PROTOCOL": ""}
        if index:
            env["GIT_INDEX_FILE"] = index
        return _git(tree, *settings, *arguments, stdin=stdin, env=env)

    def _shared_folder(self) -> Path:
        """The folder that the repository's worktrees share."""
        return self.folder / os.fsdecode(self._run("rev-parse", "--git-common-dir").removesuffix(b"\n"))

    def has(self, commit: str) -> bool:
        try:
            self._run("cat-file", "-e", f"{commit}^{{tree}}")
        except GitError:
            return False
        return True

    def export(self, commit: str, folder: Path, is_wanted: Callable[[str], bool]) -> WrittenTree:
        """Write a commit's files to `folder`. A worktree would leave a trace in .git after a kill."""
        files: list[str] = []
        links: list[str] = []
        submodules = {}
        for entry in _split(self._run("ls-tree", "-r", "-z", commit)):
            about, _, path = entry.partition("\t")
            mode, kind, object_id = about.split()
            if kind == "commit":
                submodules[path] = object_id
            elif is_wanted(path):
                (links if mode == "120000" else files).append(path)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            index = str(Path(scratch, "index"))
            self._run("read-tree", "--no-sparse-checkout", commit, tree=folder, index=index)
            self._run("checkout-index", "-z", "--stdin", tree=folder, index=index, stdin=_joined(files + links))
            in_lfs = _split(self._run("ls-files", "-z", ":(attr:filter=lfs)", tree=folder, index=index))
        return WrittenTree(files, links, sorted(set(in_lfs).intersection(files)), submodules)

    def ignored_in(self, tree: Path, paths: Iterable[str]) -> list[str]:
        """Those of `paths` that the .gitignore files under `tree` ignore."""
        try:
            listing = _joined(f"./{path}" for path in paths)
            found = self._run("check-ignore", "--no-index", "-z", "--stdin", tree=tree, stdin=listing)
        except GitError:  # which is how it says "none"
            return []
        return [path.removeprefix("./") for path in _split(found)]

    def lfs_objects(self) -> Path:
        """The folder in which Git LFS keeps the files that it has."""
        storage = self._run("config", "--default=lfs", "--type=path", "--get", "lfs.storage").removesuffix(b"\n")
        return self._shared_folder() / os.fsdecode(storage) / "objects"

    def submodule_stores(self, commit: str, path: str) -> "list[ObjectStore]":
        """Where git may keep the objects of the submodule that `commit` has at `path`."""
        names = []
        with suppress(GitError):  # there is no .gitmodules
            for entry in _split(self._run("config", "-z", f"--blob={commit}:.gitmodules", "--get-regexp", r"\.path$")):
                key, _, value = entry.partition("\n")
                if value == path:
                    names.append(key.removeprefix("submodule.").removesuffix(".path"))
        folders = [parent / "modules" / name for parent in (self.folder, self._shared_folder()) for name in names]
        return [ObjectStore(folder) for folder in folders if folder.is_dir()]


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

    def _run(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        return _git(self.root, *arguments, stdin=stdin, env=env)

    def _ask(self, *arguments: str) -> str | None:
        """A command's one-line answer, or None if it has none."""
        try:
            return self._run(*arguments).decode(errors="replace").strip() or None
        except GitError:
            return None

    def _paths(self, *arguments: str) -> list[str]:
        return _split(self._run(*arguments))

    def resolve(self, ref: str) -> str | None:
        return self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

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
        return {*self.changed_between(commit, "HEAD"), *state.modified, *state.untracked}

    def changed_between(self, before: str, after: str) -> list[str]:
        """Paths from the root that differ between two commits."""
        return self._paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", before, after)

    def files(self, commit: str, path: str) -> dict[str, str]:
        """The blob of each file at or under a path of the project, by its path from the project."""
        entries = (
            entry.partition("\t")
            for entry in self._paths("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", self.prefix + path)
        )
        return {name.removeprefix(self.prefix): about.split()[2] for about, _, name in entries if " blob " in about}

    def contents(self, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
        """The content of each of these files that a commit has. Paths are from the root."""
        paths = [path for path in paths if "\n" not in path]
        listing = os.fsencode("".join(f"{commit}:{path}\n" for path in paths))
        lines = self._run("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=listing).split(b"\n")
        found = zip(paths, lines, strict=False)
        blobs = {path: line.split()[0].decode() for path, line in found if line.endswith(b" blob")}
        return dict(zip(blobs, self.read(list(blobs.values())), strict=True))

    def read(self, blobs: Sequence[str]) -> Iterator[bytes]:
        output = (
            self._run("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode()) if blobs else b""
        )
        position = 0
        for _ in blobs:
            start = output.index(b"\n", position) + 1
            size = int(output[position:start].split()[2])
            yield output[start : start + size]
            position = start + size + 1

    def export(self, commit: str, folder: Path) -> None:
        """Write a commit's files to `folder`."""
        self.object_store().export(commit, folder, lambda path: True)

    def object_store(self) -> "ObjectStore":
        return ObjectStore(Path(os.fsdecode(self._run("rev-parse", "--absolute-git-dir").removesuffix(b"\n"))))

    def commit_time(self, commit: str) -> int:
        return int(self._run("log", "-1", "--no-show-signature", "--format=%ct", commit, "--"))

    def author_times(self, since: str) -> list[int]:
        """When each commit after `since` was first written. A rebase keeps these times."""
        return [int(time) for time in self._run("log", "--no-show-signature", "--format=%at", f"{since}..HEAD").split()]

    def tracked_files(self) -> list[str]:
        """The path from the root of each file and submodule in the index."""
        return self._paths("ls-files", "-z", "--cached")

    def submodules(self) -> list[str]:
        """The path from the root of each submodule in the index."""
        entries = self._paths("ls-files", "-z", "--stage")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]

    def untracked_files(self) -> list[str]:
        """The path from the root of each file that git neither tracks nor ignores."""
        return self._paths("ls-files", "-z", "--others", "--exclude-standard")

    def ignored_paths(self) -> list[str]:
        """What git ignores, from the root. A folder that is ignored whole stands for its files."""
        listed = self._paths("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        paths: list[str] = []
        for path in sorted(listed):
            if not (paths and paths[-1].endswith("/") and path.startswith(paths[-1])):
                paths.append(path)
        return [path.removesuffix("/") for path in paths]

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def merge_base(self, commit: str, other: str = "HEAD") -> str | None:
        """The newest commit that both are built on."""
        return self._ask("merge-base", commit, other)

    def landed_between(self, since: str, until: str) -> list[Commit]:
        """The commits after `since` on the line of `until`, oldest first. A merged branch is its merge alone."""
        options = ("--first-parent", "--reverse", "--no-show-signature", "-z", "--format=%H %s")
        entries = self._run("log", *options, f"{since}..{until}", "--").decode(errors="replace").split("\0")
        return [Commit(*entry.split(" ", 1)) for entry in entries if entry]

    def main_commits_with_change(self, base: str) -> set[str]:
        """If HEAD is already on the main branch, that branch's commits after `base`, which all hold some of it."""
        main = self.main_ref()
        if not main or base == (head := self.resolve("HEAD")) or self.merge_base(main) != head:
            return set()
        return set((self._ask("rev-list", f"{base}..{main}", "--") or "").split())

    def tips(self, *patterns: str) -> list[str]:
        """The commits that the refs matching any of `patterns` point to, each once."""
        return list(dict.fromkeys((self._ask("for-each-ref", "--format=%(objectname)", *patterns) or "").split()))

    def count_branches(self) -> int:
        return len((self._ask("for-each-ref", "--format=.", "refs/heads") or "").split())

    def main_ref(self) -> str | None:
        """The branch that changes merge into, such as "origin/main": the remote's default, or else a usual name."""
        default = self._ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or "origin/HEAD"
        remote = [f"origin/{name}" for name in _USUAL_MAIN_BRANCHES]
        candidates = [default.removeprefix("refs/remotes/"), *remote, *_USUAL_MAIN_BRANCHES]
        return next(filter(self.resolve, candidates), None)

    def main_branch(self) -> str:
        """The name of that branch, without its remote."""
        name = (self.main_ref() or "main").removeprefix("origin/")
        return "main" if name == "HEAD" else name

    def remote_urls(self) -> str:
        """The addresses of every remote, as git lists them."""
        return self._ask("remote", "-v") or ""

    def origin_url(self) -> str:
        return self._ask("remote", "get-url", "origin") or ""

    def subjects(self, since: str, until: str) -> list[str]:
        """The short hash and subject of each commit after `since`, newest first."""
        return (self._ask("log", "--format=%h %s", f"{since}..{until}") or "").splitlines()

    def versions_of(self, path: str, revisions: str) -> list[FileVersion]:
        """A file of the project at each commit that changed it, newest first, through renames."""
        options = ("--follow", "-m", "--raw", "--no-abbrev", "--no-show-signature", "--format=%H %cI")
        versions, header = [], ["", ""]
        for line in (self._ask("log", *options, revisions, "--", self.prefix + path) or "").split("\n"):
            if not line.startswith(":"):
                header = line.split() or header
                continue
            blob = line.split()[3]
            if blob.strip("0"):  # zeros stand for a deleted file
                versions.append(FileVersion(header[0], datetime.fromisoformat(header[1]), blob))
        return versions

    def working_files(self) -> list[str]:
        """The path from the root of each file that git tracks, or would not ignore."""
        return self._paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    def files_with_word(self, word: str) -> list[str]:
        """Those of the working files that have a word."""
        options = ("-z", "--untracked", "--files-with-matches", "--word-regexp", "--fixed-strings", "--no-color")
        return _split(_git(self.root, "grep", *options, "-e", word, good_codes=(0, 1)))  # 1 says that none has

    def is_tracked(self, path: str) -> bool:
        """Whether git tracks any file at or under a path of the project."""
        return bool(self._ask("ls-files", "--", self.prefix + path))

    def tree(self, commit: str) -> dict[str, str]:
        """The hash of each file and submodule of a commit, by its path from the root."""
        entries = (entry.partition("\t") for entry in self._paths("ls-tree", "-r", "-z", commit))
        return {path: about.split()[2] for about, _, path in entries}

    def working_hashes(self, paths: Iterable[str]) -> dict[str, str | None]:
        """The hash that a commit would give each path from the root, or None if there is nothing there."""
        paths = sorted(paths)
        files = [path for path in paths if (self.root / path).is_file()]
        quoted = (path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for path in files)
        listing = os.fsencode("".join(f'"{path}"\n' for path in quoted))
        blobs = dict(zip(files, self._run("hash-object", "--stdin-paths", stdin=listing).decode().split(), strict=True))
        return {path: blobs.get(path) or self._ask("-C", path, "rev-parse", "HEAD") for path in paths}

    def commit_files(self, paths: Sequence[str], parent: str | None, message: str) -> str:
        """Make a commit, on no branch, that adds files of the working tree to `parent`. Paths are from the root."""
        identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _AUTHOR.items()}
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            self._run("read-tree", parent or "--empty", env=index)
            self._run("update-index", "--add", "-z", "--stdin", stdin=os.fsencode("\0".join([*paths, ""])), env=index)
            tree = self._run("write-tree", env=index).decode().strip()
        parents = ["-p", parent] if parent else []
        return self._run("commit-tree", tree, *parents, "-m", message, env=identity).decode().strip()

    def fetch_tip(self, remote: str, ref: str, environment: dict[str, str]) -> str | None:
        """Fetch the commit that `ref` points to on a remote. None if the remote has no such ref."""
        lines = self._run("ls-remote", "--", remote, ref, env=environment).decode().splitlines()
        if not any(line.endswith(f"\t{ref}") for line in lines):
            return None
        self._run("fetch", "--quiet", "--no-tags", "--", remote, ref, env=environment)
        return self.resolve("FETCH_HEAD")

    def push(self, remote: str, commit: str, ref: str, environment: dict[str, str]) -> None:
        self._run("push", "--quiet", "--", remote, f"{commit}:{ref}", env=environment)
