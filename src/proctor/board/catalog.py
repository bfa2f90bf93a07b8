"""Every run that the board shows, recorded or local. Only their totals stay in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path

from msgspec import Struct, structs

from proctor.baselines.history import history_of
from proctor.baselines.publishable import without_text
from proctor.board.addresses import slug
from proctor.cases.suite_files import find_suite_files
from proctor.errors import Problem, SetupError
from proctor.files.layout import HISTORY
from proctor.project.project import Project
from proctor.report.outline import headline
from proctor.results.findings import Finding
from proctor.results.run import Run, SuiteResult, Verdict
from proctor.store.runs import read_run
from proctor.verdict.decide import decide
from proctor.verdict.suites import MAX_ERROR_SHARE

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
    complete: bool
    """False if errors or a stop left out too much for the score to be set against another route's."""


class RunEntry(Struct):
    """What the board keeps in memory of one run."""

    run: Run
    """Without its findings and suites."""
    headline: str
    suites: list[SuiteTotals]
    source: RunFile
    recorded: bool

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


def stamp_of(path: Path) -> tuple[int, int] | None:
    """Return a file's time and size, which tell whether it has changed, or None if it is missing."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size


def _concerns(finding: Finding, suite: SuiteResult, keys: set[str]) -> bool:
    """Say whether a finding counts against a suite, whose cases have these keys."""
    if finding.kind == "floor":
        # A finding that was stored with no suites is known by the suite's own figures.
        return suite.name in finding.suites if finding.suites else (suite.mean or 0) < (suite.floor or 0)
    if finding.kind == "errors":
        return suite.trials.errored > 0
    if finding.kind == "bar" and any(key.startswith(f"{suite.name}/") for key in finding.cases):
        return True  # a case that was removed is no longer among the keys
    return not finding.cases or not keys.isdisjoint(finding.cases)


def _verdicts(run: Run) -> list[Verdict]:
    """Give each suite the run's verdict, leaving out the findings on other suites.

    If that leaves no suite with the run's own verdict, they all get it.
    """
    verdicts = []
    for suite in run.suites:
        keys = {case.key for case in suite.cases}
        verdicts.append(decide([finding for finding in run.findings if _concerns(finding, suite, keys)]))
    return verdicts if run.verdict in verdicts else [run.verdict] * len(verdicts)


def _totals(run: Run, suite: SuiteResult, verdict: Verdict) -> SuiteTotals:
    models: Counter[str] = Counter()
    for names, cases in Counter([case.model for case in suite.cases if case.model]).items():
        models.update(dict.fromkeys(names.split(", "), cases))  # a case that failed over names several
    judge = run.judge.version if run.judge and any(case.judged for case in suite.cases) else None
    model = max(models, key=lambda name: models[name], default="")
    few_errors = suite.trials.errored <= MAX_ERROR_SHARE * sum(structs.astuple(suite.trials))
    complete = few_errors and all(case.rounds for case in suite.cases)
    return SuiteTotals(structs.replace(suite, cases=[]), len(suite.cases), verdict, judge, model, complete)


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
    """The project's runs, kept up to date by `refresh`. Without `keeps_text`, each is as the history would have it."""

    def __init__(self, project: Project, *, keeps_text: bool = True) -> None:
        self.project = project
        self.keeps_text = keeps_text
        self._known: dict[RunFile, RunEntry | Problem] = {}
        self._whole: dict[RunFile, Run] = {}
        self._cases_kept = 0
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
        if set(sources) == self._known.keys() and names == self.suite_names:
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
        return True

    def whole(self, entries: Sequence[RunEntry]) -> list[Run]:
        """Return these entries' runs with their cases and findings."""
        runs = {entry.source: self._whole.get(entry.source) for entry in entries}
        for source, run in self._read([source for source, run in runs.items() if run is None]):
            if isinstance(run, Problem):
                raise SetupError(run)
            runs[source] = self._keep(source, run)
        return [found for entry in entries if (found := runs[entry.source])]

    def _enter(self, source: RunFile, run: Run) -> RunEntry:
        self._keep(source, run)
        suites = [_totals(run, suite, verdict) for suite, verdict in zip(run.suites, _verdicts(run), strict=True)]
        return RunEntry(structs.replace(run, findings=[], suites=[]), headline(run), suites, source, source.recorded)

    def _keep(self, source: RunFile, run: Run) -> Run:
        """Cache a whole run, and drop the oldest ones if the cache is full."""
        self._whole[source] = run
        self._cases_kept += sum(len(suite.cases) for suite in run.suites)
        while self._cases_kept > _CASES_KEPT and len(self._whole) > 2:
            dropped = self._whole.pop(next(iter(self._whole)))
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
