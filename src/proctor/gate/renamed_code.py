"""Tells a fixture or check that only follows a rename or a move in the agent's code from one that was edited.

The base's version of such a file could not even be imported beside the change's agent, and would say nothing else.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

_FIELDS_WITH_A_NAME = {
    ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg", ast.arg: "arg",
    ast.FunctionDef: "name", ast.AsyncFunctionDef: "name", ast.ClassDef: "name",
}  # fmt: skip


def _defined_in(source: bytes | None) -> set[str]:
    names = set()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source or b"")):
            match node:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                    names.add(name)
                case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()) | ast.arg(arg=name):
                    names.add(name)
    return names


def _module_names(paths: Collection[str]) -> set[str]:
    return {part for path in paths for part in path.removesuffix(".py").split("/")}


class _Outline(ast.NodeTransformer):
    """A file in three parts: what it imports, the names that it uses in order, and all the rest."""

    def __init__(self, source: bytes) -> None:
        self.imports: set[tuple[str, ...]] = set()
        self.names: list[str] = []
        self.rest = ast.dump(self.generic_visit(ast.parse(source)))

    def visit(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self.imports.update(_imports_of(node))
            return None
        if field := _FIELDS_WITH_A_NAME.get(type(node)):
            self.names.append(getattr(node, field))
            setattr(node, field, "")
        return self.generic_visit(node)


def _imports_of(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, ...]]:
    module = f"{'.' * node.level}{node.module or ''}" if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        yield *module.split("."), *alias.name.split("."), f"as {alias.asname}"


class RenamedCode:
    """The names that a change takes out of a Python file, and those that it brings to one of the agent's."""

    def __init__(
        self, before: Mapping[str, bytes], now: Mapping[str, bytes], agent_files: set[str], fixed: set[str]
    ) -> None:
        """`before` and `now` have the changed Python files of each side, and `agent_files` are all the change's.

        The base's cases refer to the names that are `fixed`, so they need a file that still has those.
        """
        self._gone = _module_names(before.keys() - now.keys()) - _module_names(agent_files)
        self._new = _module_names(agent_files & (now.keys() - before.keys()))
        for path in {*before, *now}:
            old, new = _defined_in(before.get(path)), _defined_in(now.get(path))
            self._gone |= old - new - fixed
            self._new |= new - old if path in agent_files else set()

    def explains(self, before: bytes, now: bytes) -> bool:
        """Whether two versions of a file differ, and only by naming what is new in place of what is gone."""
        try:
            old, new = _Outline(before), _Outline(now)
        except (SyntaxError, ValueError):
            return False
        if old.rest != new.rest:
            return False
        renames = {(then, name) for then, name in zip(old.names, new.names, strict=True) if then != name}
        return (
            bool(renames or old.imports != new.imports)
            and len(renames) == len(dict(renames)) == len({name for _, name in renames})
            and all(then in self._gone and name in self._new for then, name in renames)
            and all(self._gone.intersection(one) for one in old.imports - new.imports)
            and all(self._new.intersection(one) for one in new.imports - old.imports)
        )
