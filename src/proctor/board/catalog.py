"""Every run that the board shows, recorded or local. Only their totals stay in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, structs

from proctor.analysis.sweep import Cell, cell_of
from proctor.baselines.held_out import held_out_names, without_held_out
from proctor.baselines.history import history_of
from proctor.baselines.publishable import without_text
from proctor.board.addresses import slug
from proctor.cases.selection import Selection, name_of
from proctor.cases.suite_files import find_suite_files
from proctor.errors import Problem, ProctorError, SetupError
from proctor.files.layout import HISTORY
from proctor.project.project import Project
from proctor.report.outline import headline
from proctor.results.run import Run, SuiteResult, Verdict
from proctor.store.runs import read_run, started_at
from proctor.verdict.decide import suite_verdicts

_CASES_KEPT = 250_000
"""Whole runs are cached until they hold this many cases between them."""


class RunFile(Struct, frozen=True):
    """One version of a run's file."""

    name: str
    recorded: bool
    stamp: tuple[int, int] | None
    """Its time and size. None on the data branch, where a file is written once."""


class SuiteTotals(Struct):
    """What the board keeps in memory of one suite in one run."""

    result: SuiteResult
    """Without its cases."""
    cases: int
    verdict: Verdict
    judge: int | None
    """The judge's version, if it scored any of these cases."""
    model: str
    """The one that answered most cases."""
    cell: Cell | None
    """Its row in a sweep."""


class RunEntry(Struct):
    """What the board keeps in memory of one run."""

    run: Run
    """Without its findings, contrasts, causes and suites."""
    headline: str
    suites: list[SuiteTotals]
    source: RunFile
    recorded: bool
    is_cut_short: bool
    answered: datetime
    """When the agent gave its answers, which for a rescored run is before it started."""

    @property
    def cases(self) -> int:
        return sum(suite.cases for suite in self.suites)

    @property
    def is_partial(self) -> bool:
        return any(suite.result.subset for suite in self.suites)

    @property
    def is_part_of_trend(self) -> bool:
        """Whether this is an ordinary run: no sweep, shard or watched round, nor a trial of another model or prompt."""
        tried_a_prompt = any(prompt.swapped for prompt in self.run.prompts.values())
        return self.run.command != "sweep" and not (
            self.run.shard or self.run.route or self.run.watched or tried_a_prompt
        )


def as_answered(entries: Sequence[RunEntry]) -> list[RunEntry]:
    """Sort runs by the age of the agent that they measured, so that a rescored run follows the one that it rescores."""
    # An id has no finer time than milliseconds.
    return sorted(entries, key=lambda entry: entry.answered.astimezone(UTC).isoformat(timespec="milliseconds"))


def stamp_of(path: Path) -> tuple[int, int] | None:
    """Return a file's time and size, which tell whether it has changed, or None if it is missing."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size


def _totals(run: Run, suite: SuiteResult, verdict: Verdict) -> SuiteTotals:
    models: Counter[str] = Counter()
    for names, cases in Counter([case.model for case in suite.cases if case.model]).items():
        models.update(dict.fromkeys(names.split(", "), cases))  # a case that failed over names several
    judge = run.judge.version if run.judge and any(case.judged for case in suite.cases) else None
    model = max(models, key=lambda name: models[name], default="")
    cell = cell_of(run, suite) if run.command == "sweep" else None
    return SuiteTotals(structs.replace(suite, cases=[]), len(suite.cases), verdict, judge, model, cell)


def _adds_up(run: Run) -> bool:
    """Check that each case's counts agree with each other, since a stored file may have been edited."""
    for suite in run.suites:
        for case in suite.cases:
            scored = case.runs - case.errors
            if len(case.rounds) > scored or not 0 <= case.passes <= scored:
                return False
            if case.soft and len(case.soft) != len(case.rounds):
                return False
    return True


class RunIndex:
    """The project's runs, kept up to date by `refresh`. Pages get runs from nowhere else.

    So what may be shown is decided here: no run names a held-out case, and without `keeps_text`, each is as the history
    would have it.
    """

    def __init__(self, project: Project, *, keeps_text: bool = True) -> None:
        self.project = project
        self.keeps_text = keeps_text
        self._known: dict[RunFile, RunEntry | Problem] = {}
        self._whole: dict[RunFile, Run] = {}
        self._shown: dict[RunFile, Run] = {}
        self._cases_kept = 0
        self._ever_held_out: set[str] = set()
        self._refreshed_for: Project | None = None
        """The server opens the project anew when a suite changes, and other cases may then be held out."""
        self.held_out: frozenset[str] = frozenset()
        """The names of the cases that no page may show."""
        self.entries: list[RunEntry] = []
        """Oldest first."""
        self.problems: list[Problem] = []
        self.by_slug: dict[str, RunEntry] = {}
        self.suite_names: set[str] = set()
        """Those that the project has today."""

    def refresh(self) -> bool:
        """Read the files that are new or have changed, and return whether there were any changes."""
        self._history = history_of(self.project)
        recorded, local = self.project.root / HISTORY, self.project.store.folder
        sources = [RunFile(name, True, stamp_of(recorded / name)) for name in reversed(self._history.names)]
        sources += [RunFile(path.name, False, stamp_of(path)) for path in sorted(local.glob("*.json"))]
        names = set(find_suite_files(self.project.root, []))
        if set(sources) == self._known.keys() and names == self.suite_names and self._refreshed_for is self.project:
            return False
        self.suite_names = names
        for source, run in self._read([source for source in sources if source not in self._known]):
            self._known[source] = run if isinstance(run, Problem) else self._enter(source, run)
        self._known = {source: self._known[source] for source in sources}
        self.problems = [found for found in self._known.values() if isinstance(found, Problem)]
        # A run's local file comes last and so wins: it has the reasons that the history leaves out.
        # A top-up is no measurement of its own, since most of its trials are those of an earlier run.
        entries = [found for found in self._known.values() if isinstance(found, RunEntry) and not found.run.top_up]
        in_history = {entry.run.id for entry in entries if entry.source.recorded}
        by_id = {entry.run.id: structs.replace(entry, recorded=entry.run.id in in_history) for entry in entries}
        self.entries = sorted(by_id.values(), key=lambda entry: (entry.run.started.timestamp(), entry.run.id))
        self.by_slug = {slug(entry.run.id): entry for entry in self.entries}
        held_out = held_out_names(self.selections().values(), self._ever_held_out)
        self._ever_held_out |= held_out
        if held_out != self.held_out:
            self._shown.clear()
        self.held_out, self._refreshed_for = held_out, self.project
        return True

    def selections(self) -> dict[str, Selection]:
        """Return today's cases, or none if the suites cannot be loaded, which is no reason to withhold past runs."""
        try:
            return self.project.selections
        except ProctorError:
            return {}

    def whole(self, entries: Sequence[RunEntry]) -> list[Run]:
        """Return these entries' runs with their cases and findings."""
        runs = {entry.source: self._whole.get(entry.source) for entry in entries}
        for source, run in self._read([source for source, run in runs.items() if run is None]):
            if isinstance(run, Problem):
                raise SetupError(run)
            runs[source] = self._keep(source, run)
        return [self._as_shown(entry.source, found) for entry in entries if (found := runs[entry.source])]

    def _as_shown(self, source: RunFile, run: Run) -> Run:
        shown = self._shown.get(source) or without_held_out(run, self.held_out)
        if source in self._whole:
            self._shown[source] = shown
        return shown

    def _enter(self, source: RunFile, run: Run) -> RunEntry:
        self._keep(source, run)
        self._ever_held_out.update(name_of(case.key) for suite in run.suites for case in suite.cases if case.held_out)
        suites = [_totals(run, suite, verdict) for suite, verdict in zip(run.suites, suite_verdicts(run), strict=True)]
        bare = structs.replace(run, findings=[], contrasts=[], causes=[], suites=[])
        answered = (run.rescored and started_at(run.rescored)) or run.started
        return RunEntry(bare, headline(run), suites, source, source.recorded, run.is_cut_short, answered)

    def _keep(self, source: RunFile, run: Run) -> Run:
        """Cache a whole run, and drop the oldest ones if the cache is full."""
        self._whole[source] = run
        self._cases_kept += sum(len(suite.cases) for suite in run.suites)
        while self._cases_kept > _CASES_KEPT and len(self._whole) > 2:
            oldest = next(iter(self._whole))
            dropped = self._whole.pop(oldest)
            self._shown.pop(oldest, None)
            self._cases_kept -= sum(len(suite.cases) for suite in dropped.suites)
        return run

    def _read(self, sources: list[RunFile]) -> Iterator[tuple[RunFile, Run | Problem]]:
        """Yield each file's run, or the problem that makes it unusable."""
        for source, run in self._decode(sources):
            if isinstance(run, Run) and not _adds_up(run):
                run = Problem("The file is damaged: its counts do not add up.", "Restore it from git, or delete it.")
            if isinstance(run, Problem):
                # From the project's root, since an export must not tell of this machine's folders.
                folder = HISTORY if source.recorded else self.project.store.folder.relative_to(self.project.root)
                run = structs.replace(run, file=Path(folder, source.name).as_posix())
            elif not self.keeps_text:
                run = without_text(run)
            yield source, run

    def _decode(self, sources: list[RunFile]) -> Iterator[tuple[RunFile, Run | Problem]]:
        recorded = {source.name: source for source in sources if source.recorded}
        history = copy(self._history)
        history.names, history.damaged = list(recorded), {}
        unread = history.damaged
        readable = (source for name, source in recorded.items() if name not in unread)

        def note_damage(error: SetupError) -> None:
            problem = error.problems[0]
            unread[Path(problem.file).name] = problem

        # The history yields the runs in the order of their names, and reports a damaged file in its place.
        for run in history.runs(note_damage):
            yield next(readable), run
        yield from ((recorded[name], problem) for name, problem in unread.items())
        for source in sources:
            if source.recorded:
                continue
            try:
                yield source, read_run(self.project.store.folder / source.name)
            except SetupError as error:
                yield source, error.problems[0]
