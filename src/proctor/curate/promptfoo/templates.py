"""Reads and fills Nunjucks templates.

Jinja parses them, since the syntax is the same. It does not fill them: it would write lists, numbers and booleans as
Python does, where Nunjucks writes them as JavaScript does. Whatever is not known to come out the same is refused.
"""

import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from proctor.curate.promptfoo.references import Unconvertible
from proctor.text.wording import quote

MAX_FILLED = 10_000_000
"""The most characters that a template may grow to."""
_COST_OF_A_TURN = 100
"""In characters, so that loops which write nothing end too."""

Use = tuple[str, ...]
"""A variable's name, and the keys by which a template goes into it: ("order", "id") for {{ order.id }}."""

_PARSER = Environment(keep_trailing_newline=True)
_TAG = re.compile(r"\{[{%#]")
_NUNJUCKS_ONLY = re.compile(r"(?<=[=!]=)=(?=[^{}]*[%}]\})|(?<=\{%)(-?\s*el)se(?=if\b)")


def as_javascript_text(value: Any) -> str:
    """Write a value as JavaScript's String() does, so that a list is its items with commas between them."""
    if isinstance(value, list):
        return ",".join("" if item is None else as_javascript_text(item) for item in value)
    if isinstance(value, dict):
        raise Unconvertible('it puts a mapping into text, which promptfoo writes as "[object Object]"')
    return value if isinstance(value, str) else as_javascript_json(value)


def as_javascript_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return list(map(plain, item))
        return int(item) if isinstance(item, float) and item.is_integer() else item

    return json.dumps(plain(value), ensure_ascii=False, separators=(",", ":"))


_FILTERS: dict[str, Callable[..., Any]] = {
    "trim": str.strip,
    "lower": str.lower,
    "upper": str.upper,
    "capitalize": str.capitalize,
    "replace": str.replace,
    "safe": as_javascript_text,
    "string": as_javascript_text,
    "dump": as_javascript_json,
    "load": json.loads,
    "length": len,
    "first": lambda items: items[0],
    "last": lambda items: items[-1],
    "join": lambda items, between="": between.join(map(as_javascript_text, list.copy(items))),
}


def is_template(text: str) -> bool:
    return _TAG.search(text) is not None


@lru_cache(maxsize=1024)
def _parsed(template: str) -> nodes.Template:
    try:
        return _PARSER.parse(_NUNJUCKS_ONLY.sub(lambda found: found[1] or "", template))
    except TemplateSyntaxError as error:
        raise Unconvertible(f"its template cannot be read ({error.message})") from None
    except RecursionError:
        raise Unconvertible("its template is nested too deeply") from None


def _use(node: nodes.Node) -> Use | None:
    match node:
        case nodes.Name(name=name, ctx="load"):
            return (name,)
        case nodes.Getattr(node=inner, attr=key) | nodes.Getitem(node=inner, arg=nodes.Const(value=str(key))):
            outer = _use(inner)
            return outer and (*outer, key)
    return None


def _uses(children: Iterable[nodes.Node], own: set[str]) -> Iterator[Use]:
    """`own` has the names that the template itself has given a value so far, which hide the test's."""

    def names(target: nodes.Node) -> set[str]:
        return {name.name for name in [target, *target.find_all(nodes.Name)] if isinstance(name, nodes.Name)}

    for node in children:
        if isinstance(node, nodes.Include | nodes.Extends | nodes.Import | nodes.FromImport):
            raise Unconvertible("its template takes in another file")
        if use := _use(node):
            if use[0] not in own:
                yield use
        elif isinstance(node, nodes.For):
            yield from _uses([node.iter, *node.else_], own)
            yield from _uses(node.body, own | names(node.target) | {"loop"})
        else:
            yield from _uses(node.iter_child_nodes(), own)
            if isinstance(node, nodes.Assign | nodes.AssignBlock):
                own = own | names(node.target)


def uses_in(template: str) -> list[Use]:
    """List what a template takes from a test's variables. Comments, raw blocks and its own loop variables take none."""
    return list(_uses(_parsed(template).body, set())) if is_template(template) else []


class _Filler:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.size = 0

    def grow(self, size: int) -> None:
        self.size += size
        if self.size > MAX_FILLED:
            raise Unconvertible(f"its template grows to over {MAX_FILLED:,} characters")

    def value(self, node: nodes.Node, variables: MutableMapping[str, Any]) -> Any:
        match node:
            case nodes.TemplateData(data=value) | nodes.Const(value=value):
                return value
            case nodes.Name(name=name) if name in variables:
                return variables[name]
            case nodes.Name(name="env"):
                raise Unconvertible("it takes a value from the environment, which is not copied into a case")
            case nodes.Name(name=name):
                raise Unconvertible(f"the test has no variable {quote(name)}")
            case nodes.Getattr(node=inner, attr=key) | nodes.Getitem(node=inner, arg=nodes.Const(value=key)):
                whole = self.value(inner, variables)
                return len(whole) if key == "length" and isinstance(whole, list | str) else whole[key]
            case nodes.Filter(name="default" | "d", node=nodes.Name(name=name), args=[otherwise]):
                return variables[name] if name in variables else self.value(otherwise, variables)
            case nodes.Filter(name=name, node=nodes.Node() as inner, args=arguments, kwargs=[]) if name in _FILTERS:
                return _FILTERS[name](*(self.value(part, variables) for part in [inner, *arguments]))
            case nodes.Filter(name=name):
                raise Unconvertible(f"its template has the filter {quote(name)}, which is not applied")
        raise Unconvertible("its template computes a value, which is not done")

    def holds(self, test: nodes.Node, variables: MutableMapping[str, Any]) -> bool:
        if isinstance(test, nodes.Not):
            return not self.holds(test.node, variables)
        if isinstance(test, nodes.Name) and test.name not in variables:
            return False
        # In JavaScript an empty list is true.
        return self.value(test, variables) not in (None, False, "")

    def write(self, body: Iterable[nodes.Node], variables: MutableMapping[str, Any]) -> None:
        for node in body:
            match node:
                case nodes.Output(nodes=parts):
                    self.write(parts, variables)
                case nodes.If():
                    taken = (branch.body for branch in [node, *node.elif_] if self.holds(branch.test, variables))
                    self.write(next(taken, node.else_), variables)
                case nodes.For(target=nodes.Name(name=name), iter=source, test=None, else_=[]):
                    items = list.copy(self.value(source, variables))
                    for index, item in enumerate(items):
                        loop = {
                            "index": index + 1,
                            "index0": index,
                            "first": not index,
                            "last": index + 1 == len(items),
                        }
                        self.grow(_COST_OF_A_TURN)
                        self.write(node.body, ChainMap({name: item, "loop": loop}, variables))
                case _:
                    value = self.value(node, variables)
                    self.parts.append("" if value is None else as_javascript_text(value))
                    self.grow(len(self.parts[-1]))


def filled(template: str, variables: MutableMapping[str, Any]) -> str:
    """Fill a template as Nunjucks would, or raise `Unconvertible`."""
    if not is_template(template):
        return template
    filler = _Filler()
    try:
        filler.write(_parsed(template).body, variables)
    except (LookupError, TypeError, ValueError):
        raise Unconvertible("its template asks a variable for something that it does not have") from None
    return "".join(filler.parts)
