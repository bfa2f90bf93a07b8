"""What an agent that is a plain function looks like in source: it takes text, and comes to ask a model."""

import ast
import re
from typing import NamedTuple

from msgspec import structs

from proctor.discovery.python_code import Code, Function, Value, parameters_of, statements
from proctor.discovery.python_frameworks import TEXT_NAME, is_an_agent
from proctor.discovery.python_glue import Glue
from proctor.discovery.python_modules import API_PATH, Module, last_name
from proctor.discovery.python_tools import ReadTool, Toolbox, entries_of, function_tool, schema_tool, symbol_of, work_of

_CLIENT_CALL = re.compile(
    r"\.(chat\.completions|responses|messages)\.(create|parse|stream|tool_runner)$"
    r"|\.(generate_content(_stream|_async)?|converse(_stream)?|chat\.complete|chats\.create)$"
)
_LIBRARY_CALL = re.compile(r"litellm\.a?(completion|responses)|ollama\.chat|agents\.(run\.)?Runner\.run\w*")
_RUNS = re.compile(r"a?(run|invoke|stream|kickoff|iter)\w*")
_CHAT_MODEL = re.compile(r"langchain\w*\..*(Chat[A-Z]\w*|init_chat_model)")
_HISTORY = re.compile(r"messages|history|conversation$")
_CALLED_BY_A_FRAMEWORK = re.compile(
    r"\b(get|post|put|route|websocket|command|tool|tool_plain|function_tool|on_\w+|property)\b"
)


def _dotted(node: ast.expr) -> str:
    """The names at the end of a chain, which is quicker than writing out all of it."""
    return f"{_dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else last_name(node)


def asks_a_model(code: Code, call: Value) -> bool:
    node = call.node
    if not isinstance(node, ast.Call):
        return False
    written = _dotted(node.func)
    if _CLIENT_CALL.search(written):  # Twilio's client has `messages.create` too
        return (
            any(keyword.arg in (None, "model", "modelId", "contents") for keyword in node.keywords)
            or "generate_" in written
        )
    if _LIBRARY_CALL.fullmatch(code.callee(call)):
        return True
    if written.endswith(("post", "Request")) and (url := call.argument("url", position=0)):
        return bool(API_PATH.search(ast.unparse(code.resolve(url).node)))
    if isinstance(node.func, ast.Attribute) and _RUNS.fullmatch(node.func.attr):
        runnable = code.resolve(call.at(node.func.value))
        return is_an_agent(code, runnable) or any(
            _CHAT_MODEL.fullmatch(code.callee(each)) for each in code.reach(runnable)
        )
    return is_an_agent(code, code.resolve(call.at(node.func)))


def runs_when_imported(code: Code, module: Module) -> int | None:
    """The line at which importing a module would ask a model or wait for the keyboard, if it would."""
    if module not in code.lines_that_run:
        code.lines_that_run[module] = _first_line_that_runs(code, module)
    return code.lines_that_run[module]


def _first_line_that_runs(code: Code, module: Module) -> int | None:
    top = code.top(module)
    for statement in module.tree.body:
        if isinstance(statement, Function | ast.ClassDef | ast.If):
            continue
        for call in (Value(node, top) for node in ast.walk(statement) if isinstance(node, ast.Call)):
            assert isinstance(call.node, ast.Call)
            called = code.resolve(call.at(call.node.func))
            is_own = isinstance(called.node, Function) and not is_an_agent(code, code.resolve(call))
            for each in code.reach(called) if is_own else [call]:
                if asks_a_model(code, each) or (isinstance(each.node, ast.Call) and _dotted(each.node.func) == "input"):
                    return call.node.lineno
    return None


def command_line_of(module: Module) -> list[str] | None:
    """The arguments with which a script takes its input, if it takes it as one."""
    added = [node for node in module.calls if last_name(node.func) == "add_argument"]
    flags = [str(node.value) for call in added for node in call.args if isinstance(node, ast.Constant)]
    positional = [flag for flag in flags if not flag.startswith("-")]
    if len(positional) == 1 and TEXT_NAME.search(positional[0]):
        return ["--", "{{input}}"]
    named = [flag for flag in flags if flag.startswith("--") and TEXT_NAME.fullmatch(flag[2:])]
    if named and not positional:
        return [f"{named[0]}={{{{input}}}}"]
    return ["{{input}}"] if not flags and re.search(r"argv\[(1|-1)", ast.unparse(module.tree)) else None


class Signature(NamedTuple):
    """How a function takes one turn."""

    parameter: str
    takes_messages: bool


def is_a_route(function: Function) -> bool:
    calls = (node.func for node in function.decorator_list if isinstance(node, ast.Call))
    return any(last_name(call) in ("get", "post", "route", "websocket") for call in calls)


def signature_of(function: Function) -> Signature | None:
    """None for a function that takes no text, or that is there for a web framework or a model to call."""
    if any(_CALLED_BY_A_FRAMEWORK.search(ast.unparse(getattr(node, "func", node))) for node in function.decorator_list):
        return None
    declared = {one.arg: ast.unparse(one.annotation) if one.annotation else "" for one, _ in parameters_of(function)}
    required = [one.arg for one, default in parameters_of(function) if default is None]
    texts = [
        name
        for name, kind in declared.items()
        if re.match(r"'?(str\b|$|Optional\[str)", kind) and not _HISTORY.search(name)
    ]
    named = [name for name in texts if TEXT_NAME.search(name) and "system" not in name and not name.endswith("id")]
    if named := sorted(named, key=lambda name: name not in required):
        return Signature(named[0], takes_messages=False)
    if histories := [name for name in required if _HISTORY.search(name)]:
        return Signature(histories[0], takes_messages=True)
    is_lone_text = (
        len(required) == 1
        and required[0] in texts
        and not re.search("id$|path|file|url|state|client|args", required[0])
    )
    return Signature(required[0], takes_messages=False) if is_lone_text else None


def _yields(function: Function) -> bool:
    return any(
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield | ast.YieldFrom)
        for node in statements(function.body)
    )


def _results(function: Function) -> list[ast.expr]:
    blocks = [node for node in statements(function.body) if isinstance(node, ast.Return)]
    return [node.value for node in blocks if node.value and ast.unparse(node.value) != "None"]


def gives_an_answer(function: Function, signature: Signature) -> bool:
    """A function that is given the messages may add its answer to them."""
    return bool(_results(function) or _yields(function) or signature.takes_messages)


def is_callable_as_it_is(function: Function, signature: Signature) -> bool:
    first, *others = parameters_of(function)
    # Proctor would hand its own context to a second parameter of that name.
    has_no_other = all(default and one.arg not in ("context", "ctx") for one, default in others)
    is_simple = not signature.takes_messages and not _yields(function) and _answer_position(function) is None
    return (
        is_simple and has_no_other and first[0].arg == signature.parameter and first[0] not in function.args.kwonlyargs
    )


def _answer_position(function: Function) -> int | None:
    """Where the answer is, if the function returns it with something else, such as the history."""
    results = _results(function)
    if not results or not all(isinstance(result, ast.Tuple) for result in results):
        return None
    parts = [ast.unparse(part) for part in getattr(results[-1], "elts", ())]
    return next((at for at, part in enumerate(parts) if not re.fullmatch(r"\w*(messages|history)", part)), 0)


def _client_for(function: Value, glue: Glue) -> str | None:
    """A client of the vendor whose SDK the function's module imports."""
    prefix = "Async" * isinstance(function.node, ast.AsyncFunctionDef)
    vendors = [name for name in ("OpenAI", "Anthropic") if name.lower() in function.scope.module.packages]
    return f"{glue.use_library(vendors[0].lower(), prefix + vendors[0])}()" if len(vendors) == 1 else None


def write_turn(function: Value, signature: Signature, target: str, glue: Glue) -> None:
    """Write the glue's `answer`, which calls `target` as the function wants to be called."""
    node = function.node
    assert isinstance(node, Function)
    arguments = []
    for one, default in parameters_of(node):
        keyword = "" if one in node.args.posonlyargs else f"{one.arg}="
        if one.arg == signature.parameter:
            arguments.append(keyword + ("messages" if signature.takes_messages else "text"))
        elif default is None and one.arg == "client" and not one.annotation and (client := _client_for(function, glue)):
            arguments.append(keyword + client)
        elif default is None:
            arguments.append(keyword + glue.argument_for(one, function))
    call, is_async = f"{target}({', '.join(arguments)})", isinstance(node, ast.AsyncFunctionDef)
    lines = ['messages = [{"role": "user", "content": text}]'] if signature.takes_messages else []
    if _yields(node):
        lines.append(f'return "".join([str(part) {"async " * is_async}for part in {call}])')
    elif not _results(node):
        lines += [f"{'await ' * is_async}{call}", "return messages"]
    elif (position := _answer_position(node)) is not None:
        lines += [f"result = {'await ' * is_async}{call}", f"return result[{position}]"]
    else:
        lines.append(f"return {'await ' * is_async}{call}")
    glue.define("\n    ".join([f"{'async ' * is_async}def answer(text):", *lines]))


def read_offered_tools(code: Code, reached: list[Value], box: Toolbox) -> None:
    """Add the tools whose schemas the code offers to a model, each with the function that does its work."""
    offered = Toolbox(code)
    calls = [value for value in reached if asks_a_model(code, value)]
    for call in calls:
        offered.add_all(call.argument("tools"), is_listed=False)
    # They may be handed on through parameters or a dict of options, which is hard to follow and easy to see.
    if offered.has_unread or not offered.others:
        for value in reached:
            for node in ast.walk(value.node) if not isinstance(value.node, ast.ClassDef | ast.Module) else ():
                if isinstance(node, ast.Dict) and (tool := schema_tool(code, value.at(node))):
                    offered.add(ReadTool(tool), is_listed=False)
    box.has_unread |= offered.has_unread and not offered.others

    functions = {value.node.name: value for value in reached if isinstance(value.node, Function)}
    for value in reached:  # a table from the tools' names to functions
        entries = {name: code.resolve(item) for name, item in entries_of(code, value).items() if name in offered.others}
        functions |= {name: item for name, item in entries.items() if isinstance(item.node, Function)}
    for name, read in offered.others.items():
        # One that is called through `globals()` is named nowhere, and is likely to be beside the model's call.
        beside = (code.look_up(name, code.top(call.scope.module)) for call in calls)
        function = functions.get(name) or next((one for one in beside if one and isinstance(one.node, Function)), None)
        if function and not read.work:
            own = function_tool(code, function)
            shared = {key: kind for key, kind in read.tool.parameters.items() if key in own.parameters}
            read = ReadTool(
                structs.replace(read.tool, parameters=shared, returns=own.returns),
                symbol_of(function),
                work_of(code, function),
            )
        box.add(read, is_listed=False)


def shares_its_history(code: Code, reached: list[Value]) -> str | None:
    """The module's variable in which the function keeps one conversation for all its callers, if it does."""
    for call in reached:
        given = call.argument("messages", "input") if asks_a_model(code, call) else None
        if given and (history := code.resolve(given)).symbol and isinstance(history.node, ast.List):
            return history.symbol.name
    return None
