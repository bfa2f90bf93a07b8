"""Rules that need the agent: it loads, it has the tools that the cases name, and it can take what they give it."""

from collections.abc import Callable, Collection, Iterator

from msgspec import UNSET, structs

from proctor.agents.loading import list_tools
from proctor.agents.prompt_variables import values_of, variables
from proctor.agents.protocol import Agent
from proctor.agents.tools import AgentTool
from proctor.cases import Call, Case, Selection
from proctor.cases.content import attachment
from proctor.checks.arguments import ToolArgument
from proctor.checks.matchers import keys_named
from proctor.checks.tool_names import ToolMention, tool_mentions
from proctor.errors import Problem, SetupError, suggest
from proctor.files.layout import CONFIG
from proctor.lint.cases import located_expects
from proctor.lint.expects import LintFault
from proctor.project.project import Project

_NO_STUB = (
    "Stubs hold for a framework's own tools, for Python functions that `tools` names, "
    'and for a command or url that has supports = ["stubs"].'
)
_NO_APPROVALS = 'They are for a framework\'s agent, and for a command or url that has supports = ["approvals"].'


def _mentions(case: Case) -> Iterator[tuple[tuple[str | int, ...], ToolMention]]:
    """Each place where a case names a tool, after the path from the case to where the mention's own path starts."""
    for path, expect in located_expects(case):
        for mention in tool_mentions(expect):
            yield path, mention
    for tool in case.stubs or ():
        yield (), ToolMention(("stubs", tool), tool)


def _arguments_named(mention: ToolMention, known: Collection[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each argument that is named there, after the path to it."""
    item = mention.item
    if isinstance(item, Call | ToolArgument):
        yield from ((("args", argument), argument) for argument in dict.fromkeys(keys_named(item.args)))
    if isinstance(item, ToolArgument) and item.name is not None:
        yield ("name",), item.name if item.name in known else item.name.partition(".")[0]


def _tool_faults(selection: Selection, agent: Agent, tools: dict[str, AgentTool] | None) -> Iterator[LintFault]:
    name = selection.agent
    for start, mention in _mentions(selection.case):
        path, key, tool = start + mention.path, mention.path[0], mention.tool
        if tools is None:
            fix = f'Add tools = "module:TOOLS" under [agents.{name}], so that a misspelt name cannot pass.'
            yield LintFault(path[:-1], f'{key} names tools, but those of agent "{name}" are unknown.', fix)
        elif tool not in tools:
            only_forbids = key in ("never_calls", "only_tools", "max_calls") or getattr(
                mention.item, "if_called", False
            )
            why = f"A check on a tool that does not exist can never {'fail' if only_forbids else 'pass'}."
            fix = f"{suggest(tool, tools, 'tools')} {'The real tool would run.' if key == 'stubs' else why}"
            yield LintFault(path, f'{key} names "{tool}", which is not a tool of agent "{name}".', fix)
        elif key == "stubs" and not agent.can_stub(tools[tool]):
            yield LintFault(
                path, f'agent "{name}" cannot take a stub for "{tool}", so the real tool would run.', _NO_STUB
            )
        elif (known := tools[tool].parameters) is not None:
            for where, argument in _arguments_named(mention, known):
                if argument not in known:
                    message = f'{key} names the argument "{argument}", which "{tool}" does not take.'
                    yield LintFault((*path, *where), message, suggest(argument, known, "arguments"))


def _input_faults(project: Project, selection: Selection, agent: Agent, needed: set[str]) -> Iterator[LintFault]:
    name, case = selection.agent, selection.case
    if case.approvals and "approvals" not in agent.supports:
        yield LintFault(
            ("approvals",), f'agent "{name}" cannot take approvals, so they would be ignored.', _NO_APPROVALS
        )
    for index, file in enumerate(case.files or ()):
        if not agent.can_read(attachment(project.root, file)):
            fix = (
                "A prompt takes text, and a framework's agent images and PDFs too. A function gets any file. "
                'A plain program needs the fixture proctor.testing:folder, and folder = "{{fixture.path}}".'
            )
            yield LintFault(("files", index), f'agent "{name}" cannot be given "{file}".', fix)
    if needed:
        path: tuple[str | int, ...]
        if case.turns:
            first, path = case.turns[0].input, ("turns", 0, "input")
        else:
            first = case.input
            path = () if first is UNSET else ("input",)
        given = values_of(first).keys()
        for variable in sorted(needed - given):
            fix = suggest(variable, map(str, given), "keys") if isinstance(first, dict) else "Make it a mapping."
            yield LintFault(path, f'its input lacks "{variable}", which the prompt of agent "{name}" needs.', fix)


async def agent_problems(project: Project, get_agent: Callable[[str], Agent]) -> list[Problem]:
    """Load each agent that has cases, and check those cases against it."""
    problems = []
    for name, settings in project.config.agents.items():
        selections = [item for item in project.selections.values() if item.agent == name]
        if not selections:
            continue
        # Asking a program or a server for its tools takes time, and needs it to be up.
        names_tools = any(next(_mentions(selection.case), None) for selection in selections)
        is_outside = settings.command or settings.url or settings.mcp
        try:
            prompt = project.prompt(name)
            agent = get_agent(name)
            listed = await list_tools(agent, settings) if names_tools or not is_outside else None
        except SetupError as error:
            here = {"file": CONFIG, "line": project.document.line(("agents", name))}
            for problem in error.problems:
                message = f'agent "{name}": {problem.message}'
                problems.append(structs.replace(problem, message=message, **({} if problem.file else here)))
            continue
        tools = None if listed is None else {tool.name: tool for tool in listed}
        needed = variables(prompt or "") if settings.is_only_a_prompt else set()
        for selection in selections:
            faults = *_tool_faults(selection, agent, tools), *_input_faults(project, selection, agent, needed)
            for path, message, fix in faults:
                problems.append(project.origin(selection).case_problem(selection.case.id, path, message, fix))
    return problems
