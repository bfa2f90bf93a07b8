"""Rules that need the agent: it loads, and it has the tools that the cases name."""

from collections.abc import Callable, Iterator

from msgspec import structs

from proctor.agents.loading import list_tools
from proctor.agents.protocol import Agent
from proctor.agents.tools import Tool
from proctor.cases import Call, Case, Selection
from proctor.errors import Problem, SetupError, suggest
from proctor.lint.cases import located_expects
from proctor.lint.expects import Fault
from proctor.project.config import CONFIG
from proctor.project.project import Project

_Mention = tuple[tuple[str | int, ...], str, str | Call]


def _mentions(case: Case) -> Iterator[_Mention]:
    """Each place where a case names a tool, and under which key."""
    for path, expect in located_expects(case):
        for key, calls in (
            ("calls", expect.calls),
            ("never_calls", expect.never_calls),
            ("only_tools", expect.only_tools),
        ):
            for index, call in enumerate(calls or ()):
                yield (*path, key, index), key, call
        for tool in expect.max_calls or ():
            yield (*path, "max_calls", tool), "max_calls", tool
    for tool in case.stubs or ():
        yield ("stubs", tool), "stubs", tool


def _faults(selection: Selection, agent: Agent, tools: dict[str, Tool] | None) -> Iterator[Fault]:
    name, case = selection.agent, selection.case
    for key, used in (("stubs", case.stubs), ("approvals", case.approvals)):
        if used and key not in agent.supports:
            yield (key,), f'agent "{name}" cannot take {key}, so they would be ignored.', "See the docs on fixtures."
    for path, key, call in _mentions(case):
        tool = call if isinstance(call, str) else call.tool
        if tools is None:
            fix = f'Add tools = "module:TOOLS" under [agents.{name}], so that a misspelt name cannot pass.'
            yield path[:-1], f'{key} names tools, but those of agent "{name}" are unknown.', fix
        elif tool not in tools:
            why = "can never pass" if key == "calls" else "can never fail"
            fix = f"{suggest(tool, tools, 'tools')} A check on a tool that does not exist {why}."
            yield path, f'{key} names "{tool}", which is not a tool of agent "{name}".', fix
        elif isinstance(call, Call) and (known := tools[tool].parameters) is not None:
            for argument in call.args.keys() - known:
                message = f'{key} names the argument "{argument}", which "{tool}" does not take.'
                yield (*path, "args", argument), message, suggest(argument, known, "arguments")


async def agent_problems(project: Project, get_agent: Callable[[str], Agent]) -> list[Problem]:
    problems = []
    for name, settings in project.config.agents.items():
        if not (selections := [item for item in project.selections.values() if item.agent == name]):
            continue
        try:
            project.prompt(name)
            agent = get_agent(name)
            listed = await list_tools(agent, settings)
        except SetupError as error:
            here = {"file": CONFIG, "line": project.document.line(("agents", name))}
            for problem in error.problems:
                message = f'agent "{name}": {problem.message}'
                problems.append(structs.replace(problem, message=message, **({} if problem.file else here)))
            continue
        tools = None if listed is None else {tool.name: tool for tool in listed}
        for selection in selections:
            for path, message, fix in _faults(selection, agent, tools):
                problems.append(project.origin(selection).problem(path, f"{selection.case.id}: {message}", fix))
    return problems
