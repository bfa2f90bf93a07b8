"""Whether an app is on a version of its framework that Proctor's adapter knows."""

import re
from pathlib import Path, PurePosixPath

from proctor.agents.frameworks import patches

_BY_PACKAGE = {
    "agents": (patches.OPENAI_AGENTS, "openai-agents"),
    "pydantic_ai": (patches.PYDANTIC_AI, "pydantic-ai(?:-slim)?"),
    **dict.fromkeys(("langchain", "langchain_core", "langgraph", "deepagents"), (patches.LANGCHAIN, "langchain-core")),
}
_PINS = ("uv.lock", "poetry.lock", "requirements.txt", "pyproject.toml")


def has_adapter(package: str, folder: Path, file: PurePosixPath) -> bool:
    """Both the version that is installed here and the one that the app pins, which CI will install, must be known."""
    if package not in _BY_PACKAGE:
        return False
    versions, names = _BY_PACKAGE[package]
    name = names.replace("-", "[-_]")
    # A lock file has the version on the next line, and a requirement after its extras.
    pin = re.compile(
        rf"""(?<![\w-]){name}(?:"\s+version = "|(?:\[[^]]*\])?\s*(?:[=~]=\s*|= "[\^~]?))(\d[\d.]*)""", re.I
    )
    found = [versions.installed]
    for path in (folder / above / each for above in file.parents for each in _PINS):
        # On Windows, `pip freeze > requirements.txt` writes UTF-16.
        if path.is_file() and (pinned := pin.search(path.read_text("utf-8", "replace").replace("\0", ""))):
            found.append(tuple(map(int, re.findall(r"\d+", pinned[1]))))
            break
    return all(versions.first <= numbers < versions.before for numbers in found if numbers)
