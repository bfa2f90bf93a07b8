"""Holds `proctor import` against promptfoo itself, on a folder of promptfoo's configs.

    python validation/promptfoo_import.py PROMPTFOO CONFIGS RESULTS

PROMPTFOO is its program, and CONFIGS is searched for promptfooconfig*.yaml and .json. promptfoo runs each with its echo
provider, and its results are kept in RESULTS for the next time. It loads a config's JavaScript, and reports use even
when told not to, so run this without a network, as under `unshare -rn`.

Each case must have the input that promptfoo filled in, each expected text that it filled in, and the verdict that it
gave on each echoed prompt. A difference in its checks is silent unless the import listed one of its assertions.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from proctor import Message, Transcript, api
from proctor.cases.placeholders import filled_case
from proctor.checks.expect import checks_of
from proctor.checks.text import leaves
from proctor.curate.candidates import decode_case
from proctor.curate.flat_rows import ConvertedRow
from proctor.curate.promptfoo.converting import PromptfooReader
from proctor.curate.promptfoo.references import read_data
from proctor.errors import SetupError

# Takes out all that would call a model or run code, and adds a prompt that prints each variable as it was filled.
HOOK = r"""
const LOCAL = /^(not-)?(equals|regex|starts-with|is-json|word-count|i?contains(-all|-any)?)$/;
const JUDGED = /^(llm-rubric|g-eval|factuality|model-graded-(closedqa|factuality))$/;
const isCode = (value) => /^(package:|file:\/\/.*\.([cm]?[jt]s|py|rb|pdf)(:[\w.]+)?$)/.test(value);
const kept = (list) => (list || []).flatMap((one) => {
  if (one.type === 'assert-set') return kept(one.assert);
  if (typeof one.value === 'string' && isCode(one.value)) return [];
  if (LOCAL.test(one.type)) return [{type: one.type, value: one.value}];
  return JUDGED.test(one.type) ? [one.value].flat().map((value) => ({type: 'not-equals', value, metric: 'judge'})) : [];
});
module.exports = (hook, context) => {
  if (hook !== 'beforeAll') return context;
  const suite = context.suite, names = new Set();
  const inScenarios = (suite.scenarios || []).flatMap((one) => [...one.config, ...(one.tests || [])]);
  for (const test of [suite.defaultTest, ...(suite.tests || []), ...inScenarios].filter(Boolean)) {
    for (const key of ['provider', 'providers', 'providerOutput', 'assertScoringFunction']) delete test[key];
    for (const key of ['provider', 'transform', 'postprocess', 'repeat']) delete test.options?.[key];
    if (test.prompts) test.prompts = [...test.prompts, 'probe'];
    test.assert = kept(test.assert);
    for (const name of Object.keys(test.vars || {})) {
      if (/^[A-Za-z_]\w*$/.test(name)) names.add(name);
      if (typeof test.vars[name] === 'string' && isCode(test.vars[name])) test.vars[name] = 'made by code';
    }
  }
  const probe = ['probe', ...[...names].map((name) => `${name}={{ ${name} | dump }}`)].join('\n');
  const texts = suite.prompts.filter((one) => !one.function && !/^\w+:\/\//.test(one.raw));
  suite.prompts = [...texts, {raw: probe, label: 'probe'}];
  suite.providerPromptMap = {};
  return context;
};
"""
SETTINGS = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
}


def promptfoo_results(program: str, config: Path, saved: Path) -> Any:
    if not saved.exists():
        hook = saved.with_name("hook.cjs")
        hook.write_bytes(HOOK.encode())
        environment = SETTINGS | {"PATH": os.environ["PATH"], "HOME": str(saved.parent)}
        environment["NODE_COMPILE_CACHE"] = str(saved.with_name("compiled"))
        arguments = ["eval", "-c", config.name, "-r", "echo", "--grader", "echo", "-x", f"file://{hook}", "-o", saved]
        arguments += ["--no-cache", "--no-write", "--no-table", "--no-share", "--repeat", "1", "--delay", "0"]
        done = subprocess.run([program, *arguments], cwd=config.parent, env=environment, capture_output=True, text=True)
        if not saved.exists():
            saved.write_text(json.dumps({"failed": (done.stdout + done.stderr)[-600:]}), encoding="utf-8")
    return json.loads(saved.read_bytes())


def expected_input(results: list[Any], templates: list[str]) -> Any:
    """The variables that the test's prompts name, as the probe printed them."""
    [probe] = (result for result in results if result["prompt"]["label"] == "probe")
    lines = (line.partition("=") for line in probe["response"]["output"].split("\n")[1:])
    values = {name: json.loads(value) for name, _, value in lines if value}
    tags = " ".join(re.findall(r"\{[{%].*?[}%]\}", re.sub(r"(?s)\{#.*?#\}", "", " ".join(templates)), re.DOTALL))
    return {name: value for name, value in values.items() if re.search(rf"(?<![\w.]){name}\b", tags)} or values


def is_part(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return bool(part or not whole) and all(key in whole and is_part(part[key], whole[key]) for key in part)
    return part == whole


def has_input(given: Any, wanted: dict[str, Any], results: list[Any]) -> bool:
    if isinstance(given, dict) and given.keys() == wanted.keys() and len(wanted) > 1:
        return is_part(given, wanted)
    if len(results) == 1:  # No prompt could be read, so any variable may be the one.
        return given in wanted.values()
    is_the_prompt = any(given == result.get("response", {}).get("output") for result in results)
    return (len(wanted) == 1 and is_part(given, *wanted.values())) or (is_the_prompt and not wanted)


def turns_on_letter_case(assertion: Any, answer: str) -> bool:
    """Every import with a phrase says that letter case is ignored here, so this difference is not silent."""
    phrases = leaves(assertion.get("value")) if assertion["type"].removeprefix("not-").startswith("contains") else ()
    return any(phrase not in answer and phrase.lower() in answer.lower() for phrase in phrases)


def check_differences(row: ConvertedRow, results: list[Any]) -> list[str]:
    case = filled_case(decode_case({"id": "a", **row.case}), str)
    checks = [check for expect in case.expects for check in checks_of(expect, safety=False)]
    checks = [check for check in checks if not check.name.startswith("max_") and "calls" not in check.name]
    written = "\n".join(leaves(row.case.get("expect"))).replace("$${", "${")
    found = []
    for result in results:
        parts = (result.get("gradingResult") or {}).get("componentResults") or []
        for part in parts:
            text = (part.get("metadata") or {}).get("renderedAssertionValue") or part["assertion"].get("value")
            is_one_text = isinstance(text, str) and not re.search("-all|-any|is-json|word", part["assertion"]["type"])
            if is_one_text and text.strip() not in written and re.escape(text) not in written:
                found.append(f"no check has {text[:80]!r}")
        if "response" in result and result.get("gradingResult"):
            transcript = Transcript([Message("assistant", result["response"]["output"])])
            if any(turns_on_letter_case(part["assertion"], transcript.answer) for part in parts):
                continue
            passed = all(part["pass"] for part in parts if part["assertion"].get("metric") != "judge")
            if passed != all(check.score(transcript).value == 1 for check in checks):
                found.append(f"promptfoo {'passed' if passed else 'failed'} {transcript.answer[:80]!r}")
    return found


def compare(rows: list[ConvertedRow], output: Any, counts: Counter[str]) -> list[str]:
    """Pair each case with one of promptfoo's tests, and describe the silent differences."""
    tests = defaultdict(list)
    for result in output["results"]["results"]:
        tests[result["testIdx"]].append(result)
    prompts = [prompt["raw"] for prompt in output["results"]["prompts"]]
    unpaired = []
    for results in tests.values():
        if any(result["prompt"]["label"] == "probe" and result.get("response") for result in results):
            templates = [prompts[result["promptIdx"]] for result in results if result["prompt"]["label"] != "probe"]
            unpaired.append((expected_input(results, templates), results))
    silent = []
    for row in (row for row in rows if not row.fault):
        fitting = [test for test in unpaired if has_input(row.case["input"], *test)]
        if not fitting:
            silent.append(f"line {row.line}: promptfoo has no test with the input {str(row.case['input'])[:200]!r}")
            continue
        test = min(fitting, key=lambda test: len(check_differences(row, test[1])))
        unpaired.remove(test)
        differences = check_differences(row, test[1])
        is_listed = any(lost.startswith("the assertion") for lost in row.lost)
        counts["inputs right"] += 1
        counts["verdicts compared"] += 0 if is_listed else len(test[1])
        silent += [] if is_listed else [f"line {row.line}: {difference}" for difference in differences]
    if unpaired and not any(row.fault for row in rows):
        silent.append(f"{len(unpaired)} of promptfoo's tests have no case")
    return silent


def outcome(program: str, config: Path, saved: Path, counts: Counter[str]) -> tuple[str, list[str]]:
    with TemporaryDirectory() as root:
        Path(root, "proctor.toml").write_bytes(b'[agents.bot]\nentry = "bot:answer"\n')
        Path(root, "bot.py").write_bytes(b"def answer(given): return given\n")
        try:
            imported = api.import_cases(root, config, suite="imported")
        except SetupError as error:
            return "refused", [error.problems[0].message]
        rows = PromptfooReader(config, Path(root), None).from_document(read_data(config)).rows
    if all(row.fault for row in rows):
        return "refused", [rows[0].fault]
    output = promptfoo_results(program, config, saved)
    if "failed" in output:
        return "not run by promptfoo", [" ".join(output["failed"].split())]
    if silent := compare(rows, output, counts):
        return "changed in silence", silent
    is_whole = not imported.lost and not any(row.fault for row in rows)
    return "right" if is_whole else "right, with parts listed", []


def main(program: str, folder: str, results: str) -> int:
    Path(results).mkdir(exist_ok=True)
    configs = [path for path in Path(folder).resolve().rglob("promptfooconfig*") if path.suffix in (".yaml", ".json")]
    outcomes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for config in sorted(configs):
        name = config.relative_to(Path(folder).resolve()).as_posix()
        kind, details = outcome(program, config, Path(results, f"{name.replace('/', '+')}.json").resolve(), counts)
        outcomes[kind] += 1
        print(f"{kind}: {name}", *list(dict.fromkeys(details))[:8], sep="\n    ", flush=True)
    print(f"{len(configs)} configs: {dict(outcomes)}. {dict(counts)}")
    return bool(outcomes["changed in silence"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
