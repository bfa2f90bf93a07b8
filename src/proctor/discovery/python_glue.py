"""Writes the few lines of Python that stand between Proctor and an agent whose table alone cannot run it."""

import ast
import json
import re
from collections import defaultdict
from keyword import iskeyword

from proctor.discovery.python_code import Code, Function, Symbol, Value, parameters_of
from proctor.discovery.python_modules import ImportPlan

_HEAD = '''\
"""Stands between Proctor and the agent. `proctor init` wrote it, and it is yours to edit."""

# It was written without your style rules, which must not fail the pull request that adds it.
# flake8: noqa
# fmt: off\
'''
_EMPTY = {"int": "1", "float": "1.0", "bool": "False", "list": "[]", "dict": "{}", "set": "set()", "sequence": "[]"}
_CLIENTS = re.compile(r"(openai|anthropic|groq)\.(Async)?(OpenAI|Anthropic|Groq)|httpx\.(Async)?Client")
"""Classes that need no argument."""
_CANNOT_BE_MADE_UP = re.compile(r"key|token|secret|password|url|uri|dsn|path|dir|model|host", re.IGNORECASE)
_PYDANTIC = re.compile(r"pydantic\.(main\.)?BaseModel")
_FILLED_BY_A_SERVER = ("chatkit.agents.AgentContext",)
"""Pydantic models whose own fields an agent does not need when it is run outside their server."""
_OWN_NAMES = frozenset({"answer", "make_deps", "make_input", "build", "TOOLS", "text", "messages", "result"})
_DEEPEST = 3


class Glue:
    """A module that is being written."""

    def __init__(self, code: Code, plan: ImportPlan) -> None:
        self._code = code
        self._plan = plan
        self._imports: dict[str, tuple[str, str]] = {}
        self._definitions: list[str] = []
        self.missing: list[str] = []
        """The values that only the user can give."""
        self.made_up: list[str] = []

    def can_use(self, symbol: Symbol | None) -> bool:
        return symbol is not None and symbol.module in self._plan.names

    def reference(self, symbol: Symbol) -> str:
        """Write a name as proctor.toml does."""
        return f"{self._plan.names[symbol.module]}:{symbol.name}"

    def use(self, symbol: Symbol) -> str:
        """Import one of the app's names, and return what it is called here."""
        name, dot, method = symbol.name.partition(".")
        return self.use_library(self._plan.names[symbol.module], name) + dot + method

    def use_library(self, module: str, name: str) -> str:
        local = name
        while self._imports.get(local, (module, name)) != (module, name) or local in _OWN_NAMES:
            local = f"their_{local}"
        self._imports[local] = module, name
        return local

    def define(self, source: str) -> None:
        self._definitions.append(source.strip())

    def source(self) -> str:
        if not self._definitions:
            return ""
        names, by_call = defaultdict(list), []
        for local, (module, name) in sorted(self._imports.items(), key=lambda item: item[1]):
            if all(part.isidentifier() and not iskeyword(part) for part in module.split(".")):
                names[module].append(name if local == name else f"{name} as {local}")
            else:
                by_call.append(f"{local} = import_module({json.dumps(module)}).{name}")
                names["importlib"] = ["import_module"]
        plain = [f"from {module} import {', '.join(imported)}" for module, imported in sorted(names.items())]
        top = "\n\n".join(filter(None, [_HEAD, "\n".join(plain), "\n".join(by_call)]))
        return "\n\n\n".join([top, *self._definitions]) + "\n"

    def argument_for(self, parameter: ast.arg, function: Value) -> str:
        return self.value_for(parameter.arg, function.at(parameter.annotation) if parameter.annotation else None)

    def value_for(self, name: str, annotation: Value | None, depth: int = 0) -> str:
        """Write an expression for a parameter or a field that has no default."""
        declared = ast.unparse(annotation.node).strip("'") if annotation else ""
        kind = declared.partition("[")[0].rpartition(".")[2].lower()
        if kind == "optional" or declared.endswith("| None"):
            return "None"
        if kind in _EMPTY or (not declared and re.search("history|messages", name)):
            self.made_up += [name] * (kind in ("int", "float"))
            return _EMPTY.get(kind, "[]")
        if (kind == "str" or (not declared and name.endswith("id"))) and not _CANNOT_BE_MADE_UP.search(name):
            self.made_up.append(name)
            return (
                f"str({self.use_library('uuid', 'uuid4')}())" if re.search("session|thread|conv", name) else '"example"'
            )
        resolved = self._code.resolve(annotation) if annotation else None
        if resolved and _CLIENTS.fullmatch(resolved.external):
            return f"{self.use_library(*resolved.external.split('.'))}()"
        if resolved and isinstance(resolved.node, ast.ClassDef) and depth < _DEEPEST and self.can_use(resolved.symbol):
            return self.instance_of(resolved, depth + 1)
        self.missing.append(name)
        return f'{self.use_library("proctor.testing", "Missing")}("{name}", f"Give it in {{__file__}}.")'

    def required_by(self, kind: Value) -> dict[str, Value | None]:
        """What a class must be given, with each one's annotation."""
        maker = self._code.member(kind, "__init__")
        if maker and isinstance(maker.node, Function):
            needed = [one for one, default in parameters_of(maker.node) if default is None]
            return {one.arg: maker.at(one.annotation) if one.annotation else None for one in needed}
        return {
            name: annotation
            for name, (annotation, has_default) in fields_of(self._code, kind).items()
            if not has_default
        }

    def is_ready_made(self, kind: Value) -> bool:
        """Whether calling the class with no argument makes one."""
        return not self.required_by(kind) and not self._comes_from(kind, _FILLED_BY_A_SERVER)

    def _comes_from(self, kind: Value, names: tuple[str, ...]) -> bool:
        return any(base.external in names for base in self._code.ancestry(kind))

    def instance_of(self, kind: Value, depth: int = 0) -> str:
        assert kind.symbol
        before = len(self.missing)
        given = [f"{name}={self.value_for(name, declared, depth)}" for name, declared in self.required_by(kind).items()]
        would_refuse = len(self.missing) > before and any(
            _PYDANTIC.fullmatch(base.external) for base in self._code.ancestry(kind)
        )
        unchecked = ".model_construct" if would_refuse or self._comes_from(kind, _FILLED_BY_A_SERVER) else ""
        return f"{self.use(kind.symbol)}{unchecked}({', '.join(given)})"


def fields_of(code: Code, kind: Value) -> dict[str, tuple[Value, bool]]:
    """The annotated fields of a class and its bases: each one's type, and whether it has a default."""
    fields = {}
    for each in reversed(code.ancestry(kind)):
        for node in each.node.body if isinstance(each.node, ast.ClassDef) else ():
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                is_own = node.target.id[0] == "_" or re.match("ClassVar|NotRequired", ast.unparse(node.annotation))
                fields[node.target.id] = each.at(node.annotation), bool(is_own) or _is_default(node.value)
    return fields


def _is_default(value: ast.expr | None) -> bool:
    """`Field(description=...)` gives none."""
    if isinstance(value, ast.Call) and ast.unparse(value.func).lower().endswith("field"):
        has_first = bool(value.args) and ast.unparse(value.args[0]) != "..."
        return has_first or any(keyword.arg in ("default", "default_factory", "init") for keyword in value.keywords)
    return value is not None
