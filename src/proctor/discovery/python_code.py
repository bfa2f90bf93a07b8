"""Reads Python source far enough to say what a name stands for, across a folder's modules.

It follows assignments, imports, attributes and the results of the folder's own functions. What it cannot follow
stays as the expression that it is, so a caller never gets a guess.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from proctor.discovery.python_modules import Module, Modules

Function = ast.FunctionDef | ast.AsyncFunctionDef
_DEEPEST = 60


class Symbol(NamedTuple):
    """A name that can be imported."""

    module: Module
    name: str


class _Imported(ast.AST):
    """What an import statement binds to one name."""

    def __init__(self, module: str, level: int, member: str | None) -> None:
        self.module, self.level, self.member = module, level, member


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__name__ ==" in ast.unparse(node.test)


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of one scope, with those in its blocks. What runs only as a script is left out."""
    for node in body:
        if is_main_guard(node):
            continue
        yield node
        if not isinstance(node, Function | ast.ClassDef):
            for block in ("body", "orelse", "finalbody"):
                yield from statements(getattr(node, block, []))


def _first_name(node: ast.AST) -> str | None:
    """The variable at the start of a chain such as `graph.add_node(a).add_node(b)`."""
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def parameters_of(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each named parameter with its default, but for `self`."""
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults: list[ast.expr | None] = [None] * (len(positional) - len(given.defaults))
    pairs = zip([*positional, *given.kwonlyargs], [*defaults, *given.defaults, *given.kw_defaults], strict=True)
    return [(parameter, default) for parameter, default in pairs if parameter.arg not in ("self", "cls")]


@dataclass(eq=False)
class Scope:
    module: Module
    node: ast.Module | ast.ClassDef | Function
    parent: "Scope | None" = None
    call: "Value | None" = None
    """The call that gives a function's parameters their values, if it is known."""

    @cached_property
    def bindings(self) -> dict[str, list[tuple[int, ast.AST]]]:
        """What each name is given, with the line from which it holds."""
        found: dict[str, list[tuple[int, ast.AST]]] = defaultdict(list)
        for node in statements(self.node.body):
            for name, value in _bound_by(node):
                is_block = isinstance(node, ast.With | ast.AsyncWith)
                found[name].append((node.lineno if is_block else node.end_lineno or 0, value))
        return found

    @cached_property
    def changes(self) -> dict[str, list[ast.stmt]]:
        """The statements that act on each variable: `x.a = 1`, `x += y`, `x.add(y)` and `@x.tool`."""
        found: dict[str, list[ast.stmt]] = defaultdict(list)
        for node in statements(self.node.body):
            acted_on: list[ast.expr] = []
            if isinstance(node, ast.Assign):
                acted_on = [target for target in node.targets if not isinstance(target, ast.Name)]
            elif isinstance(node, ast.AugAssign):
                acted_on = [node.target]
            elif isinstance(node, ast.Expr):
                acted_on = [node.value]
            elif isinstance(node, Function):
                acted_on = node.decorator_list
            for name in filter(None, map(_first_name, acted_on)):
                found[name].append(node)
        return found


def _bound_by(node: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name, node
        case ast.Import():
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield alias.asname or package, _Imported(alias.name if alias.asname else package, 0, None)
        case ast.ImportFrom():
            for alias in node.names:
                yield alias.asname or alias.name, _Imported(node.module or "", node.level, alias.name)
        case ast.Assign() | ast.AnnAssign() if node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name | ast.Attribute):
                    yield ast.unparse(target), node.value
        case ast.With() | ast.AsyncWith():
            for item in node.items:
                if isinstance(item.optional_vars, ast.Name):
                    yield item.optional_vars.id, item.context_expr


@dataclass(frozen=True)
class Value:
    """An expression, a definition or a whole module, in the scope where it is written."""

    node: ast.AST
    scope: Scope
    external: str = ""
    """Its dotted name, if it comes from a library."""
    symbol: Symbol | None = field(default=None, compare=False)
    changes: "tuple[Value, ...]" = field(default=(), compare=False)
    """The statements that act on the variables which hold it."""

    def at(self, node: ast.AST) -> "Value":
        """Another expression of the same scope."""
        return Value(node, self.scope)

    def argument(self, *names: str, position: int | None = None) -> "Value | None":
        """What a call is given under one of these keywords, or at this position."""
        if not isinstance(self.node, ast.Call):
            return None
        given = [keyword.value for keyword in self.node.keywords if keyword.arg in names]
        given += self.node.args[position : position + 1] if position is not None else []
        return self.at(given[0]) if given else None


class Code:
    """The Python code of one folder."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._scopes: dict[ast.AST, Scope] = {}
        self._resolved: dict[Value, Value] = {}
        self._neighbours: dict[ast.AST, tuple[list[Value], list[Value]]] = {}
        self._depth = 0
        self.lines_that_run: dict[Module, int | None] = {}
        """Kept for `runs_when_imported`, since many agents may import one module."""

    def top(self, module: Module) -> Scope:
        return self._scopes.setdefault(module.tree, Scope(module, module.tree))

    def scope_in(self, definition: Value) -> Scope:
        """The scope of a function's or a class's body."""
        assert isinstance(definition.node, Function | ast.ClassDef)
        scope = Scope(definition.scope.module, definition.node, definition.scope)
        return self._scopes.setdefault(definition.node, scope)

    def resolve(self, value: Value) -> Value:
        """Follow an expression to what it stands for."""
        if value.external or not isinstance(value.node, ast.expr) or self._depth > _DEEPEST:
            return value
        if value not in self._resolved:
            self._resolved[value] = value  # so that a cycle ends here
            self._depth += 1
            try:
                self._resolved[value] = self._follow(value)
            finally:
                self._depth -= 1
        found = self._resolved[value]
        return value if found == value else found

    def _follow(self, value: Value) -> Value:
        match node := value.node:
            case ast.Name():
                return self.look_up(node.id, value.scope, node.lineno) or value
            case ast.Attribute():
                return self.member(self.resolve(value.at(node.value)), node.attr) or value
            case ast.Await() | ast.NamedExpr():
                return self.resolve(value.at(node.value))
            case ast.BoolOp(op=ast.Or()):
                return self.resolve(value.at(node.values[-1]))
            case ast.Subscript() if (generic := self.resolve(value.at(node.value))).external:
                return generic
            case ast.Call() if isinstance((function := self.resolve(value.at(node.func))).node, Function):
                return self.result_of(function, value) or value
        return value

    def result_of(self, function: Value, call: Value | None = None) -> Value | None:
        """What a function returns in the end."""
        assert isinstance(function.node, Function)
        outer = call
        while outer:
            if outer.scope.node is function.node:
                return None
            outer = outer.scope.call
        scope = replace(self.scope_in(function), call=call) if call else self.scope_in(function)
        results = [node.value for node in statements(function.node.body) if isinstance(node, ast.Return) and node.value]
        results = [node for node in results if not isinstance(node, ast.Constant)] or results
        return self.resolve(Value(results[-1], scope)) if results else None

    def look_up(self, name: str, start: Scope, line: int | None = None) -> Value | None:
        """What a name stands for at a line of a scope, or at its end."""
        scope: Scope | None = start
        while scope:
            is_visible = scope is start or not isinstance(scope.node, ast.ClassDef)
            if is_visible and (found := self._in_scope(name, scope, line if scope is start else None)):
                return found
            scope = scope.parent
        top = self.top(start.module)
        for _, star in top.bindings.get("*", ()):
            module = self._imported(Value(star, top), whole=True)
            if not module.external and (found := self._in_scope(name, module.scope, None)):
                return found
        return None

    def _in_scope(self, name: str, scope: Scope, line: int | None) -> Value | None:
        bound = scope.bindings.get(name, [])
        earlier = [node for start, node in bound if line is None or start < line]
        # `agent = None` only holds the name's place.
        real = [node for node in earlier if not (isinstance(node, ast.Constant) and node.value is None)]
        if real or earlier:
            value = Value((real or earlier)[-1], scope)
            value = self._imported(value) if isinstance(value.node, _Imported) else self.resolve(value)
        elif isinstance(scope.node, Function) and (given := self._parameter(name, scope)):
            value = given
        else:
            return None
        changes = tuple(Value(node, scope) for node in scope.changes.get(name, ()))
        symbol = value.symbol or (Symbol(scope.module, name) if scope.parent is None else None)
        return replace(value, symbol=symbol, changes=value.changes + changes)

    def _parameter(self, name: str, scope: Scope) -> Value | None:
        assert isinstance(scope.node, Function) and scope.parent
        if name in ("self", "cls") and isinstance(scope.parent.node, ast.ClassDef) and scope.parent.parent:
            return Value(scope.parent.node, scope.parent.parent)
        for position, (parameter, default) in enumerate(parameters_of(scope.node)):
            if parameter.arg == name:
                if scope.call and (given := scope.call.argument(name, position=position)):
                    return self.resolve(given)
                return self.resolve(Value(default, scope.parent)) if default else Value(parameter, scope.parent)
        return None

    def _imported(self, value: Value, *, whole: bool = False) -> Value:
        node = value.node
        assert isinstance(node, _Imported)
        member, importer = None if whole else node.member, value.scope.module
        dotted = ".".join(filter(None, [node.module, member]))
        if module := self.modules.find(node.module, node.level, importer):
            found: Value | None = Value(module.tree, self.top(module))
            if member and module is not importer and self._depth < _DEEPEST:
                self._depth += 1
                found = self.look_up(member, self.top(module))
                self._depth -= 1
            if found and not (member and module is importer):
                return found
        if member and (module := self.modules.find(dotted, node.level, importer)):
            return Value(module.tree, self.top(module))
        return replace(value, external="." * node.level + dotted)

    def member(self, owner: Value, name: str) -> Value | None:
        """An attribute of a library, a module, a class or an instance."""
        if owner.external:
            return Value(owner.node, owner.scope, f"{owner.external}.{name}")
        if isinstance(owner.node, ast.Module):
            if found := self.look_up(name, owner.scope):
                return found
            inner = self.modules.find(name, 1, owner.scope.module)
            return Value(inner.tree, self.top(inner)) if inner else None
        for kind in self.ancestry(self.class_of(owner)):
            if isinstance(kind.node, ast.ClassDef):
                body = self.scope_in(kind)
                methods = [self.scope_in(Value(node, body)) for node in kind.node.body if isinstance(node, Function)]
                held = [self._in_scope(f"self.{name}", method, None) for method in methods]
                known = [one for one in held if one and not isinstance(one.node, ast.Constant)]
                if found := (known[0] if known else self._in_scope(name, body, None)):
                    return found
        return None

    def class_of(self, value: Value) -> Value | None:
        """The class that a value is, is made from, or is declared as."""
        if isinstance(value.node, ast.Call):
            value = self.resolve(value.at(value.node.func))
        elif isinstance(value.node, ast.arg) and value.node.annotation:
            value = self.resolve(value.at(value.node.annotation))
        return value if value.external or isinstance(value.node, ast.ClassDef) else None

    def ancestry(self, kind: Value | None) -> list[Value]:
        """A class and its bases, as far as the first of each library."""
        kinds = [kind] if kind else []
        for each in kinds:  # it grows meanwhile
            if isinstance(each.node, ast.ClassDef) and not each.external:
                bases = (self.resolve(each.at(base)) for base in each.node.bases)
                kinds += [base for base in bases if base not in kinds]
        return kinds

    def callee(self, call: Value) -> str:
        """The dotted name of the library's function or class that an expression calls, or ""."""
        return self.resolve(call.at(call.node.func)).external if isinstance(call.node, ast.Call) else ""

    def text(self, value: Value | None) -> str | None:
        node = self.resolve(value).node if value else None
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None

    def reach(self, start: Value) -> list[Value]:
        """Every call, and every definition of the folder's own, that a value may lead to."""
        reached, calls = {start.node: start}, {}
        waiting = [start]
        for value in waiting:  # it grows meanwhile
            own_calls, named = self._mentions(value)
            calls.update({call.node: call for call in own_calls})
            for other in (*named, *value.changes):
                if other.node not in reached:
                    reached[other.node] = other
                    waiting.append(other)
        return list((calls | reached).values())

    def _mentions(self, value: Value) -> tuple[list[Value], list[Value]]:
        if value.node not in self._neighbours:
            calls, named = [], []
            if isinstance(value.node, ast.ClassDef):  # its methods are reached by their names
                named = [made for made in [self.member(value, "__init__")] if made]
            elif not isinstance(value.node, ast.Module) and not value.external:
                for each in self._expressions(value):
                    if isinstance(each.node, ast.Call):
                        calls.append(each)
                    elif isinstance(each.node, ast.Name | ast.Attribute) and isinstance(each.node.ctx, ast.Load):
                        named.append(self.resolve(each))
            kinds = Function | ast.ClassDef | ast.Call | ast.List | ast.Dict | ast.Tuple | ast.BinOp
            self._neighbours[value.node] = calls, [one for one in named if isinstance(one.node, kinds)]
        return self._neighbours[value.node]

    def _expressions(self, value: Value) -> Iterator[Value]:
        waiting = [value]
        while waiting:
            each = waiting.pop()
            yield each
            scope = self.scope_in(each) if isinstance(each.node, Function) else each.scope
            waiting += [Value(node, scope) for node in reversed(list(ast.iter_child_nodes(each.node)))]
