"""Check that Proctor can be added to an environment without moving its framework or its vendor's SDK.

    python validation/frameworks/resolve.py

It installs nothing. Each framework is resolved alone, as of today and as of six months ago. Proctor is
then added to that result today, as `pip install` would add it to an existing environment.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from environments import REPOSITORY, SIX_MONTHS_AGO, UV

FRAMEWORKS = [
    "crewai",
    "google-adk",
    "strands-agents",
    "smolagents[openai]",
    "litellm",
    "openai-agents",
    "langchain-openai",
    "pydantic-ai",
]
SDKS = ["openai", "anthropic", "google-genai", "boto3", "botocore"]


class Unresolvable(Exception):
    pass


def resolve(requirements, lock, *options):
    """Return each package's version. uv keeps the versions that are in `lock` already, wherever it can."""
    command = [*UV, "pip", "compile", "-", "--no-header", "--no-annotate", "--python", sys.executable]
    done = subprocess.run(
        [*command, "--output-file", lock, *options], input="\n".join(requirements), capture_output=True, text=True
    )
    if done.returncode:
        raise Unresolvable(done.stderr)
    return dict(line.split("==") for line in lock.read_text(encoding="utf-8").splitlines() if "==" in line)


def keeps_its_versions(framework, *options):
    with tempfile.TemporaryDirectory() as folder:
        lock = Path(folder, "requirements.txt")
        try:
            before = resolve([framework], lock, *options)
            after = resolve([framework, f"proctor-evals @ {REPOSITORY.as_uri()}"], lock)
        except Unresolvable as error:
            print(f"FAIL  {framework}\n{error}")
            return False
    watched = [name for name in (framework.partition("[")[0], *SDKS) if name in before]
    moved = [name for name in before if after.get(name) != before[name]]
    kept = not set(watched) & set(moved)
    print("ok  " if kept else "FAIL", ", ".join(f"{name} {before[name]}" for name in watched))
    for name in moved:
        print(f"       moves {name} from {before[name]} to {after.get(name)}")
    return kept


def main():
    results = []
    for title, options in (("Today", []), (f"As of {SIX_MONTHS_AGO}", ["--exclude-newer", SIX_MONTHS_AGO])):
        print(title)
        results += [keeps_its_versions(framework, *options) for framework in FRAMEWORKS]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
