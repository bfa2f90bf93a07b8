"""Finds the agents in a folder's Python code, and says how Proctor can run each."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from msgspec import structs

from proctor.discovery import python_frameworks as frameworks
from proctor.discovery import python_functions as functions
from proctor.discovery.found import IN_GLUE, FoundAgent
from proctor.discovery.python_code import Code, Function, Symbol, Value, parameters_of
from proctor.discovery.python_frameworks import Construction, construction_of
from proctor.discovery.python_glue import Glue
from proctor.discovery.python_modules import ImportPlan, Module
from proctor.discovery.python_tools import Toolbox
from proctor.discovery.python_versions import has_adapter
from proctor.text.wording import join

_LEADS = re.compile(r"triage|root|main|orchestrat|supervisor|coordinator|manager|router")
_FUNCTION = "a function on a model client"


@dataclass(eq=False)
class _Candidate:
    code: Code
    symbol: Symbol
    value: Value
    """The agent, or the function that takes a turn."""
    construction: Construction | None = None
    is_called: bool = False
    """The symbol, or its method, is a function that builds the agent."""
    owner: Value | None = None
    """The class whose method it is."""
    method: str = ""

    @property
    def core(self) -> ast.AST:
        return self.construction.call.node if self.construction else self.value.node

    @cached_property
    def reached(self) -> list[Value]:
        made = self.code.reach(self.construction.call) if self.construction else []
        starts = [self.value, *filter(None, [self.owner])]
        if self.owner and self.construction and self.construction.framework is frameworks.CREW:
            # Its class's decorators gather its members from the other methods.
            body = self.code.scope_in(self.owner)
            starts += [Value(node, body) for node in body.node.body if isinstance(node, Function)]
        return [*made, *(value for start in starts for value in self.code.reach(start))]

    @cached_property
    def reached_nodes(self) -> set[ast.AST]:
        return {value.node for value in self.reached}

    def leads_to(self, other: "_Candidate") -> bool:
        return other.core is not self.core and other.core in self.reached_nodes


def python_agents(code: Code, wanted: tuple[str, str] | None = None) -> list[FoundAgent]:
    """The agents that no other one leads to. With `wanted`, a file and a name, just what is there."""
    files = [PurePosixPath(wanted[0])] if wanted else code.modules.near_a_model()
    modules = [module for file in files if (module := code.modules.parse(file))]
    candidates = [each for module in modules for each in _candidates_in(code, module, is_wanted=bool(wanted))]
    if wanted:
        return [found for found in map(_describe, candidates) if found.attribute == wanted[1]]

    agents = _without_members(_each_once([each for each in candidates if each.construction]))
    described = {each: _describe(each) for each in agents}
    complete = [each for each in agents if not described[each].obstacle]
    turns = [each for each in candidates if not each.construction and not any(agent.leads_to(each) for agent in agents)]
    # A function that only runs one agent adds nothing.
    turns = [each for each in turns if sum(map(each.leads_to, agents)) != 1 or not any(map(each.leads_to, complete))]
    described |= {each: _describe(each) for each in turns}
    usable = _without_members([each for each in turns if not described[each].obstacle])
    found = [described[each] for each in (*agents, *usable)]
    covered = {each.file for each in found if not each.obstacle}
    covered |= {str(value.scope.module.file) for each in (*complete, *usable) for value in each.reached}
    found += [described[each] for each in turns if described[each].obstacle and described[each].file not in covered]
    scripts = [_script(code, module) for module in modules if str(module.file) not in covered]
    # A script that is given its input is a better way in than a part of it that cannot be imported.
    runnable = {script.file for script in scripts if script and not script.obstacle}
    found = [each for each in found if each.file not in runnable]
    explained = {each.file for each in found}
    return found + [script for script in scripts if script and script.file not in explained]


def _candidates_in(code: Code, module: Module, *, is_wanted: bool) -> Iterator[_Candidate]:
    top = code.top(module)
    for name, bound in list(top.bindings.items()):
        is_own = isinstance(bound[-1][1], ast.expr | Function | ast.ClassDef)
        if not (is_own or is_wanted) or not name.isidentifier() or not (value := code.look_up(name, top)):
            continue
        symbol = Symbol(module, name)
        if construction := construction_of(code, value):
            yield _Candidate(code, symbol, value, construction)
        elif isinstance(value.node, Function):
            yield from _function_candidate(_Candidate(code, symbol, value), is_wanted=is_wanted)
        elif isinstance(value.node, ast.ClassDef) and value.node is bound[-1][1]:
            for method in value.node.body:
                if isinstance(method, Function) and (method.name == "__call__" or method.name[0] != "_"):
                    candidate = _Candidate(
                        code, symbol, Value(method, code.scope_in(value)), owner=value, method=method.name
                    )
                    yield from _function_candidate(candidate, is_wanted=is_wanted)


def _function_candidate(candidate: _Candidate, *, is_wanted: bool) -> Iterator[_Candidate]:
    """Yield it as a function that builds an agent, or as one that takes a turn, or not at all."""
    code, function = candidate.code, candidate.value.node
    assert isinstance(function, Function)
    result = code.result_of(candidate.value)
    if result and (construction := construction_of(code, result)):
        if all(default for _, default in parameters_of(function)) or is_wanted:
            yield _Candidate(
                code, candidate.symbol, candidate.value, construction, True, candidate.owner, candidate.method
            )
    elif functions.signature_of(function) and (
        is_wanted or any(functions.asks_a_model(code, value) for value in code.reach(candidate.value))
    ):
        yield candidate


def _each_once(agents: list[_Candidate]) -> list[_Candidate]:
    """Of the names for one agent, keep the one that is ready to run: `graph`, and not `builder` or `build()`."""

    def distance(each: _Candidate) -> tuple[bool, bool, bool]:
        assert each.construction
        is_builder = each.construction.framework is frameworks.GRAPH and each.value.node is each.core
        return each.is_called, is_builder, each.symbol.module is not each.construction.call.scope.module

    best: dict[ast.AST, list[_Candidate]] = {}
    for each in sorted(agents, key=distance):
        kept = best.setdefault(each.core, [])
        # One function may make several agents, from different arguments.
        is_another = kept and distance(kept[0]) == distance(each) and all(one.value != each.value for one in kept)
        if not kept or is_another:
            kept.append(each)
    return [each for kept in best.values() for each in kept]


def _without_members(candidates: list[_Candidate]) -> list[_Candidate]:
    """Leave out what another leads to: sub-agents, guardrails and helpers. Of a ring of handoffs, keep the lead."""

    def standing(each: _Candidate) -> tuple[bool, int]:
        changes = each.construction.call.changes if each.construction else ()
        names = sum(isinstance(node, ast.Name) for value in (each.value, *changes) for node in ast.walk(value.node))
        return bool(_LEADS.search(each.symbol.name.lower())), names

    ranked = sorted(candidates, key=standing, reverse=True)
    return [
        each
        for place, each in enumerate(ranked)
        if not any(other.leads_to(each) and (at < place or not each.leads_to(other)) for at, other in enumerate(ranked))
    ]


def _describe(candidate: _Candidate) -> FoundAgent:
    code, module = candidate.code, candidate.symbol.module
    found = FoundAgent(
        file=str(module.file),
        line=code.top(module).bindings[candidate.symbol.name][-1][0],
        attribute=".".join(filter(None, [candidate.symbol.name, candidate.method])),
        kind=candidate.construction.framework.name if candidate.construction else _FUNCTION,
    )
    if not (plan := code.modules.import_plan(module)):
        found.obstacle = "Its relative imports lead out of this folder. Run `proctor init` in the one above."
        return found
    glue, box = Glue(code, plan), Toolbox(code)
    package = candidate.construction.framework.package if candidate.construction else ""
    is_adapted = has_adapter(package, code.modules.folder, module.file)
    if candidate.construction and is_adapted:
        frameworks.read_listed_tools(code, candidate.construction, box)
    frameworks.read_reached_tools(code, candidate.reached, box)
    functions.read_offered_tools(code, candidate.reached, box)
    _leave_out_those_behind_a_stub(code, box)
    if candidate.construction and is_adapted:
        _set_up_agent(candidate, candidate.construction, found, glue)
    elif candidate.construction:
        _set_up_turn(candidate, candidate.construction, found, glue)
    else:
        _set_up_function(candidate, found, glue)
    _declare_tools(box, found, glue)
    found.glue, found.python_path = glue.source(), list(map(str, plan.roots))
    found.home = _home(code, plan)
    if glue.missing:
        found.to_do.append(f"Give {join(glue.missing)} in {IN_GLUE}. Until then, a trial that uses one stops the run.")
    if glue.made_up:
        found.to_do.append(f"Check the made-up {join(glue.made_up)} in {IN_GLUE}.")
    for imported in plan.names:
        if line := functions.runs_when_imported(code, imported):
            found.obstacle = (
                f'Importing it would run {imported.file}:{line}. Put that under `if __name__ == "__main__":`.'
            )
    return found


def _leave_out_those_behind_a_stub(code: Code, box: Toolbox) -> None:
    """A tool may run another agent. With the tool stubbed, nothing reaches that agent's own tools."""
    for name, read in (box.listed | box.others).items():
        if read.work and (box.symbol_for(read) or name in box.listed):
            inner, reached = Toolbox(code), [value for start in read.work for value in code.reach(start)]
            frameworks.read_reached_tools(code, reached, inner)
            functions.read_offered_tools(code, reached, inner)
            for hidden in inner.others if name not in inner.others else ():
                box.others.pop(hidden, None)


def _target(candidate: _Candidate, glue: Glue) -> str:
    """Write the agent or function as the glue reaches it. A method gets a new instance each time."""
    return f"{glue.instance_of(candidate.owner)}.{candidate.method}" if candidate.owner else glue.use(candidate.symbol)


def _built(candidate: _Candidate, glue: Glue) -> str:
    function = candidate.value
    if not isinstance(function.node, Function):
        return _target(candidate, glue)
    needed = [one for one, default in parameters_of(function.node) if default is None]
    given = [f"{one.arg}={glue.argument_for(one, function)}" for one in needed]
    call = f"{_target(candidate, glue)}({', '.join(given)})"
    return f"(await {call})" if isinstance(function.node, ast.AsyncFunctionDef) else call


def _lacks_a_store(candidate: _Candidate, construction: Construction) -> bool:
    return construction.framework is frameworks.GRAPH and frameworks.lacks_a_store(candidate.value, candidate.reached)


def _ready(candidate: _Candidate, construction: Construction, glue: Glue) -> str:
    """Write the agent as it can be run, with what a graph would get from LangGraph's server."""
    agent = _built(candidate, glue)
    if construction.framework is frameworks.GRAPH:
        is_called = isinstance(candidate.value.node, Function)
        result = candidate.code.result_of(candidate.value) if is_called else candidate.value
        agent += ".compile()" if result and result.node is candidate.core else ""
    if _lacks_a_store(candidate, construction):
        agent += f'.copy({{"store": {glue.use_library("langgraph.store.memory", "InMemoryStore")}()}})'
    return agent


def _set_up_agent(candidate: _Candidate, construction: Construction, found: FoundAgent, glue: Glue) -> None:
    """Have Proctor's adapter for the framework run it."""
    code, settings, function = candidate.code, found.settings, candidate.value.node
    parameters = parameters_of(function) if isinstance(function, Function) else []
    # Proctor would hand its own context to a parameter of that name.
    needs_arguments = any(one.arg in ("context", "ctx") or not default for one, default in parameters)
    if needs_arguments or candidate.owner or _lacks_a_store(candidate, construction):
        define = "async def" if isinstance(function, ast.AsyncFunctionDef) else "def"
        agent = _ready(candidate, construction, glue)
        glue.define(f'{define} build():\n    """The agent of one trial."""\n    return {agent}')
        settings["factory"] = f"{IN_GLUE}:build"
    else:
        settings["factory" if candidate.is_called else "entry"] = glue.reference(candidate.symbol)
    if declared := frameworks.context_type(code, construction, candidate.reached):
        settings["deps"] = frameworks.deps_setting(code, declared, glue)
    if key := frameworks.input_key(code, construction):
        glue.define(f'def make_input(text):\n    """The graph\'s first state."""\n    return {{"{key}": text}}')
        settings["input"] = f"{IN_GLUE}:make_input"


def _set_up_turn(candidate: _Candidate, construction: Construction, found: FoundAgent, glue: Glue) -> None:
    """Write a function that runs it, which serves for any version. Its calls are then read from its traffic."""
    code, framework = candidate.code, construction.framework
    turn = framework.turn
    if key := frameworks.input_key(code, construction):
        turn = frameworks.TURN_OF_A_STATE.replace("KEY", key)
    for module, _, name in (needed.rpartition(".") for needed in framework.needs):
        if name in turn:
            glue.use_library(module, name)
    if isinstance(candidate.value.node, ast.AsyncFunctionDef):
        turn = re.sub("^def ", "async def ", turn, flags=re.MULTILINE)
    declared = frameworks.context_type(code, construction, candidate.reached)
    keyword = "deps" if framework is frameworks.PYDANTIC_AI else "context"
    parts = {
        "AGENT": _ready(candidate, construction, glue),
        "CONTEXT": f", {keyword}={glue.value_for('context', declared)}" if declared else "",
    }
    glue.define(re.sub("AGENT|CONTEXT", lambda word: parts[word[0]], turn))
    found.settings["entry"] = f"{IN_GLUE}:answer"


def _set_up_function(candidate: _Candidate, found: FoundAgent, glue: Glue) -> None:
    function = candidate.value.node
    assert isinstance(function, Function)
    signature = functions.signature_of(function)
    assert signature
    if not functions.gives_an_answer(function, signature):
        found.obstacle = "It returns no answer. Have it return what it prints."
    if not candidate.owner and functions.is_callable_as_it_is(function, signature):
        found.settings["entry"] = glue.reference(candidate.symbol)
    else:
        functions.write_turn(candidate.value, signature, _target(candidate, glue), glue)
        found.settings["entry"] = f"{IN_GLUE}:answer"
    if history := functions.shares_its_history(candidate.code, candidate.reached):
        found.to_do.append(
            f"It keeps one conversation in `{history}`, which its trials would share. Start one in each call."
        )


def _declare_tools(box: Toolbox, found: FoundAgent, glue: Glue) -> None:
    """Name the tools that no framework lists, by their functions where those can be imported, so that stubs hold."""
    symbols = {name: box.symbol_for(read) for name, read in box.others.items()}
    usable = {name: symbol for name, symbol in symbols.items() if symbol and glue.can_use(symbol)}
    found.tools = [structs.replace(read.tool, can_be_stubbed=True) for read in box.listed.values()]
    found.tools += [structs.replace(read.tool, can_be_stubbed=name in usable) for name, read in box.others.items()]
    found.has_unread_tools = box.has_unread
    if usable:
        entries = [
            (json.dumps(name), glue.use(usable[name]) if name in usable else json.dumps(name)) for name in box.others
        ]
        lines = [f"    {name}: {value}," for name, value in entries]
        glue.define(
            "\n".join(
                ["# Lint checks the cases against these. A stub holds only for a function.", "TOOLS = {", *lines, "}"]
            )
        )
        found.settings["tools"] = f"{IN_GLUE}:TOOLS"
    elif box.others:
        found.settings["tools"] = list(box.others)


def _home(code: Code, plan: ImportPlan) -> str:
    """The folder from which the agent opens files by relative paths, if that is not the one that is searched."""
    folder = code.modules.folder
    for module in plan.names:
        for node in module.opened_paths:
            path = code.text(Value(node, code.top(module))) or ""
            if re.fullmatch(r"[\w.][\w./ -]{0,200}", path) and not (folder / path).exists():
                homes = (above for above in module.file.parents if (folder / above / path).exists())
                if home := next(homes, None):
                    return str(home)
    return "."


def _script(code: Code, module: Module) -> FoundAgent | None:
    """A program that asks a model when it is run, and has no function or agent to call."""
    top = code.top(module)
    starts = [Value(node, top) for node in module.tree.body if isinstance(node, ast.If | ast.While | ast.Expr)]
    reached = [value for start in starts for value in code.reach(start)]
    if not any(functions.asks_a_model(code, value) for value in reached) and not functions.runs_when_imported(
        code, module
    ):
        return None
    found = FoundAgent(file=str(module.file), line=1, kind="a Python program")
    box = Toolbox(code)
    reached += [
        value for node in module.tree.body if isinstance(node, ast.Assign) for value in code.reach(Value(node, top))
    ]
    frameworks.read_reached_tools(code, reached, box)
    functions.read_offered_tools(code, reached, box)
    found.tools, found.has_unread_tools = [read.tool for read in box.others.values()], box.has_unread
    if not (arguments := functions.command_line_of(module)):
        found.obstacle = "It takes no input from a caller. Move one turn into a function from text to the answer."
        return found
    found.settings = {"command": ["python", module.file.name, *arguments], "folder": str(module.file.parent)}
    found.settings |= {"tools": list(box.others)} if box.others else {}
    return found
