"""Finds the agents in a folder's Python code, and tells them from their parts."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from proctor.discovery import python_frameworks as frameworks
from proctor.discovery import python_functions as functions
from proctor.discovery.found import SERVED_OVER_HTTP, FoundAgent
from proctor.discovery.python_code import Code, Function, Symbol, Value
from proctor.discovery.python_frameworks import construction_of
from proctor.discovery.python_modules import Module
from proctor.discovery.python_setup import Candidate, describe
from proctor.discovery.python_tools import Toolbox

_LEADS = re.compile(r"triage|root|main|orchestrat|supervisor|coordinator|manager|router")


def python_agents(code: Code, wanted: tuple[str, str] | None = None) -> list[FoundAgent]:
    """The agents that no other one leads to. With `wanted`, a file and a name, just what is there."""
    files = [PurePosixPath(wanted[0])] if wanted else code.modules.near_a_model()
    modules = [module for file in files if (module := code.modules.parse(file))]
    candidates = [each for module in modules for each in _candidates_in(code, module, is_wanted=bool(wanted))]
    if wanted:
        return [found for found in map(describe, candidates) if found.attribute == wanted[1]]

    found = _with_scripts(code, modules, [each for each in candidates if not each.needs_arguments])
    if all(each.obstacle for each in found):  # its arguments are then left for the user to give
        builders = _without_members(_each_once([each for each in candidates if each.needs_arguments]))
        found += map(describe, builders)
    return found


def _outermost(candidates: list[Candidate]) -> dict[Candidate, FoundAgent]:
    agents = _without_members(_each_once([each for each in candidates if each.construction]))
    found = {each: describe(each) for each in agents}
    runnable = [each for each in agents if not found[each].obstacle]

    def adds_something(turn: Candidate) -> bool:
        """One that an agent calls is a part of that, and one that only runs an agent is the same agent."""
        only_runs_one = sum(map(turn.leads_to, agents)) == 1 and any(map(turn.leads_to, runnable))
        return not only_runs_one and not any(agent.leads_to(turn) for agent in agents)

    turns = {each: describe(each) for each in candidates if not each.construction and adds_something(each)}
    kept = _without_members([each for each in turns if not turns[each].obstacle])
    return found | {each: turns[each] for each in turns if each in kept or turns[each].obstacle}


def _with_scripts(code: Code, modules: list[Module], candidates: list[Candidate]) -> list[FoundAgent]:
    """Add the modules that ask a model, and have no part in an agent that can be called."""
    outermost = _outermost(candidates)
    runnable = [each for each, found in outermost.items() if not found.obstacle]
    covered = {each.symbol.module for each in runnable}
    covered |= {value.scope.module for each in runnable for value in each.reached}
    scripts = {module: script for module in modules if module not in covered and (script := _script(code, module))}
    found = []
    for each, agent in outermost.items():
        script = scripts.get(each.symbol.module)
        # A script that is given its input is a better way in than a part of it that cannot be imported.
        if each in runnable or (each.symbol.module not in covered and (not script or script.obstacle)):
            found.append(agent)
    explained = {agent.file for agent in found}
    return found + [script for script in scripts.values() if script.file not in explained]


def _candidates_in(code: Code, module: Module, *, is_wanted: bool) -> Iterator[Candidate]:
    top = code.top(module)
    for name, bound in list(top.bindings.items()):
        is_own = isinstance(bound[-1][1], ast.expr | Function | ast.ClassDef)
        if not (is_own or is_wanted) or not name.isidentifier() or not (value := code.look_up(name, top)):
            continue
        symbol = Symbol(module, name)
        if construction := construction_of(code, value):
            yield Candidate(code, symbol, value, construction)
        elif isinstance(value.node, Function):
            yield from _function_candidate(Candidate(code, symbol, value), is_wanted=is_wanted)
        elif isinstance(value.node, ast.ClassDef) and value.node is bound[-1][1]:
            for method in value.node.body:
                if isinstance(method, Function) and (method.name == "__call__" or method.name[0] != "_"):
                    candidate = Candidate(
                        code, symbol, Value(method, code.scope_in(value)), owner=value, method=method.name
                    )
                    yield from _function_candidate(candidate, is_wanted=is_wanted)


def _function_candidate(candidate: Candidate, *, is_wanted: bool) -> Iterator[Candidate]:
    """Yield it as a function that builds an agent, or as one that takes a turn, or not at all."""
    code, function = candidate.code, candidate.value.node
    assert isinstance(function, Function)
    result = code.result_of(candidate.value)
    if result and (construction := construction_of(code, result)):
        yield replace(candidate, construction=construction, is_called=True)
    elif functions.signature_of(function) and (
        is_wanted or any(functions.asks_a_model(code, value) for value in code.reach(candidate.value))
    ):
        yield candidate


def _each_once(agents: list[Candidate]) -> list[Candidate]:
    """Of the names for one agent, keep the one that is ready to run: `graph`, and not `builder` or `build()`."""

    def distance(each: Candidate) -> tuple[bool, bool, bool]:
        assert each.construction
        is_builder = each.construction.framework is frameworks.GRAPH and each.value.node is each.core
        return each.is_called, is_builder, each.symbol.module is not each.construction.call.scope.module

    best: dict[ast.AST, list[Candidate]] = {}
    for each in sorted(agents, key=distance):
        kept = best.setdefault(each.core, [])
        # One function may make several agents, from different arguments.
        is_another = kept and distance(kept[0]) == distance(each) and all(one.value != each.value for one in kept)
        if not kept or is_another:
            kept.append(each)
    return [each for kept in best.values() for each in kept]


def _without_members(candidates: list[Candidate]) -> list[Candidate]:
    """Leave out what another leads to: sub-agents, guardrails and helpers. Of a ring of handoffs, keep the lead."""

    def standing(each: Candidate) -> tuple[bool, int]:
        changes = each.construction.call.changes if each.construction else ()
        names = sum(isinstance(node, ast.Name) for value in (each.value, *changes) for node in ast.walk(value.node))
        return bool(_LEADS.search(each.symbol.name.lower())), names

    ranked = sorted(candidates, key=standing, reverse=True)
    return [
        each
        for place, each in enumerate(ranked)
        if not any(other.leads_to(each) and (at < place or not each.leads_to(other)) for at, other in enumerate(ranked))
    ]


def _script(code: Code, module: Module) -> FoundAgent | None:
    """A program or a service that asks a model when it is run, and has no function or agent to call."""
    top, body = code.top(module), module.tree.body

    def reached_from(nodes: Iterable[ast.stmt]) -> list[Value]:
        return [value for node in nodes for value in code.reach(Value(node, top))]

    served = reached_from(node for node in body if isinstance(node, Function) and functions.is_a_route(node))
    reached = reached_from(node for node in body if isinstance(node, ast.If | ast.While | ast.Expr))
    asks = any(functions.asks_a_model(code, value) for value in (*served, *reached))
    if not asks and not functions.runs_when_imported(code, module):
        return None
    box = Toolbox(code)
    reached += [*served, *reached_from(node for node in body if isinstance(node, ast.Assign))]
    frameworks.read_reached_tools(code, reached, box)
    functions.read_offered_tools(code, reached, box)
    found = FoundAgent(file=str(module.file), line=1, kind="a Python service" if served else "a Python program")
    found.tools, found.has_unread_tools = [read.tool for read in box.others.values()], box.has_unread
    if served:
        found.obstacle = SERVED_OVER_HTTP
    elif arguments := functions.command_line_of(module):
        found.settings = {"command": ["python", module.file.name, *arguments], "folder": str(module.file.parent)}
        found.settings |= {"tools": list(box.others)} if box.others else {}
    else:
        found.obstacle = "It takes no input from a caller. Move one turn into a function from text to the answer."
    return found
