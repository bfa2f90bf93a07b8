import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.curate.shop import shop

SETUP = [
    "CREATE TABLE messages (message text, created_at timestamp)",
    "INSERT INTO messages VALUES ('Is it 100% wool?', '2026-02-01 10:00'), ('Mail jo@example.com', '2026-03-01 10:00'),"
    " ('An old one', '2026-01-01 10:00'), (NULL, '2026-04-01 10:00')",
]


@pytest.fixture(scope="module")
def postgres():
    """A server of the test's own, on loopback."""
    psycopg = pytest.importorskip("psycopg")
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    binaries = Path(found[0]).parent
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it will not run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [binaries / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run("initdb", "--username=shop", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            url = f"postgresql://shop:s3cret-word@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection:
                wipe = "CREATE FUNCTION wipe() RETURNS text LANGUAGE sql AS 'DELETE FROM messages RETURNING message'"
                for statement in [*SETUP, wipe]:
                    connection.execute(statement)
            yield url
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, workspace, tmp_path):
    shop(workspace)
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    with closing(sqlite3.connect(path := tmp_path / "shop #1?.db")) as connection, connection:
        for statement in SETUP:
            connection.execute(statement)
    return path


def inputs(workspace, database, query, *more):
    result = workspace.reported("sample", database, "--query", query, *more)
    assert result.code == 0, result.text
    return [candidate["case"]["input"] for candidate in result.json["candidates"]]


def test_a_query_gives_the_most_recent_messages_masked(workspace, database):
    query = "SELECT * FROM messages WHERE message LIKE '%' OR message IS NULL;"
    assert inputs(workspace, database, query, "--count", 2) == ["Mail [email]", "Is it 100% wool?"]


def test_a_query_that_puts_the_newest_first_is_taken_from_its_top(workspace, database):
    query = "SELECT message AS said FROM messages ORDER BY created_at DESC"
    assert inputs(workspace, database, query, "--count", 1) == ["Mail [email]"]


def test_a_query_cannot_write(workspace, database, tmp_path):
    for query in (
        "DELETE FROM messages RETURNING message",
        "SELECT 'x' AS message; COMMIT; DELETE FROM messages",
        "WITH gone AS (DELETE FROM messages RETURNING message) SELECT * FROM gone",
        "SELECT wipe() AS message",
        f"VACUUM INTO '{tmp_path / 'copy.db'}'",
    ):
        result = workspace.proctor("sample", database, "--query", query)
        assert result.code == 2 and "The query failed" in result.text, query
    assert len(inputs(workspace, database, "SELECT message FROM messages")) == 3
    assert not (tmp_path / "copy.db").exists()


def test_a_missing_sqlite_file_is_not_created(workspace, tmp_path):
    shop(workspace)
    assert workspace.proctor("sample", tmp_path / "no.db", "--query", "SELECT 1").code == 2
    assert not (tmp_path / "no.db").exists()


def test_the_password_is_neither_shown_nor_stored(workspace, postgres):
    shop(workspace)
    inputs(workspace, postgres.replace("postgresql:", "postgresql+psycopg2:"), "SELECT message FROM messages")
    stored = "".join(path.read_text("utf-8") for path in workspace.root.glob(".proctor/**/*.json"))
    missing = workspace.proctor("sample", postgres + "_none", "--query", "SELECT 1")
    malformed = workspace.proctor("sample", postgres.replace("-word", "%zz"), "--query", "SELECT 1")
    port = postgres.rpartition(":")[2].partition("/")[0]
    keywords = f"host=127.0.0.1 port={port} user=shop password=s3cret dbname=none"
    stored += workspace.proctor("sample", keywords, "--query", "SELECT 1").text
    assert missing.code == 3 and "does not exist" in missing.text
    assert "s3cret" not in stored + missing.text + malformed.text + workspace.proctor("sample", postgres).text
