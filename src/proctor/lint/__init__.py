"""Everything that can be found wrong with a project without calling a model."""

from collections import defaultdict
from collections.abc import Callable

from msgspec import structs

from proctor.agents.protocol import Agent
from proctor.calibration.problems import calibration_problems
from proctor.errors import Problem
from proctor.lint.agents import agent_problems
from proctor.lint.cases import case_problems
from proctor.lint.judge import judge_problems
from proctor.lint.suites import role_problems, suite_problems
from proctor.project.panels import panel_problems
from proctor.project.project import Project

MAX_REPEATS = 10


def _without_repeats(problems: list[Problem]) -> list[Problem]:
    """Keep the first few of each repeated problem, and say how many more there are.

    One slip in a suite's defaults is a problem of each of its cases, and must not bury the others.
    """
    places: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for index, problem in enumerate(problems):
        places[problem.file, problem.message.partition(": ")[2] or problem.message, problem.fix].append(index)
    kept = {}
    for indexes in places.values():
        for index in indexes[:MAX_REPEATS]:
            kept[index] = problems[index]
        if len(indexes) > MAX_REPEATS:
            last = indexes[MAX_REPEATS - 1]
            message = f"{problems[last].message} The same in {len(indexes) - MAX_REPEATS:,} more places."
            kept[last] = structs.replace(problems[last], message=message)
    return [kept[index] for index in sorted(kept)]


async def find_problems(project: Project, get_agent: Callable[[str], Agent], *, advice: bool = False) -> list[Problem]:
    """Every problem at once, in file order. `advice` adds the warnings that take time and never stop a run."""
    problems = [
        *project.loader.problems,
        *suite_problems(project),
        *role_problems(project),
        *case_problems(project),
        *judge_problems(project),
        *calibration_problems(project),
        *await agent_problems(project, get_agent),
    ]
    if project.config.lanes:  # after the agents are loaded, since their source files must be watched
        from proctor.ci.contract import binding_problems, contract_problems

        problems += contract_problems(project) if advice else binding_problems(project)
    if advice:
        from proctor.lint.advice import prompt_leaks, suite_advice  # no run waits for these

        problems += [*suite_advice(project), *prompt_leaks(project), *panel_problems(project)]
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: (problem.warning, problem.file, problem.line or 0))
    return _without_repeats(ordered)
