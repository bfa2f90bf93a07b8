"""Score tau-bench's 200 airline transcripts through the whole product, and compare with the benchmark's reward.

    python validation/tau_bench_transcripts.py DATA

The reward compares the final database, not calls, so no matcher of calls can agree with it fully.
The expected actions are the work of tau-bench's authors.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from proctor import api

LEAST_AGREEMENT = 195
WRITE_TOOLS = [
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
]


def case_for(row):
    writes = [action for action in row["expected_actions"] if action["name"] in WRITE_TOOLS]
    return {
        "id": f"{row['case']}-{row['trial']}",
        "input": row["messages"],
        "expect": {
            "calls": [{"tool": action["name"], "args": action["kwargs"], "exact": True} for action in writes],
            "order": "unordered",
            "other_calls": False,
            "only_tools": WRITE_TOOLS,
            "only_successful": True,
        },
    }


def main(data: Path) -> int:
    lines = (data / "tau-bench-transcripts" / "transcripts.jsonl").read_text(encoding="utf-8").split("\n")
    rows = [json.loads(line) for line in lines if line]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "evals").mkdir()
        files = {
            "proctor.toml": f'[agents.replay]\nentry = "replay:answer"\ntools = {json.dumps(WRITE_TOOLS)}\n',
            "replay.py": "def answer(messages):\n    return messages\n",
            "evals/airline.jsonl": "\n".join(json.dumps(case_for(row)) for row in rows),
        }
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        [suite] = api.run(project=root, runs=1).suites

    counts = Counter((case.mean == 1, row["reward"] == 1) for case, row in zip(suite.cases, rows, strict=True))
    for (matched, rewarded), count in sorted(counts.items(), reverse=True):
        print(f"calls {'match' if matched else 'differ'}, reward {int(rewarded)}: {count}")
    agreed = counts[True, True] + counts[False, False]
    print(f"Agreement with the reward: {agreed} of {len(rows)}, with {suite.trials.errored} errors")
    return int(agreed < LEAST_AGREEMENT or suite.trials.errored > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
