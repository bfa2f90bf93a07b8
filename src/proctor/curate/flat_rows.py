"""Converts a flat list of rows (message, intent, tools, order mode, arguments) to cases."""

from typing import Any, Literal

from msgspec import Struct, structs

from proctor.cases.sheet_suites import CHECK_COLUMNS, COLUMNS, case_of_row, cell_names
from proctor.curate.messages import LABEL_COLUMNS, MESSAGE_COLUMNS
from proctor.errors import Problem, SetupError
from proctor.files.documents import Document
from proctor.files.sheets import Row, Sheet, column_name
from proctor.files.yaml_reader import parse_typed_yaml
from proctor.text.wording import join, quote

IntentAs = Literal["label", "kind"]

_USUAL_COLUMNS = {
    "message": MESSAGE_COLUMNS,
    "intent": LABEL_COLUMNS,
    "tools": ("tools", "tool", "tool_calls", "calls"),
    "order": ("order", "order_mode", "mode", "tool_order", "tool_order_mode", "ordering"),
    "arguments": ("arguments", "args", "tool_args", "tool_arguments", "params", "parameters"),
}
_ORDERS = {"exact": "strict", "in_order": "relaxed", "ordered": "relaxed", "any": "unordered", "any_order": "unordered"}


class ConvertedRow(Struct):
    """One row or test of another tool's file."""

    file: str
    line: int | None
    case: dict[str, Any] = {}
    title: str = ""
    lost: list[str] = []
    """What could not be carried over, each as a sentence."""
    fault: str = ""
    """Why it could not be converted at all."""


class Conversion(Struct):
    """All that came of another tool's file."""

    rows: list[ConvertedRow] = []
    lost: list[Problem] = []
    """What could not be carried over, and belongs to no one row."""
    notes: list[str] = []
    spare_columns: list[str] = []
    """Those that were not read, of which one may hold the labels."""


class RowOptions(Struct, frozen=True):
    """How the user asked for rows to be read."""

    intent_as: IntentAs = "label"
    column: str | None = None
    label_columns: tuple[str, ...] = ()

    @property
    def message_names(self) -> tuple[str, ...]:
        return (column_name(self.column),) if self.column else MESSAGE_COLUMNS


def _own_columns(names: list[str], options: RowOptions) -> dict[str, str]:
    """Find the column that holds each field of `_USUAL_COLUMNS`. Its name may start with "expected_"."""
    named = {column_name(name) for name in (*options.label_columns, options.column or "")}
    by_bare_name = {name.removeprefix("expected_"): name for name in reversed(names) if name not in named}
    found = {}
    for field, usual in _USUAL_COLUMNS.items():
        # "expected_text" is an answer, never the message.
        known = {name: name for name in names if name not in named} if field == "message" else by_bare_name
        if matches := [known[name] for name in usual if name in known]:
            found[field] = matches[0]
    if options.column:
        found["message"] = column_name(options.column)
    if options.label_columns:
        found.pop("intent", None)
    return found


def _calls(tools: list[Any], arguments: Any) -> list[Any]:
    """Pair tools with their arguments, which come keyed by tool, listed in order, or bare if there is one tool."""
    if not arguments:
        return tools
    if isinstance(arguments, dict) and all(key in tools and isinstance(arguments[key], dict) for key in arguments):
        each = [arguments.get(tool) if isinstance(tool, str) else None for tool in tools]
    elif isinstance(arguments, list) and len(arguments) == len(tools):
        each = arguments
    elif isinstance(arguments, dict) and len(tools) == 1:
        each = [arguments]
    else:
        message = f"its arguments {quote(arguments)} do not say which tool they are for."
        raise SetupError.of(message, 'Write them as {"tool": {"name": "value"}}, with tools of this row.')
    return [{"tool": tool, "args": args} if args else tool for tool, args in zip(tools, each, strict=True)]


def _tool_list(tools: Any) -> list[Any]:
    if isinstance(tools, str):
        return [] if tools.lower() == "none" else cell_names(tools)
    if isinstance(tools, list):
        return tools
    return [tools] if tools else []


def _case(values: dict[str, Any], rest: dict[str, Any], intent_as: IntentAs) -> dict[str, Any]:
    """Build a case from a row's five usual fields, and from `rest`, which holds its columns that are Proctor's own."""
    values = {field: value for field, value in values.items() if value not in (None, "")}
    if "message" not in values:
        raise SetupError.of("it has no message.", "Give it one.")
    expect = dict(rest.pop("expect", None) or {})
    case = {"input": values["message"]} | rest
    if "intent" in values:
        if intent_as == "label":
            expect["label"] = values["intent"]
        else:
            case[intent_as] = values["intent"]
    tools, arguments = values.get("tools"), values.get("arguments")
    if tools is not None or arguments:
        names = _tool_list(tools)
        if isinstance(arguments, str):
            arguments = parse_typed_yaml(arguments)
        expect["calls"] = _calls(names, arguments)
    if expect.get("calls") and "order" in values:
        order = column_name(str(values["order"]))
        expect["order"] = _ORDERS.get(order, order)
    if expect:
        case["expect"] = expect
    return case


def _label(cells: dict[str, Any], columns: tuple[str, ...]) -> Any:
    """Read the named label columns. Several give a mapping, under their names as the user typed them."""
    given = {name: cells[key] for name in columns if cells.get(key := column_name(name)) not in (None, "")}
    return (given or None) if len(columns) > 1 else next(iter(given.values()), None)


def _why_unread(name: str, values: dict[str, Any], options: RowOptions) -> str | None:
    """Say why a column, other than those of the usual fields, is not carried over, if it is not."""
    gives = {"input": "message", options.intent_as: "intent", "calls": "tools"}.get(name)
    if gives and values.get(gives) not in (None, ""):
        return f"since another gives the case its {name}"
    return None if name in COLUMNS or name.startswith("#") else "which Proctor does not know"


def _convert_row(
    row: ConvertedRow, cells: dict[str, Any], own: dict[str, str], options: RowOptions, sheet: Sheet | None = None
) -> list[str]:
    """Give `row` its case, or its fault. Returns the columns that have a value and were not read."""
    values = {field: cells.get(name) for field, name in own.items()}
    if options.label_columns:
        values["intent"] = _label(cells, options.label_columns)
    taken = {*own.values(), *map(column_name, options.label_columns)}
    rest = {name: value for name, value in cells.items() if name not in taken and value not in (None, "")}
    nested = rest.pop("expect") if isinstance(rest.get("expect"), dict) else {}
    unread = {name: why for name in rest if (why := _why_unread(name, values, options))}
    row.lost = [f"the column {quote(name)}, {why}." for name, why in unread.items()]
    rest = {name: value for name, value in rest.items() if name in COLUMNS and name not in unread}
    try:
        if sheet:
            rest = case_of_row(sheet, Row(row.line or 0, rest))
        else:
            checks = nested | {name: value for name, value in rest.items() if name in CHECK_COLUMNS}
            rest = {name: value for name, value in rest.items() if name not in CHECK_COLUMNS} | {"expect": checks}
        row.case = _case(values, rest, options.intent_as)
    except SetupError as error:
        row.fault = " ".join(f"{problem.message} {problem.fix}" for problem in error.problems)
    return list(unread)


def _require_columns(names: list[str], options: RowOptions, file: str) -> None:
    wanted = [(name, "--label-column") for name in options.label_columns if column_name(name) not in names]
    if set(options.message_names).isdisjoint(names):
        wanted.append((options.column or "message", "--column"))
    if wanted:
        [(name, flag), *_] = wanted
        fix = f"Name one with {flag}. There are {join(map(quote, names), most=12) or 'none'}."
        raise SetupError.of(f"There is no column {quote(name)}.", fix, file)
    if options.column and column_name(options.column) in map(column_name, options.label_columns):
        raise SetupError.of(f"{quote(options.column)} cannot be both the message and its label.", "Name another.", file)


def from_sheet(sheet: Sheet, options: RowOptions) -> Conversion:
    _require_columns(list(sheet.columns), options, sheet.file)
    own, result = _own_columns(list(sheet.columns), options), Conversion()
    for number, cells in map(structs.astuple, sheet.rows):
        result.rows.append(ConvertedRow(sheet.file, number))
        result.spare_columns += _convert_row(result.rows[-1], cells, own, options, sheet)
    return result


def from_list(document: Document, options: RowOptions) -> Conversion:
    rows = [{column_name(key): row[key] for key in row} if isinstance(row, dict) else {} for row in document.data]
    if rows:
        _require_columns(list({name: None for cells in rows for name in cells}), options, document.file)
    result = Conversion()
    for index, cells in enumerate(rows):
        result.rows.append(ConvertedRow(document.file, document.line([index])))
        result.spare_columns += _convert_row(result.rows[-1], cells, _own_columns(list(cells), options), options)
    return result
