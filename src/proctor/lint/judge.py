"""Rules that keep the judge's scores comparable, and its verdicts disinterested."""

from collections.abc import Iterator

from proctor.baselines.history import history_of
from proctor.errors import Problem, SetupError
from proctor.models.settings import RoleTable, split_route
from proctor.project.project import Project

_ROLE = ("roles", "judge")


def judge_problems(project: Project) -> Iterator[Problem]:
    """Check the judge's role and version, if any case uses the judge."""
    table, document = project.config.table, project.document
    judged = [item for item in project.selections.values() if item.case.is_judged]
    if not judged or table.problems(["judge"]):  # Those have their own messages.
        return
    routes = table.routes("judge")
    if len(routes) > 1 and not project.config.judge.failover:
        routes = routes[:1]
        fix = "Remove the later routes, or set failover = true under [judge] to let another model's scores count."
        yield document.problem(_ROLE, "The judge will use only its first route.", fix, warning=True)
    for role in sorted({item.role or "agent" for item in judged} & table.roles.keys()):
        for route in routes:
            yield from _self_judging(project, route, role)
    yield from _changed_policy(project)


def _self_judging(project: Project, judge: str, role: str) -> Iterator[Problem]:
    table = project.config.table
    for tested in table.routes(role):
        if split_route(tested)[1] == split_route(judge)[1]:
            # Two servers may well use one name, such as "default", for different models.
            sure = _server(table, tested) == _server(table, judge)
            verb = "is" if sure else "may be"
            yield project.document.problem(
                _ROLE,
                f'The judge, {judge}, {verb} the model under test: the role "{role}" has {tested}.',
                "Give the judge another model, since a model favours its own answers.",
                warning=not sure,
            )


def _server(table: RoleTable, route: str) -> str | None:
    provider = table.provider(split_route(route)[0])
    return provider.function or (provider.base_url or "").rstrip("/").removesuffix("/v1") or provider.protocol


def _changed_policy(project: Project) -> Iterator[Problem]:
    """Report a judge that has changed since a recorded run while its version has not."""
    try:
        policy = project.judge().policy
    except SetupError as error:
        yield from error.problems
        return
    highest = policy.version
    for run in history_of(project):
        if run.judge is None:
            continue
        highest = max(highest, run.judge.version)
        if run.judge.version == policy.version:
            if run.judge.hash != policy.hash:
                moved = run.judge.route != policy.route
                what = f"its model was {run.judge.route}" if moved else "its prompt, rubrics or settings differ"
                yield project.document.problem(
                    _ROLE if moved else ("judge",),
                    f"The judge has changed since run {run.id} was recorded with version {policy.version}: {what}.",
                    f"Set version = {highest + 1} under [judge], then renew the baseline: proctor rescore --record",
                )
            # This rule held when that run was recorded, so the older ones agree with it.
            return
