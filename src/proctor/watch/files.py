"""Noticing that a project's files were saved.

It looks at the files again and again, and does not ask the system for events. So a save by renaming, a folder that is
replaced, and a disk that is mounted into a container all look like any other edit.
"""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from proctor.cases.suite_files import is_skipped
from proctor.ci.lanes.watch import Watch
from proctor.files.layout import CONFIG, EVALS, is_a_record
from proctor.project.local_files import files_under, is_never_read, is_proctors_output
from proctor.project.project import Project

_QUIET_SECONDS = 0.2
"""Files must stay as they are for this long, since an editor may empty or remove one before it writes it."""
_PAUSE_BETWEEN_LOOKS = 20
"""In a large project, as a multiple of the time that a look takes."""

_DATABASES = (".db", ".sqlite", ".sqlite3")
"""The app itself may be running beside the watch, and writing these."""

_Stamp = tuple[int, int, int] | None


def _stamp(path: Path) -> _Stamp:
    with suppress(OSError):
        found = path.stat()
        return found.st_size, found.st_mtime_ns, found.st_ino
    return None


class ProjectFiles:
    """Every file in the project's folder, and the code and prompts that it names elsewhere.

    The config, suites, prompts and imported code are its *sources*. The agent may read any other file, or write it.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._named: set[Path] = {root / CONFIG, root / ".env"}
        self._pause = _QUIET_SECONDS
        self._seen = self._look()
        self._outputs: set[Path] = set()
        self._kinds_of_output: set[tuple[str, str]] = set()
        self._suspects: set[Path] = set()

    def add_sources(self, paths: Iterable[Path]) -> None:
        for path in set(paths) - self._named:
            self._named.add(path)
            if path not in self._seen and (stamp := _stamp(path)):
                self._seen[path] = stamp

    def add_sources_of(self, project: Project) -> None:
        """Those that can be found without importing anything, so also while an import is broken."""
        watch = Watch(project)
        self.add_sources(project.repository_root / name for name in watch.prompts | watch.sources)

    def _is_source(self, path: Path) -> bool:
        evals = self._root / EVALS
        is_a_suite = evals in path.parents and not any(is_skipped(Path(part)) for part in path.relative_to(evals).parts)
        return is_a_suite or path in self._named

    def _look(self) -> dict[Path, _Stamp]:
        began = time.thread_time()
        found = (path for path in files_under(self._root) if not is_never_read(path.name))
        stamps = {path: stamp for path in {*found, *self._named} if (stamp := _stamp(path))}
        self._pause = max(_QUIET_SECONDS, _PAUSE_BETWEEN_LOOKS * (time.thread_time() - began))
        return dict(stamps)

    def _changed(self, now: dict[Path, _Stamp]) -> set[Path]:
        differing = {path for path, _ in now.items() ^ self._seen.items()}
        return {path for path in differing if path in self._named or not self._is_no_input(path)}

    def _is_no_input(self, path: Path) -> bool:
        in_a_skipped_folder = any(map(is_never_read, path.relative_to(self._root).parts))
        is_a_report = not self._is_source(path) and path.is_file() and is_proctors_output(path)
        return in_a_skipped_folder or path.suffix in _DATABASES or is_a_report or is_a_record(path, self._root)

    @property
    def pause(self) -> float:
        """The seconds to wait between two looks."""
        return self._pause

    def has_a_newer_source(self) -> bool:
        """Whether a source was saved since `wait` last returned."""
        return any(map(self._is_source, self._changed(self._look())))

    def set_aside_outputs(self, cause: Collection[Path]) -> list[Path]:
        """Call this after a round, which `cause` started. Returns the files newly taken for the agent's output.

        A file that is no source and changes during a round may be an edit, so it starts one more round. If a round
        that only such files started changes it again, or makes new files, the agent writes those. Without this rule
        the rounds would never end.
        """
        now = self._look()
        written = {path for path in self._changed(now) if not self._is_source(path)}
        new = written - self._seen.keys()
        known = (written & self._outputs) | {path for path in new if self._kind_of(path) in self._kinds_of_output}
        is_an_echo = bool(cause) and self._suspects.issuperset(cause)
        learnt = (written & (self._suspects | new)) - known if is_an_echo else set()
        self._outputs |= known | learnt
        self._kinds_of_output |= set(map(self._kind_of, learnt & new))
        self._suspects = (self._suspects if is_an_echo else set()) | (written - known - learnt)
        for path in known | learnt:
            self._seen.pop(path, None)
        self._seen |= {path: now[path] for path in (known | learnt) & now.keys()}
        return sorted(learnt)

    def _kind_of(self, path: Path) -> tuple[str, str]:
        """By its outermost folder, since an agent may make a new folder in each run."""
        return "".join(path.parent.relative_to(self._root).parts[:1]), path.suffix

    def wait(self, *, at_once: bool = False) -> list[Path]:
        """Block until files have changed and are at rest, and return them. With `at_once`, none need have changed."""
        changed: set[Path] = set()
        earlier = self._seen
        while True:
            now = self._look()
            before, changed = changed, self._changed(now)
            # A file that something else writes all the time never comes to rest, and must not hold up the others.
            moving = {path for path in changed | before if now.get(path) != earlier.get(path)}
            if (at_once or changed - moving) and not any(map(self._is_source, moving)):
                self._seen = now
                return sorted(changed - moving)
            earlier = now
            time.sleep(_QUIET_SECONDS if moving else self._pause)
