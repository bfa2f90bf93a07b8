"""Reading messages from files: sheets, message logs and trace exports."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from proctor.curate.sent import Columns, Sent, messages_in, sent_in, sent_in_row
from proctor.curate.traces import Span, sent_in_traces, spans_in
from proctor.errors import Problem, SetupError
from proctor.project.documents import json_lines, parse_json
from proctor.project.sheets import column_name, read_sheet
from proctor.report.text import counted
from proctor.store.files import read_text
from proctor.transcript import Message

SHEETS = (".csv", ".tsv", ".xlsx")
_READABLE = (*SHEETS, ".json", ".jsonl", ".ndjson", ".log", ".txt")
_THREADS = ("conversation_id", "session_id", "thread_id", "chat_id")
_NO_CONTENT = (
    "Instrumentation leaves content out unless it is asked: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, "
    "unset OPENINFERENCE_HIDE_INPUTS, or export from Langfuse with inputs."
)


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            found = (child for child in sorted(path.rglob("[!.~]*")) if child.suffix.lower() in _READABLE)
            yield from (child for child in found if child.is_file())
        elif path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
            raise SetupError.of("A database needs a query.", 'Add --query "SELECT message FROM ...".', str(path))
        else:
            yield path


def _records(path: Path, notes: list[str]) -> Iterator[tuple[str, Any]]:
    """Each value of a JSON or JSON Lines file, or each line of a text, with where it stands."""
    text, file = read_text(path), str(path)
    if path.suffix.lower() == ".txt" and not text.lstrip().startswith("{"):
        yield from ((f"{file}:{number}", line) for number, line in enumerate(text.split("\n"), 1))
        return
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        broken: list[Problem] = []
        lines = json_lines(file, text, broken)
        if len(broken) > sum(isinstance(value, dict | list) for value in lines.data):
            parse_json(text, file)
        # A log that is being written, or was cut, has a broken line or two.
        notes += (
            [f"Skipped {counted(len(broken), 'line')} of broken JSON, from {file}:{broken[0].line}."] if broken else []
        )
        yield from ((f"{file}:{lines.line([index])}", value) for index, value in enumerate(lines.data))
        return
    if isinstance(whole, dict) and isinstance(whole.get("data"), list):
        whole = whole["data"]
    yield from ((f"{file}, item {n}", item) for n, item in enumerate(whole if isinstance(whole, list) else [whole], 1))


def _sent_in_log(records: list[tuple[str, Any]], named: Columns) -> Iterator[Sent]:
    threads: dict[str, list[Message]] = {}
    for origin, record in records:
        cells = {column_name(key): item for key, item in record.items()} if isinstance(record, dict) else {}
        columns = named.among(cells)
        if not cells:
            yield from sent_in_row({"message": record}, Columns(message="message"), origin)
        elif named.message or (messages := messages_in(record)) is None:
            yield from sent_in_row(cells, columns, origin)
        else:
            label = str(cells.get(columns.label or "") or "")
            thread = next((str(cells[key]) for key in _THREADS if cells.get(key)), None)
            earlier = threads.setdefault(thread, []) if thread and "role" in cells else []
            for sent in sent_in(messages, origin, cells.get(columns.time or ""), label):
                sent.conversation, sent.position = earlier, sent.position + len(earlier)
                yield sent
            earlier += messages


def sent_in_files(paths: Sequence[Path], columns: Columns, notes: list[str]) -> list[Sent]:
    """In the files' order. What was passed over is added to `notes`."""
    found: list[Sent] = []
    spans: list[Span] = []
    for path in _files(paths):
        if path.suffix.lower() in SHEETS:
            try:
                sheet = read_sheet(path, [columns.message_names])
            except SetupError as error:
                [wrong] = error.problems
                hint = " Name the column of messages with --column." * wrong.message.startswith("The header")
                raise SetupError.of(wrong.message, wrong.fix + hint, wrong.file, wrong.line) from None
            present = columns.required_in(list(sheet.columns), sheet.file)
            found += (sent for row in sheet.rows for sent in sent_in_row(row.cells, present, f"{path}:{row.number}"))
            continue
        records = list(_records(path, notes))
        try:
            # The spans of one trace may be spread over several files.
            spans += (own := [] if columns.message else list(spans_in([record for _, record in records])))
            found += () if own else _sent_in_log(records, columns)
        except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
            fix = "Export it again, as OTLP JSON or from Langfuse."
            raise SetupError.of(f"This export is malformed ({error!r:.80}).", fix, str(path)) from None
    from_traces, empty = sent_in_traces(spans)
    if empty:
        message = f"There is no message content in {counted(empty, 'trace')}."
        if not found and not from_traces:
            raise SetupError.of(message, _NO_CONTENT)
        notes.append(f"{message} {_NO_CONTENT}")
    return found + from_traces
