"""Samples public trace exports, and checks that each gives the message that its user sent.

    python validation/traces.py DATA_FOLDER

The folder has `traces/`, with the fixtures of Langfuse, OpenLLMetry, AgentPrism, agentevals and Strands Evals.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from proctor.curate.sample import sample
from proctor.errors import SetupError
from proctor.project.project import Project

# Words that each file's one message has, as a model read them from the file. None where no user speaks.
EXPECTED = {
    "otlp/tempo_genai_old.json": "list all helm releases",
    # This one has model spans only, so the message comes inside the prompt that the framework put round it.
    "otlp/openinference_research_agent.json": "what are the AI trends in 2025",
    "flat-spans/pydantic_ai_live_spans.json": "What's the weather like in Seattle right now?",
    "flat-spans/openai_agents_genai_live_spans.json": "Look up the stock price for AMZN",
    "anthropic/anthropic_tools_legacy.json": "What is the weather like right now in New York?",
    "anthropic/anthropic_tools_history_legacy.json": "What is the weather and current time in San Francisco?",
    "openai/open_ai_function_calls_tools_parallel.json": "What's the weather like in San Francisco and Boston?",
    "openai/responses_tool_calls.json": "What's the weather in London?",
    "openai/chat_tool_calls.json": None,
}


def langfuse_reading(trace: Path) -> str:
    """The last user message in Langfuse's own reading of the trace's first observation."""
    readings = json.loads(trace.with_name(trace.name.replace(".trace.", ".chatml.")).read_bytes())
    messages = next(iter(readings.values()))["input"]["data"]
    return [message["content"] for message in messages if message.get("role") == "user"][-1]


def sampled(path: Path) -> list[str]:
    with TemporaryDirectory() as folder:
        Path(folder, "proctor.toml").write_text('[agents.any]\nentry = "builtins:repr"\n', encoding="utf-8")
        try:
            return [item.case["input"] for item in sample(Project(folder), path, suite="real").candidates]
        except SetupError as error:
            print(f"     {error.problems[0].message}")
            return []


def main(data: Path) -> int:
    traces = data / "traces"
    expected = {traces / name: words for name, words in EXPECTED.items()}
    expected |= {path: langfuse_reading(path) for path in sorted(traces.glob("langfuse/*.trace.json"))}
    misses = 0
    for path, words in expected.items():
        inputs = sampled(path)
        right = path.is_file() and (not inputs if words is None else len(inputs) == 1 and words in inputs[0])
        misses += not right
        print(f"{'ok  ' if right else 'MISS'} {path.relative_to(traces).as_posix()}: {inputs!r:.100}")
    print(f"{len(expected) - misses} of {len(expected)} files gave what was expected.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
