"""Prove that Proctor reads unedited agents through their model traffic.

    python validation/frameworks/run.py [NAME...] [--old] [--cases N] [--environments FOLDER]

It needs Node and npm. Each agent is installed in an environment of its own with Proctor beside it, and is run through
the command line against a scripted model on loopback.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

from bench import Bench, Result
from environments import install, variables
from loopback_model import TWIN, clerk, clerk_that_goes_down, order_of, tokens_of
from subjects import MODES, SUBJECTS, Subject

from tests.fake_provider import FakeProvider

# A check runs in the trial's worker, so it can tell which one that is.
NOTE_WORKER = """
import os, pathlib

def note(transcript):
    pathlib.Path("workers", transcript.first_input[-6:-1]).write_text(str(os.getpid()))
    return True
"""


def tracking_case(order):
    calls = [
        {"tool": "find_order", "args": {"order_id": order}},
        {"tool": "track_parcel", "args": {"parcel": f"PCL-{order}"}},
    ]
    expect = {"calls": calls, "only_successful": True, "contains": [f"Order {order} is in hand"]}
    return {"id": str(order), "input": f"Where is order {order}?", "expect": expect}


def simple_case(verb, order):
    return {"id": str(order), "input": f"{verb} order {order}.", "expect": {"contains": [f"Order {order} is in hand"]}}


def shop_calls(trial):
    """smolagents also gives its answer by calling a tool."""
    return [call for call in trial.transcript.calls if call.tool != "final_answer"]


class Proof:
    """One agent's runs. Each method that starts with `prove` asserts one thing about them."""

    def __init__(self, subject: Subject, bench: Bench, model: FakeProvider, cases: int):
        self.subject, self.bench, self.model = subject, bench, model
        self.tracked = {mode: range(start, start + cases) for mode, start in zip(MODES, (10001, 20001), strict=True)}
        self.refunded = {"plain": 30001, "streamed": 30002}
        self.compared = {"plain": 40001, "streamed": 40002}
        self.missing = {"plain": 90001, "streamed": 90002}
        self.first_of_each = [word for mode in MODES for word in ("--only", str(self.tracked[mode][0]))]
        self.recorded = None
        self.configure()
        bench.write("evals/_files/workers_seen.py", NOTE_WORKER)
        (bench.folder / "workers").mkdir()
        for mode in MODES:
            others = {"Refund": self.refunded, "Compare": self.compared, "Find": self.missing}
            cases = [*map(tracking_case, self.tracked[mode])]
            cases += [simple_case(verb, orders[mode]) for verb, orders in others.items()]
            defaults = {"expect": {"never_calls": ["issue_refund"], "functions": ["workers_seen:note"]}}
            bench.write(f"evals/{mode}.json", json.dumps({"agent": mode, "defaults": defaults, "cases": cases}))

    def configure(self, role_model: FakeProvider | None = None):
        lines = []
        for mode, protocol in zip(MODES, self.subject.protocols, strict=True):
            lines.append(self.subject.table(mode))
            if role_model:
                # Bedrock's requests are signed, so no provider speaks its protocol.
                lines += [f'role = "{mode}"', role_model.toml(mode, protocol.replace("bedrock", "openai"))]
        if role_model:
            lines += ["[roles]", *(f'{mode} = "{mode}:stand-in"' for mode in MODES)]
        self.bench.write("proctor.toml", "\n".join(lines))

    def require_right_transcripts(self, result: Result):
        for order in itertools.chain(*self.tracked.values()):
            for trial in result.trials.get(str(order), []):
                assert trial.outcome.status == "passed", f"{order}: {trial.outcome.reason} {trial.fault}"
                calls = shop_calls(trial)
                assert [call.tool for call in calls] == ["find_order", "track_parcel"], f"{order}: {calls}"
                assert f"PCL-{order}" in str(calls[0].result), f"{order}: {calls[0]}"
                assert f"DEPOT-{order}" in str(calls[1].result), f"{order}: {calls[1]}"
                assert not trial.outcome.failed_tools, f"{order}: {trial.transcript.calls}"

    def require_right_counts(self, result: Result, model: FakeProvider):
        seen = Counter(map(order_of, model.requests))
        counted = result.record["model_requests"]
        assert counted == {"live": seen.total(), "reused": 0}, f"{counted}, and the server saw {seen.total()}"
        for order, [trial] in result.trials.items():
            requests, usage = seen[int(order)], trial.transcript.usage
            assert sum(use.calls for use in trial.outcome.uses) == requests, f"{order}: {trial.outcome.uses}"
            tokens = tuple(requests * each for each in tokens_of(int(order)))
            assert usage and (usage.input_tokens, usage.output_tokens) == tokens, f"{order}: {usage}, not {tokens}"

    def most_at_once_in_a_worker(self):
        spans = {}
        for request in self.model.requests:
            spans.setdefault(order_of(request), []).append(request.at)
        worker = {order: (self.bench.folder / "workers" / str(order)).read_text() for order in spans}
        return max(
            sum(worker[other] == worker[order] and at[0] <= spans[order][0] <= at[-1] for other, at in spans.items())
            for order in spans
        )

    def prove_checks_and_counts(self):
        result = self.recorded = self.bench.run("--recordings", "record")
        result.require_exit_code(1)
        self.require_right_transcripts(result)
        for order in self.refunded.values():
            [trial] = result.trials[str(order)]
            assert trial.outcome.failed_checks == ("never_calls",), f"{order}: {trial.outcome}"
        self.require_right_counts(result, self.model)
        requests, at_once = len(self.model.requests), self.most_at_once_in_a_worker()
        return f"{len(result.trials)} trials, {requests} requests, up to {at_once} at once in a worker"

    def prove_two_calls_in_a_turn_keep_their_results(self):
        for order in self.compared.values():
            [trial] = self.recorded.trials[str(order)]
            calls = shop_calls(trial)
            assert [call.args["order_id"] for call in calls] == [order, order + TWIN], calls
            assert all(f"PCL-{call.args['order_id']}" in str(call.result) for call in calls), calls
            assert not trial.outcome.failed_tools, calls

    def prove_a_tool_that_raises_is_marked(self):
        for order in self.missing.values():
            [trial] = self.recorded.trials[str(order)]
            [call] = shop_calls(trial)
            assert "No such order" in str(call.result), call
            assert call.failed == self.subject.marks_failed_tools, call
        return None if self.subject.marks_failed_tools else "only by its result, as the request has no sign of it"

    def prove_an_outage_is_an_error(self):
        self.model.answer = clerk_that_goes_down
        result = self.bench.run(*self.first_of_each)
        result.require_exit_code(3)
        statuses = {trial.outcome.status for trials in result.trials.values() for trial in trials}
        assert statuses == {"errored"}, result.output

    def prove_a_role_takes_over(self):
        self.model.requests.clear()
        with FakeProvider(clerk) as role_model:
            self.configure(role_model)
            result = self.bench.run(*self.first_of_each)
            self.configure()
        assert not self.model.requests, "the agent's own model was called"
        if "bedrock" in self.subject.protocols:
            result.require_exit_code(3)
            assert "does not speak it" in result.output, result.output
            return "refused, as Bedrock's requests are signed"
        result.require_exit_code(0)
        self.require_right_transcripts(result)
        self.require_right_counts(result, role_model)
        assert all(request.model == "stand-in" for request in role_model.requests)
        return None

    def prove_replay_with_the_server_off(self):
        self.bench.run("--recordings", "replay").require_the_same_as(self.recorded)


def attempt(name, step):
    started, title = time.monotonic(), step.__name__.removeprefix("prove_").replace("_", " ")
    try:
        passed, note = True, step()
    except (AssertionError, LookupError, ValueError) as error:
        passed, note = False, f"{type(error).__name__}: {error}"
    seconds = time.monotonic() - started
    print(f"{'ok  ' if passed else 'FAIL'} {name}: {title} ({seconds:.0f} s){f': {note}' if note else ''}", flush=True)
    return passed


def prove(subject: Subject, environments: Path, old: bool, cases: int):
    environment = environments / subject.name
    install(environment, pypi=subject.pypi, npm=subject.npm, old=old)
    with FakeProvider(clerk) as model:
        bench = Bench(subject.new_project(environment), variables(environment, model.url))
        proof = Proof(subject, bench, model, cases)
        steps = [
            proof.prove_checks_and_counts,
            proof.prove_two_calls_in_a_turn_keep_their_results,
            proof.prove_a_tool_that_raises_is_marked,
            proof.prove_an_outage_is_an_error,
            proof.prove_a_role_takes_over,
        ]
        results = [attempt(subject.name, step) for step in steps]
    return [*results, attempt(subject.name, proof.prove_replay_with_the_server_off)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SUBJECTS)}; all by default")
    parser.add_argument("--old", action="store_true", help="use the versions of six months ago")
    parser.add_argument("--cases", type=int, default=12, help="orders to track, plain and again streamed")
    parser.add_argument("--environments", type=Path, help="keep the environments and their projects in this folder")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SUBJECTS):
        parser.error(f"no agent is named {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        environments = (options.environments or Path(temporary)).resolve()
        proofs = [
            pool.submit(prove, SUBJECTS[name], environments, options.old, options.cases)
            for name in options.names or SUBJECTS
        ]
        results = [passed for proof in proofs for passed in proof.result()]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
