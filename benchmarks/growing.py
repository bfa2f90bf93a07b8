"""Times `sample`, `import` and `review` from the command line, on made-up messages of twelve words.

python benchmarks/growing.py
"""

import csv
import json
import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory


def write_inputs(folder: Path) -> None:
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 8))) for _ in range(3000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rows = [
        (" ".join(chance.choices(words, cum_weights=zipf, k=12)), f"2026-01-{chance.randint(1, 28):02}")
        for _ in range(100_000)
    ]
    tables = {
        "few.csv": [("message", "created_at"), *rows[-100:]],
        "many.csv": [("message", "created_at"), *rows],
        "rows.csv": [("message", "tools"), *((message, "find_order") for message, _ in rows[:10_000])],
    }
    for name, table in tables.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(table)
    records = ({"messages": [{"role": "user", "content": message}], "timestamp": day} for message, day in rows)
    (folder / "many.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    with closing(sqlite3.connect(folder / "many.db")) as connection, connection:
        connection.execute("CREATE TABLE sent (message, created_at)")
        connection.executemany("INSERT INTO sent VALUES (?, ?)", rows)


JOBS = {
    "`sample` 30 of 100 rows": ["sample", "few.csv"],
    "`sample` 30 of 100,000 rows of CSV": ["sample", "many.csv"],
    "`sample` 30 of 100,000 rows of SQLite": ["sample", "many.db", "--query", "SELECT * FROM sent"],
    "`sample` 30 of 100,000 logged conversations": ["sample", "many.jsonl"],
    "`review --list`, 120 candidates": ["review", "--list"],
    "`import` 10,000 rows": ["import", "rows.csv"],
    "`sample` 1,000 of 100,000 rows, against 10,000 cases": ["sample", "many.csv", "--suite=rows", "--count=1000"],
    "`review --list`, 1,120 candidates against 10,000 cases": ["review", "--list"],
}


def seconds(folder: str, arguments: list[str]) -> float:
    """Processor time, which other work on the machine does not stretch."""
    before = os.times()
    subprocess.run([sys.executable, "-m", "proctor", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


if __name__ == "__main__":
    with TemporaryDirectory() as project:
        seconds(project, ["init"])
        write_inputs(Path(project))
        for job, command in JOBS.items():
            print(f"| {job} | {seconds(project, command):.1f} s |")
