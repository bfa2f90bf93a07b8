"""Everything that can be found wrong with a project without calling a model."""

from collections.abc import Callable

from proctor.agents.protocol import Agent
from proctor.errors import Problem
from proctor.lint.agents import agent_problems
from proctor.lint.calibration import calibration_problems
from proctor.lint.cases import case_problems
from proctor.lint.judge import judge_problems
from proctor.lint.suites import role_problems, suite_problems
from proctor.project.project import Project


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
        from proctor.lint.contract import binding_problems, contract_problems

        problems += contract_problems(project) if advice else binding_problems(project)
    if advice:
        from proctor.lint.advice import suite_advice
        from proctor.lint.prompt_leaks import prompt_leaks

        problems += [*suite_advice(project), *prompt_leaks(project)]
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.warning, problem.file, problem.line or 0))
