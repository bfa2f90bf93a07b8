"""Write the Berkeley function-calling benchmark's possible answers as checks, and compare with its own checker.

    python validation/berkeley_answers.py

It installs the benchmark's own package in a temporary folder. The possible answers are the work of its authors.
This covers the single-turn categories. The others are scored by running the calls, or on the final text.

The suite is linted and run on one right answer for each case. Then right and wrong answers, made by rule from the
possible ones, are scored by the suite's checks and by the benchmark's checker. That leaves out Java and JavaScript,
where its checker wants each argument as source code.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from proctor import Message, ToolCall, Transcript, api
from proctor.checks.expect import checks_of

BENCHMARK = "bfcl-eval==2026.3.23"
CATEGORIES = [f"{live}{kind}" for live in ("", "live_") for kind in ("multiple", "parallel", "parallel_multiple")] + [
    "simple_python",
    "live_simple",
]
OTHER_LANGUAGES = ["simple_java", "simple_javascript"]
LEAST_AGREEMENT = 0.995
STRICTER = "only the benchmark passes it"
LEFT_OUT = ""
"""Among an argument's possible values, this says that it is optional."""
AGENT = """
def answer(calls):
    from proctor import Message, ToolCall, Transcript
    return Transcript([Message("assistant", calls=[ToolCall(tool, args) for tool, args in calls])])
"""


def is_choices(value):
    return isinstance(value, dict) and all(isinstance(options, list) for options in value.values())


def expected(value):
    """A mapping in a possible answer lists each key's possible values."""
    if isinstance(value, list):
        return list(map(expected, value))
    return {key: one_of(options) for key, options in value.items()} if is_choices(value) else value


def one_of(options):
    values = [expected(option) for option in options if option != LEFT_OUT]
    if not values:
        return {"$absent": True}
    choice = values[0] if len(values) == 1 else {"$one_of": values}
    return {"$optional": choice} if LEFT_OUT in options else choice


def expect_for(calls):
    return {
        "calls": [{"tool": tool, "args": {"$phrase": expected(args)}, "exact": True} for tool, args in calls],
        "order": "unordered",
        "other_calls": False,
    }


def example(value, place, *, bare=False):
    """The answer that takes the value at `place` of each list, and with `bare`, leaves out all that it may."""
    if isinstance(value, list):
        return [example(item, place, bare=bare) for item in value]
    if not is_choices(value):
        return value
    given = {key: [option for option in options if option != LEFT_OUT] for key, options in value.items()}
    kept = [key for key in value if given[key] and not (bare and LEFT_OUT in value[key])]
    return {key: example(given[key][place], place, bare=bare) for key in kept}


def altered(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value * 2 + 1001
    return f"{value}zz" if isinstance(value, str) else "zz"


def answers(calls):
    """Yield answers to score, each after the way in which it was made."""
    first = [(tool, example(args, 0)) for tool, args in calls]
    yield "first values", first
    yield "last values, calls reversed", [(tool, example(args, -1)) for tool, args in reversed(calls)]
    yield "optional ones left out", [(tool, example(args, 0, bare=True)) for tool, args in calls]
    yield "a call dropped", first[1:]
    yield "a call repeated", [*first, first[0]]
    (tool, args), rest = first[0], first[1:]
    yield "an unknown argument", [(tool, args | {"unknown": 1}), *rest]
    for key, value in args.items():
        yield "an argument dropped", [(tool, {name: args[name] for name in args if name != key}), *rest]
        yield "an argument changed", [(tool, args | {key: altered(value)}), *rest]
        if isinstance(value, str) and value.isascii():
            yield "text in another case", [(tool, args | {key: value.swapcase()}), *rest]


def their_checker(folder):
    """Its table of models imports every vendor's SDK, and is only asked about dots in names."""
    sys.path.insert(0, str(folder))
    models = defaultdict(lambda: SimpleNamespace(underscore_to_dot=False))
    sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(MODEL_CONFIG_MAPPING=models)
    from bfcl_eval.constants.enums import Language
    from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker

    def check(task, answer):
        given = [{tool: args} for tool, args in answer]
        return ast_checker(task["function"], given, task["ground_truth"], Language.PYTHON, task["category"], "any")

    return check


def read_tasks(data):
    def rows(path):
        return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]

    for category in CATEGORIES + OTHER_LANGUAGES:
        file = f"BFCL_v4_{category}.json"
        for question, answer in zip(rows(data / file), rows(data / "possible_answer" / file), strict=True):
            calls = [item for call in answer["ground_truth"] for item in call.items()]
            yield question | answer | {"category": category, "calls": calls}


def main(folder: Path) -> int:
    tasks = {task["id"]: task for task in read_tasks(folder / "bfcl_eval" / "data")}
    tools = sorted({tool for task in tasks.values() for tool, _ in task["calls"]})
    cases = [
        {"id": id, "input": next(answers(task["calls"]))[1], "expect": expect_for(task["calls"])}
        for id, task in tasks.items()
    ]
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        (root / "evals").mkdir()
        (root / "evals" / "berkeley.json").write_text(json.dumps({"cases": cases}), encoding="utf-8")
        (root / "replay.py").write_text(AGENT, encoding="utf-8")
        config = f'[agents.replay]\nentry = "replay:answer"\ntools = {json.dumps(tools)}\n'
        (root / "proctor.toml").write_text(config, encoding="utf-8")
        passed = sum(case.passes for case in api.run(root, runs=1).cases.values())
        selections = api.open_project(root).selections.values()
        checks = {item.case.id: checks_of(item.case.expect, safety=False)[0] for item in selections}
    print(f"{len(tasks):,} tasks are written as checks and pass lint. {passed:,} pass on their first possible answer.")

    theirs, agreed, differed = their_checker(folder), Counter(), Counter()
    for id, task in tasks.items():
        for how, answer in answers(task["calls"]) if task["category"] in CATEGORIES else ():
            transcript = Transcript([Message("assistant", calls=[ToolCall(tool, args) for tool, args in answer])])
            ours, verdict = checks[id].score(transcript).value == 1, theirs(task, answer)
            if ours == verdict["valid"]:
                agreed["pass" if ours else "fail"] += 1
            else:
                differed[how, STRICTER if verdict["valid"] else verdict["error_type"]] += 1
    total = agreed.total() + differed.total()
    print(f"Of {total:,} answers, both pass {agreed['pass']:,} and both fail {agreed['fail']:,}. They differ on:")
    for (how, why), count in differed.most_common():
        print(f"  {count:4}  {how}: {why}")
    is_stricter = any(why == STRICTER for _, why in differed)
    return 0 if passed == len(tasks) and not is_stricter and agreed.total() >= LEAST_AGREEMENT * total else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as target:
        install = ["pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--target", target, BENCHMARK]
        subprocess.run([sys.executable, "-m", "uv", *install], check=True)
        sys.exit(main(Path(target)))
