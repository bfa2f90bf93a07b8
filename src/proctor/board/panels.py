"""The user's own pages, from Markdown or JSON files."""

import json
import posixpath
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import msgspec
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from msgspec import Struct

from proctor.board.addresses import panel_page
from proctor.errors import Problem, SetupError
from proctor.project.panels import panel_text
from proctor.redaction import redact

_MAX_COLUMNS = 40
_DEEPEST = 3

# Raw HTML stays text, and an image would be fetched from the network.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


class PanelBlock(Struct):
    """A part of a JSON panel: named figures, or rows under columns."""

    kind: Literal["figures", "table"]
    title: str
    names: list[str]
    rows: list[list[Any]]


class Panel(Struct):
    title: str
    html: Markup | None = None
    blocks: list[PanelBlock] = []
    problem: Problem | None = None


def _table(title: str, records: list[dict[str, Any]]) -> PanelBlock:
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) > _MAX_COLUMNS:
        return PanelBlock("table", title, [""], [[record] for record in records])
    return PanelBlock("table", title, names, [[record.get(name) for name in names] for record in records])


def _blocks(title: str, value: Any, depth: int = 0) -> list[PanelBlock]:
    """Lay out a JSON value: lists and like records as tables, and the plain values of an object as figures."""
    if not isinstance(value, dict):
        items = value if isinstance(value, list) else [value]
        return [_table(title, [item if isinstance(item, dict) else {"": item} for item in items])]
    records = [item for item in value.values() if isinstance(item, dict)]
    has_only_records = len(records) > 1 and len(records) == len(value)
    if has_only_records and all(record.keys() == records[0].keys() for record in records):
        return [_table(title, [{"": name} | item for name, item in value.items()])]
    inner = {name: item for name, item in value.items() if isinstance(item, dict | list) and depth < _DEEPEST}
    figures = {name: item for name, item in value.items() if name not in inner}
    blocks = [PanelBlock("figures", title, list(figures), [list(figures.values())])] if figures else []
    for name, item in inner.items():
        blocks += _blocks(f"{title}: {name}" if title else name, item, depth + 1)
    return blocks


def _point_at_panel(link: Token, file: str, panels: Collection[str]) -> None:
    """Turn a link to another panel's file into one to its page. No other file of the project is on the board."""
    address = urlsplit(str(link.attrs["href"]))
    if address.scheme or address.netloc or not address.path:
        return
    # As on a forge, a path that starts with a slash is from the project's root.
    target = posixpath.normpath(posixpath.join(posixpath.dirname(file), unquote(address.path))).removeprefix("/")
    if panel := next((panel for panel in panels if posixpath.normpath(panel) == target), None):
        link.attrs["href"] = f"../{panel_page(panel)}"
    else:
        link.attrs = {"title": f"{target} is not a panel"}


def _markdown(text: str, file: str, panels: Collection[str]) -> Markup:
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        # The pages allow no inline styles.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        for child in token.children or ():
            if child.type == "link_open":
                _point_at_panel(child, file, panels)
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _read(root: Path, file: str, panels: Collection[str]) -> Panel:
    title, text = panel_title(file), redact(panel_text(root, file))
    if not file.lower().endswith(".json"):
        return Panel(title, _markdown(text, file, panels))
    try:
        # Python writes a missing measurement as NaN. Encoding makes that null, and refuses text that is not Unicode.
        return Panel(title, blocks=_blocks("", msgspec.json.decode(msgspec.json.encode(json.loads(text)))))
    except (ValueError, RecursionError) as error:
        raise SetupError.of(f"The file is not JSON: {error}.", "Correct it.", file) from None


def panel_title(file: str) -> str:
    """Turn a file's name into a heading, such as "cost_by_day.json" into "Cost by day"."""
    words = Path(file).stem.replace("_", " ").replace("-", " ")
    return words[:1].upper() + words[1:]


def read_panel(root: Path, file: str, panels: Collection[str] = ()) -> Panel:
    """Read a panel's file, which may link to `panels`. If that fails, the panel shows the problem."""
    try:
        return _read(root, file, panels)
    except SetupError as error:
        return Panel(panel_title(file), problem=error.problems[0])
