"""`sweep`: the same cases on every model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from proctor.cases.selection import SuitePlan
from proctor.errors import RunStopped, SetupError
from proctor.files.io import decode_stored, read_bytes, write_whole
from proctor.files.layout import CONFIG
from proctor.lint.suites import testing_roles
from proctor.models.spending import total_uses
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Run, SuiteResult, SweepNotes, TrialCounts
from proctor.results.trial import Outcome
from proctor.runner.record import save
from proctor.runner.request import RunRequest, what_is_measured
from proctor.runner.resume import Start
from proctor.runner.run import USUAL_ROUNDS, conclude
from proctor.runner.session import begin, load_project, open_session, trial_workers
from proctor.text.display import one_line, table
from proctor.text.wording import counted, dollars
from proctor.transcripts.transcript import ModelUse
from proctor.verdict.suites import MAX_ERROR_SHARE

FORMAT = 1
COLUMNS = ["route", "score", "margin", "1,000 trials", "latency", "passed"]


class Cell(Struct):
    """One suite on one route."""

    suite: str
    mean: float | None
    margin: float | None
    trials: TrialCounts
    cost: float | None
    """Dollars a trial, without the judge and the simulated user. None is unknown."""
    latency: float | None
    """The median trial, in seconds."""
    complete: bool
    """False if errors or a stop left out too many trials for the mean to be compared with another route's."""


class RouteResult(Struct):
    route: str
    run: str | None = None
    """The id of its stored run."""
    suites: list[Cell] = []
    error: str | None = None


class Sweep(Struct, kw_only=True):
    format: int = FORMAT
    routes: list[RouteResult]
    left_out: list[str]
    """Suites whose agent never called the route that it was given, so that their scores are of no route."""
    uses: list[ModelUse]

    @property
    def exit_code(self) -> int:
        """A weak model is a finding, not a failure."""
        return 3 if any(route.error for route in self.routes) else 0


class _SweepState(Struct, kw_only=True):
    """The last sweep, as far as it got."""

    format: int = FORMAT
    request: RunRequest
    routes: list[str]
    starts: dict[str, Start] = {}
    uses: dict[str, list[ModelUse]] = {}
    skipped: dict[str, list[str]] = {}
    """The suites that were known to be left out when a route began."""
    is_complete: bool = False
    """Every route was measured, so there is nothing to resume."""


def _every_route(project: Project) -> list[str]:
    config, for_testing = project.config, testing_roles(project)
    routes = [route for role in config.roles if role not in for_testing for route in config.table.routes(role)]
    if not routes:
        fix = 'Add agent = ["provider:model", ...] under [roles], or give --route provider:model.'
        raise SetupError.of("No role has a model that an agent could run on.", fix, CONFIG)
    return routes


def _plan(project: Project, path: Path, request: RunRequest, routes: Sequence[str]) -> _SweepState:
    wanted = what_is_measured(request)
    if request.resume and path.exists():
        plan = decode_stored(read_bytes(path), _SweepState, FORMAT, str(path))
        is_the_same = wanted in (plan.request, RunRequest()) and set(routes or plan.routes) == set(plan.routes)
        if not plan.is_complete:
            if not is_the_same:
                raise SetupError.of("Cannot resume: the last sweep had other options.", "Give just --resume.")
            return plan
        if is_the_same:  # replaying it would say nothing of the agent as it is now
            wanted, routes = structs.replace(plan.request, record=request.record), plan.routes
    if problems := structs.replace(project.config.table, roles={r: r for r in routes}).problems() if routes else []:
        raise SetupError.of(problems[0].message, problems[0].fix)
    return _SweepState(request=wanted, routes=list(dict.fromkeys(routes or _every_route(project))))


async def sweep(
    project: Project, request: RunRequest, routes: Sequence[str] = (), on_progress: OnProgress | None = None
) -> Sweep:
    """Run the suites on each of `routes`, or else on every route of every role that may serve an agent."""
    path = project.store.sweep_file
    async with load_project(project) as loaded:
        loaded.catalog.require_readable()
        project = loaded.project
    plan = _plan(project, path, request, routes)
    request = structs.replace(plan.request, concurrency=request.concurrency)
    suites = project.select(request.suites or list(project.suites), smoke=request.smoke, narrowing=request.narrowing)
    projects = {route: project.on_route(route, suites) for route in plan.routes}
    for each in projects.values():  # opening a session lints, and no route may be paid for before another is refused
        async with open_session(each, "sweep", request):
            pass

    results, left_out = [], set[str]()
    for route in plan.routes:
        async with open_session(projects[route], "sweep", request) as session:
            ledger = session.loaded.share.ledger
            for use in (use for other, uses in plan.uses.items() if other != route for use in uses):
                ledger.charge(use)
            try:
                if route not in plan.starts:
                    ledger.check()
            except RunStopped as stop:
                results.append(RouteResult(route, error=f"Not run. {stop}"))
                continue
            skipped = plan.skipped.setdefault(route, sorted(left_out))
            wanted = [suite for suite in suites if suite.name not in skipped]
            measurement = await begin(
                replace(session, resumed=plan.starts.get(route)), wanted, on_progress, trial_workers(session)
            )
            trials = measurement.trials
            plan.starts[route] = measurement.start
            write_whole(path, msgspec.json.encode(plan))
            rounds = measurement.rounds(USUAL_ROUNDS)
            await trials.make_rounds(rounds)
            plan.uses[route] = trials.uses
            write_whole(path, msgspec.json.encode(plan))

            outcomes = trials.by_case()
            left_out |= {suite.name for suite in wanted if _ignored(route, suite, outcomes)}
            measurement = replace(measurement, suites=[suite for suite in wanted if suite.name not in left_out])
            if not measurement.suites:
                raise RunStopped(f"There is nothing to compare. {ignored_note(sorted(left_out))}")
            run = await conclude(measurement, rounds)
            planned = {suite.name: sum(rounds[case.key] for case in suite.cases) for suite in run.suites}
            incomplete = [suite.name for suite in run.suites if not _is_complete(suite, planned[suite.name])]
            run.sweep = SweepNotes(next(iter(plan.starts.values())).id, plan.routes, incomplete)
            save(measurement, run)
            results.append(_result(route, run))
    uses = total_uses(use for uses in plan.uses.values() for use in uses)
    plan.is_complete = not any(result.error for result in results)
    write_whole(path, msgspec.json.encode(plan))
    return Sweep(routes=results, left_out=sorted(left_out), uses=uses)


def _ignored(route: str, suite: SuitePlan, outcomes: dict[str, list[Outcome]]) -> bool:
    """An agent with a model of its own would score the same on every route, as if they were all as good."""
    made = [outcome for item in suite.selections for outcome in outcomes[item.key]]
    answered = any(outcome.status != "errored" and not outcome.crashed for outcome in made)
    return answered and not any(use.route == route for outcome in made for use in outcome.uses)


def ignored_note(suites: list[str]) -> str:
    return (
        f"In {', '.join(suites)} the agent never called the model that it was given. "
        "An agent function takes it from its context: context.model()."
    )


def _is_complete(suite: SuiteResult, planned: int) -> bool:
    scored = suite.trials.passed + suite.trials.failed
    return all(case.rounds for case in suite.cases) and scored >= (1 - MAX_ERROR_SHARE) * planned


def cell_of(run: Run, suite: SuiteResult) -> Cell:
    """A suite's figures in a route's stored run."""
    if run.sweep:
        complete = suite.name not in run.sweep.incomplete
    else:  # the record does not say how many trials were planned
        complete = not run.is_cut_short and _is_complete(suite, sum(structs.astuple(suite.trials)))
    return Cell(suite.name, suite.mean, suite.margin, suite.trials, suite.trial_cost, suite.latency, complete)


def why_incomplete(run: Run) -> str:
    """What stopped a route's run, or else its first error that may be shown."""
    stops = (finding.text for finding in run.findings if finding.kind == "stopped")
    errors = (case.error for case in run.cases.values() if case.error and not case.held_out)
    return next(chain(stops, errors), "Too many of its trials errored.")


def _result(route: str, run: Run) -> RouteResult:
    cells = [cell_of(run, suite) for suite in run.suites]
    return RouteResult(route, run.id, cells, None if all(cell.complete for cell in cells) else why_incomplete(run))


def rank(cell: Cell) -> tuple[bool, float]:
    """Sorts the best route first, and those that are incomplete last."""
    return not cell.complete, -(cell.mean or 0)


def row_of(route: str, cell: Cell) -> list[str]:
    """The text under each of `COLUMNS`."""
    scored = cell.trials.passed + cell.trials.failed
    if not scored:
        cost = "-"
    elif cell.cost is None:
        cost = "unknown"
    else:
        cost = dollars(1000 * cell.cost)
    passed = f"{cell.trials.passed:,}/{scored:,}"
    if cell.trials.errored:
        passed += f", {cell.trials.errored:,} errored"
    if not cell.complete:
        passed += ", incomplete"
    return [
        one_line(route, 60),
        "-" if cell.mean is None else f"{cell.mean:.2f}",
        "-" if cell.margin is None else f"±{cell.margin:.2f}",
        cost,
        "-" if cell.latency is None else f"{cell.latency:.2f} s",
        passed,
    ]


def render(result: Sweep) -> str:
    by_suite: dict[str, list[tuple[str, Cell]]] = {}
    for route in result.routes:
        for cell in route.suites:
            by_suite.setdefault(cell.suite, []).append((route.route, cell))
    lines = []
    for suite, cells in by_suite.items():
        cells.sort(key=lambda item: rank(item[1]))
        lines += [one_line(suite), *table([COLUMNS, *(row_of(*item) for item in cells)]), ""]
    lines += [f"ERROR  {one_line(f'{route.route}: {route.error}', 600)}" for route in result.routes if route.error]
    if result.left_out:
        lines.append(one_line(f"Left out. {ignored_note(result.left_out)}", 600))
    costs = [use.cost for use in result.uses]
    spent = "cost unknown" if None in costs else dollars(sum(filter(None, costs)))
    lines.append(f"{counted(sum(use.live_calls for use in result.uses), 'request')}, {spent}")
    measured = [route for route in result.routes if route.run and not route.error]
    if len(measured) > 1:
        first, second = measured[:2]
        pair = f"{one_line(first.route)} with {one_line(second.route)}"
        lines.append(f"Compare {pair}, case by case: proctor compare {first.run} {second.run}")
    return "\n".join(lines)
