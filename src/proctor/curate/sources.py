"""Reads users' messages from files (sheets, message logs and trace exports) and from read-only SQL queries."""

import gzip
import json
import re
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from proctor.curate.logs import user_messages_in_log
from proctor.curate.messages import Columns, Omissions, UserMessage, user_messages_in_row
from proctor.curate.payloads import unwrap_json
from proctor.curate.span_exports import FORMATS_READ, NotRead, may_hold_spans, spans_in
from proctor.curate.spans import Span
from proctor.curate.traces import user_messages_in_traces
from proctor.errors import Problem, RunStopped, SetupError, missing_extra
from proctor.files.documents import json_lines, parse_json
from proctor.files.io import MAX_FILE_BYTES, decode_text, read_bytes, read_text
from proctor.files.sheets import MissingColumn, column_name, read_sheet
from proctor.text.wording import counted, glimpse

SHEETS = (".csv", ".tsv", ".xlsx")
_OTHER_EXPORTS = (".zip", ".parquet", ".pb", ".csv.gz")
_READABLE = (*SHEETS, ".json", ".jsonl", ".ndjson", ".log", ".txt", ".gz", *_OTHER_EXPORTS)
_MOST_NAMED = 20
_SPAN_COLUMNS = ("context.span_id", "span_id", "run_type", "parent_observation_id", "parentobservationid", "bookmarked")
_NOT_READ = f"Proctor reads {FORMATS_READ}. For a log of your own, name the field of the message with --column."
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
_SPACE = re.compile(r"\s*")

MAX_ROWS = 500_000
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://|(?=(?:host|dbname|user|password|service) ?=)")
_READ_ACTIONS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_QUERY_FIX = "Give one SELECT statement. The connection is read-only."


class _FileContent(Struct):
    """What one file holds. Spans become messages only later, since one trace may be spread over several files."""

    messages: list[UserMessage] = []
    spans: list[Span] = []


def _files_in(folder: Path) -> list[Path]:
    """List the readable files under a folder, with plain text last."""
    found = (path for path in folder.rglob("[!.~]*") if path.suffix.lower() in _READABLE and path.is_file())
    return sorted(found, key=lambda path: (_is_plain(path), path))


def _is_plain(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def _unpacked(path: Path) -> str:
    """Langfuse compresses its exports to blob storage."""
    try:
        with gzip.open(BytesIO(read_bytes(path))) as packed:
            content = packed.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise _malformed(error, str(path)) from None
    if len(content) > MAX_FILE_BYTES:
        raise SetupError.of(f"Unpacked, it is over the limit of {MAX_FILE_BYTES >> 20} MiB.", "Split it.", str(path))
    return decode_text(content, str(path))


def _documents(text: str) -> Any:
    """Parse one JSON value, or several that each span lines, as OpenTelemetry's console exporter prints them."""
    if not re.match(r"\s*\{ *\n", text):
        return json.loads(text)
    values, end, decoder = [], 0, json.JSONDecoder()
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        values.append(value)
    return values if values[1:] else values[0]


def _records(path: Path, notes: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield each value of a JSON or JSON Lines file, or each line of a text, after its place in the file."""
    text, file = _unpacked(path) if path.suffix.lower() == ".gz" else read_text(path), str(path)
    if _is_plain(path) and not text.lstrip().startswith("{"):
        yield from ((f"{file}:{number}", line) for number, line in enumerate(text.split("\n"), 1))
        return
    try:
        whole = _documents(text)
    except (ValueError, RecursionError):
        broken: list[Problem] = []
        lines = json_lines(file, text, broken)
        if len(broken) > sum(isinstance(value, dict | list) for value in lines.data):
            parse_json(text, file)  # It is not JSON Lines either, so this raises the error for the file as a whole.
        # A log that is being written, or was cut, has a broken line or two.
        if broken:
            notes.append(f"Skipped {counted(len(broken), 'line')} of broken JSON, from {file}:{broken[0].line}.")
        yield from ((f"{file}:{lines.line([index])}", value) for index, value in enumerate(lines.data))
        return
    if isinstance(whole, dict) and isinstance(whole.get("data"), list):
        whole = whole["data"]
    elif isinstance(whole, dict) and isinstance(whole.get("context.span_id"), dict):  # Phoenix's frame, by columns
        whole = [{name: cells.get(row) for name, cells in whole.items()} for row in whole["context.span_id"]]
    items = whole if isinstance(whole, list) else [whole]
    yield from ((f"{file}, item {number}", item) for number, item in enumerate(items, 1))


def _spans_among(records: list[Any], file: str, notes: list[str]) -> list[Span]:
    """Read records as an export of traces. Returns [] if they are not one."""
    others: list[Any] = []
    names = {key for record in records if isinstance(record, dict) for key in record}
    if not may_hold_spans(names) and not any(isinstance(record, list) for record in records):
        return []
    spans = list(spans_in(records, others))
    if spans and (lost := list(filter(_may_hold_a_turn, others))):
        notes.append(f"Skipped {counted(len(lost), 'record')} in another format among the spans of {file}.")
    return spans


def _may_hold_a_turn(record: dict[str, Any]) -> bool:
    """An envelope with no spans in it, or a score that Langfuse gave, is no loss."""
    return not (record.keys() <= {"resource", "scope", "schemaUrl"} or record.keys() >= {"name", "value", "source"})


def _spans_one_level_down(records: list[Any], file: str, notes: list[str]) -> list[Span]:
    """People keep spans under a key of their own, such as a session's id. A span is known by its own shape."""
    values = (unwrap_json(value) for record in records if isinstance(record, dict) for value in record.values())
    if spans := _spans_among([value for value in values if isinstance(value, dict | list)], file, notes):
        return spans
    raise NotRead


def _read_sheet(path: Path, columns: Columns, notes: list[str], omissions: Omissions) -> _FileContent:
    """Langfuse, LangSmith and Phoenix export sheets of spans. Any other sheet has a message in each row."""
    try:
        sheet = read_sheet(path, [columns.message_names + (() if columns.message else _SPAN_COLUMNS)])
    except MissingColumn as error:
        [problem] = error.problems
        fix = f"{problem.fix} Name the column of messages with --column."
        raise SetupError.of(problem.message, fix, problem.file, problem.line) from None
    if not columns.message and not set(_SPAN_COLUMNS).isdisjoint(sheet.columns):
        rows = [{name: row.cells.get(name) or None for name in sheet.columns} for row in sheet.rows]
        if spans := _spans_among(rows, str(path), notes):
            return _FileContent(spans=spans)
    present = columns.required_in(list(sheet.columns), sheet.file)
    found = (user_messages_in_row(row.cells, present, f"{path}:{row.number}", omissions) for row in sheet.rows)
    return _FileContent(messages=list(chain.from_iterable(found)))


def _read_file(path: Path, columns: Columns, notes: list[str], omissions: Omissions) -> _FileContent:
    if path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        raise SetupError.of("A database needs a query.", 'Add --query "SELECT message FROM ...".', str(path))
    if path.name.lower().endswith(_OTHER_EXPORTS):
        raise SetupError.of("This format is not read.", "Unpack it, or export it as JSON or JSON Lines.", str(path))
    own = Omissions()
    try:
        if path.suffix.lower() in SHEETS:
            content = _read_sheet(path, columns, notes, own)
        else:
            records = list(_records(path, notes))
            values = [record for _, record in records]
            spans = [] if columns.message else _spans_among(values, str(path), notes)
            content = _FileContent([] if spans else list(user_messages_in_log(records, columns, own)), spans)
            if not (content.messages or spans or columns.message) and any(values) and not own.has_a_reason:
                return _FileContent(spans=_spans_one_level_down(values, str(path), notes))
    except NotRead:
        raise SetupError.of("This format is not read.", _NOT_READ, str(path)) from None
    except _MALFORMED as error:
        raise _malformed(error, str(path)) from None
    omissions.extend(own)
    return content


def _malformed(error: Exception, file: str = "") -> SetupError:
    return SetupError.of(f"This export is malformed ({glimpse(error, 80)}).", "Export it again.", file)


def _read_folder(folder: Path, columns: Columns, notes: list[str], omissions: Omissions) -> list[_FileContent]:
    """Read every file under a folder.

    A folder holds other things too, so a file with no message is only noted, as long as another file has some.
    """
    skipped: list[Problem] = []
    found, structured = [], False
    for path in _files_in(folder):
        try:
            # Any text would pass for messages, a licence or a readme too.
            if structured and _is_plain(path):
                raise SetupError.of("Beside sheets or logs, a text file is read only if you name it.", file=str(path))
            content = _read_file(path, columns, notes, omissions)
            if not content.messages and not content.spans:
                raise SetupError.of("No message from a user was found in it.", file=str(path))
        except SetupError as error:
            skipped += error.problems
        else:
            found.append(content)
            structured |= not _is_plain(path)
    if skipped and not found:
        raise SetupError(*skipped[:_MOST_NAMED])
    notes += [f"Skipped {problem.file}: {problem.message}" for problem in skipped[:_MOST_NAMED]]
    if rest := skipped[_MOST_NAMED:]:
        notes.append(f"Skipped {counted(len(rest), 'more file')}.")
    return found


def read_files(paths: Sequence[Path], columns: Columns, notes: list[str], omissions: Omissions) -> list[UserMessage]:
    """Read the users' messages in files and folders, in order. Files that were skipped are added to `notes`."""
    found: list[UserMessage] = []
    spans: list[Span] = []
    for path in paths:
        read = (path, columns, notes, omissions)
        for content in _read_folder(*read) if path.is_dir() else [_read_file(*read)]:
            found += content.messages
            spans += content.spans
    try:
        return [*found, *user_messages_in_traces(spans, omissions)]
    except _MALFORMED as error:
        raise _malformed(error) from None


@contextmanager
def _sqlite(database: str, query: str) -> Iterator[Any]:
    """Run a query on a SQLite file that cannot be written to, and yield its cursor."""
    path = Path(database.removeprefix("sqlite:///"))
    if not path.is_file():
        raise SetupError.of("There is no such database file.", "Check its path.", str(path))
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            # A read-only connection could still make files, with ATTACH or VACUUM INTO.
            connection.set_authorizer(_authorize)
            yield connection.execute(query)
    except sqlite3.Error as error:
        raise SetupError.of(f"The query failed: {error}.", _QUERY_FIX, str(path)) from None


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    # Opening a table-valued function such as json_each is checked as an update of the schema table.
    allowed = action in _READ_ACTIONS or (action == sqlite3.SQLITE_UPDATE and table == "sqlite_master")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


@contextmanager
def _postgres(url: str, query: str) -> Iterator[Any]:
    """Run a query in a read-only PostgreSQL transaction, and yield its cursor."""
    try:
        import psycopg
    except ImportError:
        raise missing_extra("sql", "Sampling from PostgreSQL") from None

    def cause(error: Exception) -> str:
        """Return the error's first line, with every part of the password hidden."""
        text = str(error).strip().partition("\n")[0]
        for in_address, in_setting in re.findall(r"://[^:/@]*:(.*)@|password ?= ?([^& ]*)", url):
            password = in_address or in_setting
            for part in filter(None, re.split("[@/]", f"{password}/{unquote(password)}")):
                text = text.replace(part, "***")
        return text

    try:
        connection = psycopg.connect(re.sub(r"\A[\w+]+://", "postgresql://", url), connect_timeout=10)
    except psycopg.Error as error:
        raise RunStopped(f"Cannot connect to the database: {cause(error)}") from None
    try:
        # The transaction is never committed. A named cursor takes one SELECT only, so no COMMIT can end it early.
        with closing(connection):
            connection.read_only = True
            with connection.cursor("proctor_sample") as cursor:
                cursor.itersize = 5000
                yield cursor.execute(query.encode())
    except psycopg.Error as error:
        raise SetupError.of(f"The query failed: {cause(error)}.", _QUERY_FIX) from None


def read_query(database: str, query: str, columns: Columns, omissions: Omissions) -> list[UserMessage]:
    """Read the users' messages that a query gives: oldest first, as far as the query's own order tells."""
    if "://" in database and not _POSTGRES.match(database) and not database.startswith("sqlite:///"):
        fix = "Give a SQLite file, or a postgresql:// address."
        raise SetupError.of(f'"{database.partition("://")[0]}" is not a database that Proctor reads.', fix)
    found: list[UserMessage] = []
    run_query = _postgres if _POSTGRES.match(database) else _sqlite
    with run_query(database, query.strip().rstrip(";")) as cursor:
        names = [column_name(column[0]) for column in cursor.description or ()]
        columns = columns.required_in(names, "the query")
        for number, row in enumerate(islice(cursor, MAX_ROWS + 1), 1):
            if number > MAX_ROWS:
                raise SetupError.of(f"The query gives over {MAX_ROWS:,} rows.", "Narrow it with WHERE or LIMIT.")
            cells = dict(zip(names, row, strict=True))
            found += user_messages_in_row(cells, columns, f"row {number} of the query", omissions)
    newest_first = re.search(r"\border\s+by\s+[^\s,]+\s+desc\b", query, re.IGNORECASE)
    return found[::-1] if newest_first else found


def read_sources(
    sources: Sequence[Path | str],
    query: str | None,
    columns: Columns,
    notes: list[str],
    omissions: Omissions | None = None,
) -> list[UserMessage]:
    """Read files and folders, or with `query`, one database. Whatever gave no message is added to `notes`."""
    omissions = omissions or Omissions()
    if query is not None and len(sources) == 1:
        messages = read_query(str(sources[0]), query, columns, omissions)
    elif query is not None or any("://" in str(source) for source in sources):
        raise SetupError.of("A query and one database go together.", 'Give both: DATABASE --query "SELECT ...".')
    else:
        messages = read_files([Path(source) for source in sources], columns, notes, omissions)
    if not messages:
        fix = "Check that the file is not empty, and name the column or field of the messages with --column."
        nothing = Problem("No message from a user was found.", "The query gave none." if query else fix)
        raise SetupError(*omissions.problems or [nothing])
    notes += [f"{problem.message} {problem.fix}".strip() for problem in omissions.problems]
    return messages
