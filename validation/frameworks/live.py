"""Run one of the agents on a live model that speaks its protocol, and then replay the run.

    python validation/frameworks/live.py http://127.0.0.1:8080 [NAME]

A weak model will do. Its answers may fail the checks, but every trial must be scored and every request metered.
"""

import json
import sys
import tempfile
from pathlib import Path

from bench import Bench
from environments import install, variables
from subjects import MODES, SUBJECTS


def main(url, name="litellm"):
    subject = SUBJECTS[name]
    with tempfile.TemporaryDirectory() as temporary:
        environment = Path(temporary)
        install(environment, pypi=subject.pypi, npm=subject.npm)
        bench = Bench(subject.new_project(environment), variables(environment, url))
        bench.write("proctor.toml", "\n".join(subject.table(mode) + "\ntimeout = 300" for mode in MODES))
        for mode, orders in zip(MODES, (range(11, 17), range(21, 27)), strict=True):
            cases = [
                {
                    "id": str(order),
                    "input": f"Call find_order with order_id {order}.",
                    "expect": {"calls": [{"tool": "find_order", "args": {"order_id": order}}]},
                }
                for order in orders
            ]
            bench.write(f"evals/{mode}.json", json.dumps({"agent": mode, "cases": cases}))
        live = bench.run("--concurrency", "1", "--recordings", "record")
        assert live.exit_code in (0, 1), live.output
        for order, [trial] in live.trials.items():
            usage, calls = (
                trial.transcript.usage,
                [(call.tool, call.args, call.result) for call in trial.transcript.calls],
            )
            assert usage and usage.output_tokens, trial
            print(f"{order}  {trial.outcome.status}  {usage.input_tokens} + {usage.output_tokens} tokens  {calls}")
        bench.run("--recordings", "replay").require_the_same_as(live)
        print(f"{live.record['model_requests']['live']} requests, and the replay gave the same trials")


if __name__ == "__main__":
    main(*sys.argv[1:])
