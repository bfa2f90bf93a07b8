"""Reading passes over a key that it does not know, so a renamed field would lose its value with no error."""

import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
import yaml

from proctor.analysis.sweep import _SweepState
from proctor.audit.record import Audit
from proctor.baselines.acceptances import Acceptance
from proctor.calibration.label_sheet import parse_sheet, sheet_text
from proctor.calibration.labels import _JudgementsFile
from proctor.curate.candidates import Candidate
from proctor.models.answers.case_file import decode_case, encode_case
from proctor.prompts.lookup import Releases
from proctor.results.explanation import Explanation
from proctor.results.run import Run
from proctor.results.trial import Trial
from proctor.runner.resume import Start
from proctor.runner.surroundings import Surroundings
from proctor.why.lab import Draw

FILES = {
    ".proctor/runs/*.json": Run,
    "evals/_history/*": Run,
    "evals/_accepted/*": Acceptance,
    "evals/_labels/judge/*": _JudgementsFile,
    "*.promoted.json": Releases,
    ".proctor/candidates/*/*": Candidate,
    ".proctor/audit.json": Audit,
    ".proctor/sweep.json": _SweepState,
    ".proctor/why.json": Explanation,
}
ROWS = [
    (".proctor/runs/*.db", "trials", Trial),
    (".proctor/runs/*.db", "notes WHERE name = 'start'", Start),
    (".proctor/runs/*.db", "notes WHERE name = 'surroundings'", Surroundings),
    (".proctor/runs/*.db", "notes WHERE name LIKE 'kept:%'", list[Trial]),
    (".proctor/why/*.db", "notes", Draw),
]


def values_in(data, path=()):
    """Each value with its path. Empty ones may be left out or put in without loss."""
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from values_in(value, (*path, key))
    elif data and path != ("format",):
        yield path, data


def lost(stored, written_again, load=json.loads):
    return set(values_in(load(stored))) - set(values_in(load(written_again)))


def lost_as(kind, content):
    return lost(content, msgspec.json.encode(msgspec.json.decode(content, type=kind)))


def found(stored, things):
    """The first release did not have every format, and each later sample must."""
    things = list(things)
    assert things or not (stored.root / ".proctor/answers").exists()
    return things


@pytest.mark.parametrize("files", FILES)
def test_a_file_loses_nothing(stored, files):
    for path in found(stored, stored.root.glob(files)):
        assert not lost_as(FILES[files], path.read_bytes())


def bodies(path, rows):
    with closing(sqlite3.connect(path)) as database:
        return [body for [body] in database.execute(f"SELECT body FROM {rows}")]


@pytest.mark.parametrize(("files", "rows", "kind"), ROWS, ids=[f"{files} {rows}" for files, rows, _ in ROWS])
def test_a_row_loses_nothing(stored, files, rows, kind):
    for body in found(stored, (body for path in stored.root.glob(files) for body in bodies(path, rows))):
        assert not lost_as(kind, body)


@pytest.mark.parametrize("files", ["evals/_recordings/*.*.json", ".proctor/answers/*/*.json"])
def test_stored_answers_lose_nothing(stored, files):
    for path in found(stored, stored.root.glob(files)):
        assert not lost(path.read_bytes(), encode_case(decode_case(path.read_bytes(), path.name)))


def test_a_label_sheet_loses_nothing(stored):
    for path in found(stored, stored.root.glob("evals/_labels/*.yaml")):
        text = path.read_text(encoding="utf-8")
        assert not lost(text, sheet_text(list(parse_sheet(text, path.name))), yaml.safe_load)


def test_a_field_that_is_no_longer_read_is_noticed():
    content = b'{"reason": "Known.", "count": 3}'
    assert lost_as(msgspec.defstruct("Later", [("reason", str)]), content) == {(("count",), 3)}
