"""The agents under test: what each needs installed, and its table in proctor.toml."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from environments import HERE

MODES = ("plain", "streamed")


@dataclass
class Subject:
    name: str
    protocols: tuple[str, str]
    """Of its plain and its streamed form."""
    pypi: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    marks_failed_tools: bool = True
    """Its requests say that a tool raised, with a flag or in set words."""

    def table(self, mode: str) -> str:
        is_streamed = mode == "streamed"
        if self.npm:
            flags = ["--stream"] if is_streamed else []
            source = "command = " + json.dumps(["node", f"{self.name}_agent.mjs", *flags, "{{input}}"])
        else:
            source = f'entry = "{self.name}_agent:{"answer_streamed" if is_streamed else "answer"}"'
        return f'[agents.{mode}]\n{source}\ntools = ["find_order", "track_parcel", "issue_refund"]'

    def new_project(self, environment: Path) -> Path:
        """Node looks for packages in the folders above a program, so the project is inside its environment."""
        project = environment / "project"
        shutil.rmtree(project, ignore_errors=True)
        return shutil.copytree(HERE / "agents", project)


SUBJECTS = {
    subject.name: subject
    for subject in (
        Subject("crewai", ("openai", "openai"), pypi=("crewai",)),
        Subject("adk", ("gemini", "gemini"), pypi=("google-adk",)),
        Subject("strands", ("bedrock", "bedrock"), pypi=("strands-agents",)),
        Subject("smolagents", ("openai", "openai"), pypi=("smolagents[openai]",)),
        Subject("litellm", ("openai", "anthropic"), pypi=("litellm",)),
        Subject("vercel", ("openai", "openai"), npm=("ai", "@ai-sdk/openai", "zod"), marks_failed_tools=False),
    )
}
