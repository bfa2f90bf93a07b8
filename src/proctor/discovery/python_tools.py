"""Reads tools from Python source: functions, the frameworks' wrappers around them, and JSON schemas."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from msgspec import structs

from proctor.discovery.found import FoundTool
from proctor.discovery.python_code import Code, Function, Symbol, Value, parameters_of
from proctor.discovery.python_modules import last_name
from proctor.discovery.python_versions import has_adapter

_WRAPPERS = frozenset({"function_tool", "tool", "Tool", "FunctionTool", "StructuredTool", "from_function"})
_FUNCTION_OF_A_TOOL = {
    "langchain": "func",
    "langchain_core": "func",
    "crewai": "func",
    "smolagents": "forward",
    "strands": "__wrapped__",
}
"""By package, where the object that its decorator makes keeps the function."""
_NAME_KEYWORDS = ("name_override", "name", "tool_name")
_DESCRIPTION_KEYWORDS = ("description_override", "description", "tool_description")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_JSON_TYPES = {"integer": "int", "string": "str"}
_INJECTED = ("Context", "Runtime", "Injected", "RunnableConfig")


@dataclass(frozen=True)
class ReadTool:
    tool: FoundTool
    symbol: Symbol | None = None
    """Its plain function, for which a stub holds anywhere, if that can be imported."""
    work: tuple[Value, ...] = ()
    """The code that it runs."""
    wrapper: tuple[str, Symbol] | None = None
    """The package and the object of a framework's tool, for which a stub holds through that framework's adapter."""


def symbol_of(function: Value) -> Symbol | None:
    """How to import a function, or the method of a module's class."""
    owner = function.scope
    is_method = isinstance(owner.node, ast.ClassDef) and owner.parent is not None and owner.parent.parent is None
    if isinstance(function.node, Function) and isinstance(owner.node, ast.ClassDef) and is_method:
        return Symbol(owner.module, f"{owner.node.name}.{function.node.name}")
    return function.symbol


def work_of(code: Code, function: Value) -> tuple[Value, ...]:
    body = code.scope_in(function)
    return tuple(Value(node, body) for node in body.node.body)


@dataclass
class Toolbox:
    """The tools that were read for one agent."""

    code: Code
    listed: dict[str, ReadTool] = field(default_factory=dict)
    """Those that the framework itself will tell Proctor of."""
    others: dict[str, ReadTool] = field(default_factory=dict)
    has_unread: bool = False

    def add(self, tool: ReadTool | None, *, is_listed: bool) -> None:
        if tool is None:
            self.has_unread = True
        elif is_listed:
            self.listed.setdefault(tool.tool.name, tool)
            self.others.pop(tool.tool.name, None)
        elif tool.tool.name not in self.listed:
            self.others.setdefault(tool.tool.name, tool)

    def symbol_for(self, read: ReadTool) -> Symbol | None:
        """What to name under `tools` so that a stub holds."""
        if read.symbol or not read.wrapper:
            return read.symbol
        package, symbol = read.wrapper
        return symbol if has_adapter(package, self.code.modules.folder, symbol.module.file) else None

    def add_all(self, tools: Value | None, *, is_listed: bool) -> None:
        self.add_each(items_of(self.code, tools) if tools else (), is_listed=is_listed)

    def add_each(self, tools: Iterable[Value | None], *, is_listed: bool) -> None:
        for item in tools:
            self.add(read_tool(self.code, item) if item else None, is_listed=is_listed)


def items_of(code: Code, value: Value, depth: int = 0) -> Iterator[Value | None]:
    """The items of a list, however it is put together. None stands for any that are not certain to be in it."""
    value = code.resolve(value)
    node, parts = value.node, list[ast.expr]()
    if depth > 10:
        yield None
        return
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        yield from (code.resolve(value.at(item)) for item in node.elts if not isinstance(item, ast.Starred))
        parts = [item.value for item in node.elts if isinstance(item, ast.Starred)]
    elif isinstance(node, ast.BinOp):
        parts = [node.left, node.right]
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("list", "tuple") and node.args:
        parts = node.args[:1]
    elif not (isinstance(node, ast.Constant) and node.value is None):
        yield None
    for part in parts:
        yield from items_of(code, value.at(part), depth + 1)
    for change in value.changes:
        yield from added_by(code, change, depth + 1)


def added_by(code: Code, change: Value, depth: int = 0) -> Iterator[Value | None]:
    """What a statement puts into a list. One in a block, such as an `if`, may not run."""
    match node := change.node:
        case ast.Expr(ast.Call(ast.Attribute(attr="append"), [item])):
            added: Iterator[Value | None] = iter([code.resolve(change.at(item))])
        case (
            ast.Expr(ast.Call(ast.Attribute(attr="extend"), [items]))
            | ast.AugAssign(value=items)
            | ast.Assign(value=items)
        ):
            added = items_of(code, change.at(items), depth)
        case _:
            return
    yield from added if node in change.scope.node.body else [None]


def read_tool(code: Code, value: Value) -> ReadTool | None:
    """None if it is not plain from the source what the model will know the tool as."""
    read = _tool_as_made(code, value)
    for change in value.changes if read else ():
        match change.node:
            case ast.Assign([ast.Attribute(attr="name" | "__name__")], given):
                name = code.text(change.at(given))
                read = replace(read, tool=structs.replace(read.tool, name=name)) if read and name else None
    return read


def _tool_as_made(code: Code, value: Value) -> ReadTool | None:
    if isinstance(value.node, Function):
        return _from_function(code, value)
    if isinstance(value.node, ast.Dict):
        return ReadTool(tool) if (tool := schema_tool(code, value)) else None
    if not isinstance(value.node, ast.Call):
        return None
    if _is_wrapper(value.node):
        wrapped = value.argument("func", "function", "coroutine", position=0)
        if not wrapped or not isinstance((function := code.resolve(wrapped)).node, Function):
            return None
        return ReadTool(function_tool(code, function, value), symbol_of(function), work_of(code, function))
    if last_name(value.node.func) == "as_tool":
        name = code.text(value.argument(*_NAME_KEYWORDS, position=0))
        description = code.text(value.argument(*_DESCRIPTION_KEYWORDS, position=1))
        return ReadTool(FoundTool(name, description or ""), work=(value,)) if name else None
    kind = code.class_of(value)
    if not kind or kind.external or not (name := code.text(value.argument("name") or code.member(kind, "name"))):
        return None
    methods = [one for each in ("_run", "_arun", "forward") if (one := code.member(kind, each))]
    # With both a blocking and an async method, a stub of one would leave the other to run.
    symbol = symbol_of(methods[0]) if len(methods) == 1 else None
    return ReadTool(FoundTool(name, code.text(code.member(kind, "description")) or ""), symbol)


def _from_function(code: Code, function: Value) -> ReadTool:
    assert isinstance(function.node, Function)
    symbol, work = symbol_of(function), work_of(code, function)
    decorator = next((node for node in function.node.decorator_list if _is_wrapper(node)), None)
    if decorator is None:
        return ReadTool(function_tool(code, function), symbol, work)
    wrapper = function.at(decorator)
    package = (code.callee(wrapper) or code.resolve(wrapper).external).partition(".")[0]
    attribute = _FUNCTION_OF_A_TOOL.get(package)
    if package.startswith("langchain") and isinstance(function.node, ast.AsyncFunctionDef):
        attribute = "coroutine"
    # With a `response_format` the function returns a pair, which a stub is not.
    is_plain = attribute and not wrapper.argument("response_format")
    inner = Symbol(symbol.module, f"{symbol.name}.{attribute}") if symbol and is_plain else None
    return ReadTool(function_tool(code, function, wrapper), inner, work, (package, symbol) if symbol else None)


def _is_wrapper(node: ast.expr) -> bool:
    return last_name(node.func if isinstance(node, ast.Call) else node) in _WRAPPERS


def function_tool(code: Code, function: Value, wrapper: Value | None = None) -> FoundTool:
    node = function.node
    assert isinstance(node, Function)
    name = wrapper and code.text(wrapper.argument(*_NAME_KEYWORDS, position=0))
    description = wrapper and code.text(wrapper.argument(*_DESCRIPTION_KEYWORDS))
    declared = {one.arg: _type_of(one.annotation) for one, default in parameters_of(node) if default is None}
    own = {name: kind for name, kind in declared.items() if not any(word in kind for word in _INJECTED)}
    # LangChain's `Tool(func=...)` takes one text, whatever the function's own parameters are called.
    has_schema = wrapper and wrapper.argument("args_schema", "func")
    parameters = {name: kind if kind in ("int", "str") else "" for name, kind in own.items() if not has_schema}
    return FoundTool(
        name or node.name, description or ast.get_docstring(node) or "", parameters, _type_of(node.returns)
    )


def _type_of(annotation: ast.expr | None) -> str:
    return ast.unparse(annotation).strip("'") if annotation else ""


def entries_of(code: Code, value: Value | None) -> dict[str, Value]:
    """The entries of a dict that is written out."""
    value = code.resolve(value) if value else None
    if not value or not isinstance(value.node, ast.Dict):
        return {}
    pairs = zip(value.node.keys, value.node.values, strict=True)
    return {name: value.at(item) for key, item in pairs if key and (name := code.text(value.at(key)))}


def schema_tool(code: Code, value: Value) -> FoundTool | None:
    """A tool in the form of OpenAI's, Anthropic's, Gemini's or Bedrock's API."""
    entries = entries_of(code, value)
    entries = entries_of(code, entries.get("function") or entries.get("toolSpec")) or entries
    name, schemas = code.text(entries.get("name")), [entries[key] for key in _SCHEMA_KEYS if key in entries]
    if not name or not (schemas or ("description" in entries and "type" in entries_of(code, value))):
        return None
    schema = entries_of(code, schemas[0] if schemas else None)
    required = [code.text(item) for item in items_of(code, schema["required"])] if "required" in schema else []
    parameters = {
        key: _JSON_TYPES.get(code.text(about.get("type")) or "", "") if "enum" not in about else ""
        for key, item in entries_of(code, schema.get("properties")).items()
        if key in required and (about := entries_of(code, item))
    }
    return FoundTool(name, code.text(entries.get("description")) or "", parameters)
