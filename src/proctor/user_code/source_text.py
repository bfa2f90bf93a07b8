"""What a check function or a type says, as text that a comment or a formatter does not change."""

import ast
import inspect
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from types import CodeType

from proctor.user_code.imports import is_installed

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Module:
    """A file's definitions, without their docstrings."""

    def __init__(self, source: bytes) -> None:
        tree = ast.parse(source)
        self.statements: list[ast.AST] = list(tree.body)
        self.at_line: dict[int, list[ast.AST]] = defaultdict(list)
        self.classes: dict[str, list[ast.AST]] = defaultdict(list)
        for node in ast.walk(tree):
            if isinstance(node, DEFINITIONS):
                node.body = node.body[ast.get_docstring(node) is not None :] or [ast.Pass()]
                self.at_line[min(part.lineno for part in (node, *node.decorator_list))].append(node)
            elif isinstance(node, ast.Lambda):
                self.at_line[node.lineno].append(node)
            if isinstance(node, ast.ClassDef):
                self.classes[node.name].append(node)
        self.binding: dict[str, list[ast.AST]] = defaultdict(list)
        for node in tree.body:
            if isinstance(node, DEFINITIONS):
                self.binding[node.name].append(node)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                for name in _names(node, ast.Store):
                    self.binding[name].append(node)

    def reached_from(self, nodes: list[ast.AST]) -> list[ast.AST]:
        """These nodes, with the constants, functions and classes of this file that they use, however indirectly."""
        found = list(nodes)
        for node in found:
            for name in names_read_by(node):
                found += [other for other in self.binding.get(name, ()) if other not in found]
        return found

    def text_of(self, nodes: list[ast.AST]) -> str:
        return "\n".join(sorted(map(ast.unparse, self.reached_from(nodes))))


def names_read_by(node: ast.AST) -> set[str]:
    """The names that it takes from outside itself."""
    return _names(node, ast.Load) - _names(node, ast.Store) - _parameters(node)


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, use)}


def _parameters(node: ast.AST) -> set[str]:
    # In `lambda t, word=word: ...` the default is the file's name, not the parameter.
    defaults = [default for part in ast.walk(node) if isinstance(part, ast.arguments) for default in part.defaults]
    own = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    return own.difference(*(_names(default, ast.Load) for default in defaults))


@lru_cache(maxsize=64)
def _parsed(source: bytes) -> Module:
    return Module(source)


_texts: dict[int, tuple[object, str]] = {}
"""By identity: two versions of a file give equal code objects when only a constant outside them changed."""


def code_text(code: CodeType | type) -> str:
    """Just its name, for what is not the project's own: a library's upgrade is no edit to a case."""
    if id(code) not in _texts:
        _texts[id(code)] = code, _read(code) or (code.co_qualname if isinstance(code, CodeType) else code.__qualname__)
    return _texts[id(code)][1]


def _read(code: CodeType | type) -> str:
    try:
        path = Path(inspect.getfile(code))
        module = None if is_installed(path) else _parsed(path.read_bytes())
    except (OSError, TypeError, SyntaxError, ValueError):
        return ""
    if module is None:
        return ""
    return module.text_of(
        module.at_line[code.co_firstlineno] if isinstance(code, CodeType) else module.classes[code.__name__]
    )
