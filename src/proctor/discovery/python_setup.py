"""Says how Proctor can run one agent that was found in Python code: its table, its tools and any glue."""

import ast
import json
import re
from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from proctor.discovery import python_frameworks as frameworks
from proctor.discovery import python_functions as functions
from proctor.discovery.found import IN_GLUE, FoundAgent
from proctor.discovery.python_code import Code, Function, Symbol, Value, parameters_of
from proctor.discovery.python_frameworks import Construction
from proctor.discovery.python_glue import Glue
from proctor.discovery.python_modules import ImportPlan
from proctor.discovery.python_tools import Toolbox
from proctor.discovery.python_versions import has_adapter
from proctor.text.wording import join

_FUNCTION = "a function on a model client"


@dataclass(eq=False)
class Candidate:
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

    @property
    def needs_arguments(self) -> bool:
        """It builds the agent, from something that it must be given."""
        function = self.value.node
        return (
            self.is_called and isinstance(function, Function) and not all(given for _, given in parameters_of(function))
        )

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

    def leads_to(self, other: "Candidate") -> bool:
        return other.core is not self.core and other.core in self.reached_nodes


def describe(candidate: Candidate) -> FoundAgent:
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


def _target(candidate: Candidate, glue: Glue) -> str:
    """Write the agent or function as the glue reaches it. A method gets a new instance each time."""
    return f"{glue.instance_of(candidate.owner)}.{candidate.method}" if candidate.owner else glue.use(candidate.symbol)


def _built(candidate: Candidate, glue: Glue) -> str:
    function = candidate.value
    if not isinstance(function.node, Function):
        return _target(candidate, glue)
    needed = [one for one, default in parameters_of(function.node) if default is None]
    given = [f"{one.arg}={glue.argument_for(one, function)}" for one in needed]
    call = f"{_target(candidate, glue)}({', '.join(given)})"
    return f"(await {call})" if isinstance(function.node, ast.AsyncFunctionDef) else call


def _lacks_a_store(candidate: Candidate, construction: Construction) -> bool:
    return construction.framework is frameworks.GRAPH and frameworks.lacks_a_store(candidate.value, candidate.reached)


def _ready(candidate: Candidate, construction: Construction, glue: Glue) -> str:
    """Write the agent as it can be run, with what a graph would get from LangGraph's server."""
    agent = _built(candidate, glue)
    if construction.framework is frameworks.GRAPH:
        is_called = isinstance(candidate.value.node, Function)
        result = candidate.code.result_of(candidate.value) if is_called else candidate.value
        agent += ".compile()" if result and result.node is candidate.core else ""
    if _lacks_a_store(candidate, construction):
        agent += f'.copy({{"store": {glue.use_library("langgraph.store.memory", "InMemoryStore")}()}})'
    return agent


def _set_up_agent(candidate: Candidate, construction: Construction, found: FoundAgent, glue: Glue) -> None:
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


def _set_up_turn(candidate: Candidate, construction: Construction, found: FoundAgent, glue: Glue) -> None:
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


def _set_up_function(candidate: Candidate, found: FoundAgent, glue: Glue) -> None:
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
