"""The board's pages. The server and the export both ask for them here."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import Any

from proctor.analysis import compare, sweep
from proctor.analysis.show import pair_of
from proctor.audit import report as audit_words
from proctor.audit.record import LAST_AUDIT, last_audit
from proctor.board import addresses, comparison, models_page
from proctor.board.case_list import given_labels, list_cases
from proctor.board.catalog import RunEntry, RunIndex
from proctor.board.charts import timeline
from proctor.board.findings import findings_of
from proctor.board.grid import case_grid
from proctor.board.judge_page import judge_standing
from proctor.board.panels import panel_title, read_panel
from proctor.board.rendering import render
from proctor.board.standings import Standing, direction_of, newest_run, standings_of, summary_sentence
from proctor.board.trends import Trend, find_trends
from proctor.board.trials import call_tables, in_pages
from proctor.board.unfinished import Unfinished, find_unfinished
from proctor.cases.selection import Selection
from proctor.errors import Problem, SetupError
from proctor.prompts.lookup import prompt_text
from proctor.redaction import redacted
from proctor.report import contrast, outline
from proctor.results.contrast import SideBySide
from proctor.results.run import CaseResult, Run
from proctor.results.trial import Trial
from proctor.store.trial_log import TrialLog

Page = Callable[[], str]
"""Renders a page's HTML when it is called."""

_LATEST_RUNS = 5
_AUDITED_CASES = 300
_CHART_RUNS = (40, 200)
_EDITED = "The case has changed or gone since this run, so the calls that it expected are not shown."


class Site:
    """The board for the runs that a catalog holds now. Unless that keeps their text, no page quotes a trial."""

    def __init__(self, catalog: RunIndex, *, served: bool) -> None:
        self.catalog = catalog
        self.served = served
        self.shows_text = catalog.keeps_text
        self.trends = {trend.title: trend for trend in find_trends(catalog.entries)}
        self._before = comparison.runs_before(catalog.entries)
        self._standings = cache(lambda title: standings_of(catalog, self.trends[title]))
        self._prompt = cache(lambda version: redacted(prompt_text(catalog.project, version.file, version.hash)))
        self._written = None if served else datetime.now(UTC)
        self.unfinished = find_unfinished(catalog.project.store, [])

    def follow_unfinished(self) -> None:
        """Look again at the runs that have not ended, which change too often to make a new site each time."""
        self.unfinished = find_unfinished(self.catalog.project.store, self.unfinished)

    def pages(self) -> Iterator[tuple[str, Page]]:
        """Yield every page that another links to, with its path.

        A run and its comparison are neighbours, so that an export reads the run only once.
        """
        yield "index.html", self.overview
        yield "runs.html", self.runs
        yield "compare.html", self.comparisons
        yield "models.html", self.models
        yield "judge.html", self.judge
        yield "audit.html", self.audit
        for file in self.catalog.project.config.board.panels:
            yield addresses.panel_page(file), partial(self.panel, file)
        for trend in self.trends.values():
            yield addresses.suite_page(trend.title), partial(self.suite, trend)
        unfinished = {addresses.run_page(one.run.id): partial(self.unfinished_run, one) for one in self.unfinished}
        yield from (self._run_pages | unfinished).items()

    @cached_property
    def _run_pages(self) -> dict[str, Page]:
        earlier: dict[str, list[RunEntry]] = {}
        for first, second in sorted(comparison.linked_pairs(self._before, list(self.trends.values()))):
            earlier.setdefault(second, []).append(self.catalog.by_slug[addresses.slug(first)])
        pages: dict[str, Page] = {}
        for entry in reversed(self.catalog.entries):
            pages[addresses.run_page(entry.run.id)] = partial(self.run, entry)
            for other in earlier.get(entry.run.id, ()):
                pages[addresses.compare_page(other.run.id, entry.run.id)] = partial(self.compare, other, entry)
        return pages

    def page(self, template: str, section: str, root: str = "", **values: Any) -> str:
        """Render a template inside the board's frame.

        `section` is the navigation link to highlight, and `root` the way from this page to the board's root.
        """
        project = self.catalog.project
        names = ["Runs", "Compare", "Models", "Judge", "Audit", *(["Label", "Review"] if self.served else [])]
        navigation = [("index.html", "Overview"), *((f"{name.lower()}.html", name) for name in names)]
        navigation += [(addresses.panel_page(file), panel_title(file)) for file in project.config.board.panels]
        frame = {"project": project.root.name, "navigation": navigation, "section": section, "root": root}
        return render(
            template, **frame, written=self._written, served=self.served, shows_text=self.shows_text, **values
        )

    def selections(self) -> dict[str, Selection]:
        return self.catalog.selections()

    def whole(self, *entries: RunEntry) -> list[Run]:
        return self.catalog.whole(entries)

    def _newest_first(self) -> list[RunEntry | Unfinished]:
        """Every run, whether or not it has ended. One that is being resumed is listed as running."""
        runs: dict[str, RunEntry | Unfinished] = {entry.run.id: entry for entry in self.catalog.entries}
        runs |= {one.run.id: one for one in self.unfinished}
        return sorted(runs.values(), key=lambda one: (one.run.started.timestamp(), one.run.id), reverse=True)

    def overview(self) -> str:
        standings: list[Standing] = [one for title in self.trends for one in self._standings(title)]
        newest = newest_run(self.catalog.entries)
        since = newest.run.started.timestamp() if newest else 0
        return self.page(
            "overview",
            "index.html",
            unfinished=[one for one in self.unfinished if one.is_running or one.run.started.timestamp() >= since],
            newest=newest,
            found=findings_of(*self.whole(newest)) if newest else None,
            standings=sorted(standings, key=lambda standing: bool(standing.past)),
            summary=summary_sentence(standings),
            latest=self._newest_first()[:_LATEST_RUNS],
            problems=self.catalog.problems,
        )

    def runs(self) -> str:
        return self.page("runs", "runs.html", entries=self._newest_first(), problems=self.catalog.problems)

    def suite(self, trend: Trend) -> str:
        points = trend.points
        grid = case_grid(self.catalog, points)
        timelines = {f"Last {count}": timeline(points[-count:]) for count in _CHART_RUNS if count < len(points)}
        return self.page(
            "suite",
            "index.html",
            "../",
            trend=trend,
            standing=self._standings(trend.title)[0],
            timelines=timelines | {"All": timeline(points)},
            grid=grid,
            columns=[
                (addresses.run_page(point.run.id), f"{point.run.started:%Y-%m-%d %H:%M}") for point in grid.points
            ],
            problems=self.catalog.problems,
        )

    def has_trials(self, entry: RunEntry) -> bool:
        """Say whether a run's transcripts are on this machine, and may be shown."""
        is_local = not entry.source.recorded
        return self.shows_text and is_local and (self.catalog.project.store.folder / f"{entry.run.id}.db").is_file()

    def run(self, entry: RunEntry) -> str:
        [run] = self.whole(entry)
        cases = run.cases
        listing = list_cases(run)
        has_trials = self.has_trials(entry)
        files = None
        if has_trials and not self.served and listing.rows:
            files = [f"../{addresses.trials_file(run.id, part)}" for part in range(listing.rows[-1].part + 1)]
        return self.page(
            "run",
            "runs.html",
            "../",
            entry=entry,
            run=run,
            earlier=self._before.get(run.id),
            spending=outline.spending(run),
            found=findings_of(run),
            groups=[part for one in run.findings for part in contrast.parts_of(one, run, cases) if part.contrast],
            notes=list(filter(None, [*outline.closing_notes(run), outline.bills_by_role(run)])),
            trends=self.trends,
            listing=listing,
            has_trials=has_trials,
            trials_address=f"../trials/{addresses.slug(run.id)}" if has_trials else None,
            files=files,
            given_labels=given_labels,
        )

    def unfinished_run(self, unfinished: Unfinished) -> str:
        """`--resume` goes on with a command's last run, so it is offered for no earlier one."""
        last = next(one for one in self._newest_first() if one.run.command == unfinished.run.command)
        return self.page("unfinished", "runs.html", "../", unfinished=unfinished, is_last=last is unfinished)

    def trials(self, run: Run, case: CaseResult, log: TrialLog, only_page: int | None = None) -> list[str]:
        """Render the pages of a case's trials, or just one. The run page loads them when the case is opened."""
        trials = list(log.trials(case.key))
        pages = in_pages(trials)
        numbers = range(len(pages) or 1) if only_page is None else [only_page]
        is_troubled = 0 in numbers and case.status != "passed"
        pair = pair_of([*trials, *log.kept_trials(case.key)], run) if is_troubled else None
        return [self._page_of_trials(case, pages, number, None if number else pair) for number in numbers]

    def _page_of_trials(self, case: CaseResult, pages: list[list[Trial]], page: int, pair: SideBySide | None) -> str:
        """The expected calls come from the suite, so they are shown only if the case has not been edited since."""
        selection = self.selections().get(case.key)
        if selection and selection.hash != case.hash:
            selection = None
        shown = pages[page] if page < len(pages) else []
        checked_calls = any(
            check.check in ("calls", "calls_any", "never_calls") for trial in shown for check in trial.checks
        )
        return render(
            "trials",
            case=case,
            movement=outline.movement(case),
            remark=_EDITED if checked_calls and not selection else "",
            trials=[(trial, call_tables(selection, trial) if selection else []) for trial in shown],
            pair=pair,
            page=page,
            pages=len(pages),
        )

    def comparisons(self) -> str:
        entries = self.catalog.entries[::-1]
        pairs = [(self._before[entry.run.id], entry) for entry in entries if entry.run.id in self._before]
        return self.page("comparisons", "compare.html", entries=entries, pairs=pairs)

    def compare(self, first: RunEntry, second: RunEntry) -> str:
        a, b = self.whole(first, second)
        try:
            result = compare.compare(a, b)
            moved = comparison.moved_cases(result, a, b)
            found = {"result": result, "moved": moved, "left_out": compare.left_out(result)}
            found |= {"answer": compare.answer(result.difference), "direction_of": direction_of}
        except SetupError:
            found = {"result": None}
        diffs = list(comparison.prompt_diffs(first, second, self._prompt))
        return self.page("compare", "compare.html", "../", first=first, second=second, diffs=diffs, **found)

    def models(self) -> str:
        sweeps = models_page.latest_sweeps(self.catalog)
        failovers = models_page.failovers_by_day(self.catalog.entries)
        return self.page("models", "models.html", sweeps=sweeps, columns=sweep.COLUMNS, failovers=failovers)

    def judge(self) -> str:
        project = self.catalog.project
        try:
            standing = judge_standing(project)
        except SetupError as error:
            # What is wrong with a sheet may quote it.
            problems = list(error.problems)
            if not self.shows_text:
                problems = [Problem("`proctor lint` says why.", file=problem.file) for problem in problems]
            return self.page("judge", "judge.html", standing=None, problems=problems)
        bar = project.config.calibration.agreement
        return self.page("judge", "judge.html", standing=standing, bar=bar, problems=[])

    def audit(self) -> str:
        """The last audit. Making one runs the project's fixtures, which looking at a page must not."""
        try:
            found, problems = last_audit(self.catalog.project.root), []
        except SetupError:
            found, problems = None, [Problem("`proctor audit` writes it again.", file=LAST_AUDIT)]
        if found is None:
            return self.page("audit", "audit.html", audit=None, problems=problems)
        selections = self.selections().values()
        found = redacted(found.without(self.catalog.held_out))
        found = found if self.shows_text else found.without_text()
        today = {(item.name, item.hash) for item in selections}
        return self.page(
            "audit",
            "audit.html",
            audit=found,
            tools=sorted(found.tools, key=lambda tool: not audit_words.tool_remark(tool)),
            weak=[case for case in found.cases if any(audit_words.misses(case))],
            edited=sum((case.name, case.hash) not in today for case in found.cases),
            words=audit_words,
            most=_AUDITED_CASES,
            problems=[],
        )

    def panel(self, file: str) -> str:
        project = self.catalog.project
        panel = read_panel(project.root, file, project.config.board.panels)
        return self.page("panel", addresses.panel_page(file), "../", panel=panel, file=file)
