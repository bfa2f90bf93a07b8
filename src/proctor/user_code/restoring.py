"""Gives a module of the agent the earlier version of its fixtures and checks, and leaves the rest of it alone."""

import ast
from collections.abc import Collection
from copy import copy

from proctor.user_code.source_text import DEFINITIONS, Module, names_read_by


def with_earlier_definitions(now: bytes, before: bytes, names: Collection[str], used_elsewhere: set[str]) -> bytes:
    """The source `now`, followed by these definitions as `before` has them, with all that only they use.

    The later definition of a name is the one that counts. `used_elsewhere` are names that the agent's other files use.
    """
    old, new = Module(before), Module(now)
    own = _own_statements(old, names, used_elsewhere)
    wanted = {name for statement in own for name in names_read_by(statement)}
    lost = wanted - {name for statement in new.statements for name in _imported_by(statement)} - new.binding.keys()
    restored = [
        _with_the_agents_methods(statement, new) if isinstance(statement, ast.ClassDef) else statement
        for statement in old.statements
        if statement in own or lost & _imported_by(statement)
    ]
    if set(map(ast.dump, restored)) <= set(map(ast.dump, new.statements)):
        return now
    return b"\n".join([now, *(ast.unparse(statement).encode() for statement in restored), b""])


def _own_statements(module: Module, names: Collection[str], used_elsewhere: set[str]) -> list[ast.AST]:
    named = [statement for statement in module.statements if _defines_or_wraps(statement, names)]
    reached = module.reached_from(named)
    used_by_agent = [statement for name in used_elsewhere for statement in module.binding.get(name, ())]
    rest = [statement for statement in (*module.statements, *used_by_agent) if statement not in named]
    agents = module.reached_from([one for one in rest if one not in reached or one in used_by_agent])
    return [statement for statement in reached if statement in named or statement not in agents]


def _defines_or_wraps(statement: ast.AST, names: Collection[str]) -> bool:
    """A fixture may be made by a factory, or be a function with some of its arguments given."""
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not names_read_by(statement).isdisjoint(names)
    if isinstance(statement, ast.ClassDef):
        return statement.name in names
    inner = ast.walk(statement) if isinstance(statement, DEFINITIONS) else ()
    return any(isinstance(node, DEFINITIONS) and node.name in names for node in inner)


def _imported_by(statement: ast.AST) -> set[str]:
    aliases = statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ()
    return {alias.asname or alias.name.partition(".")[0] for alias in aliases}


def _with_the_agents_methods(before: ast.ClassDef, now: Module) -> ast.ClassDef:
    """The agent is handed a fixture and may use its methods as tools. Only those that Proctor calls are the case's."""

    def is_the_agents(member: ast.stmt) -> bool:
        return isinstance(member, DEFINITIONS) and member.name != "state" and not member.name.endswith("__")

    versions = [one for one in now.binding.get(before.name, ()) if isinstance(one, ast.ClassDef)]
    if not versions or ast.dump(versions[-1]) == ast.dump(before):
        return before
    mixed = copy(before)
    mixed.body = [*before.body, *filter(is_the_agents, versions[-1].body)]
    return mixed
