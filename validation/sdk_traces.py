"""Reads real exports of traces, and checks that each gives its user's message, its calls and its reply.

    python validation/sdk_traces.py FOLDER

The folder has what `trace_exports/make.py` and `trace_exports/vercel.mjs` write: one known turn, from each SDK.
"""

import sys
from pathlib import Path

from trace_exports.make import ANSWER, CALLS, TOOLS, TYPED

from proctor.curate.messages import Columns
from proctor.curate.sources import read_sources
from proctor.errors import SetupError

WITHOUT_RESULTS = ("adk_eval_set",)
"""This version of ADK leaves them out of an eval set."""


def faults_of(path: Path) -> list[str]:
    try:
        messages = read_sources([path], None, Columns(), [])
    except SetupError as error:
        return [f"refused: {error.problems[0].message}"]
    turn = messages[0].transcript()
    results = [None if path.stem in WITHOUT_RESULTS else TOOLS[tool](**args) for tool, args in CALLS]
    pairs = {
        "messages": ([message.input for message in messages], [TYPED]),
        "calls": ([(call.tool, call.args) for call in turn.calls], CALLS),
        "results": ([call.result for call in turn.calls], results),
        "reply": (turn.answer.strip(), ANSWER),
        "not understood": (turn.unread, ""),
    }
    return [f"{name}: {read!r:.100}" for name, (read, true) in pairs.items() if read != true]


def main(folder: Path) -> int:
    faults = {path.stem: faults_of(path) for path in sorted(folder.glob("*.json"))}
    for name, found in faults.items():
        print(f"{'MISS' if found else 'ok  '} {name} {'; '.join(found)}")
    right = sum(not found for found in faults.values())
    print(f"{right} of {len(faults)} exports were read rightly.")
    return int(not faults or right < len(faults))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
