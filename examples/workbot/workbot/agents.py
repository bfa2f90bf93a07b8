"""WorkBot's three agents. They know nothing of Proctor, and name no model: whoever runs one gives it a model."""

import re
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_ai import Agent, ModelSettings, NativeOutput, TextOutput, ToolOutput

from workbot import tools
from workbot.example_turns import ExampleTurns

SETTINGS = ModelSettings(max_tokens=100)
LABELS = {"team": ("IT", "finance", "HR", "maintenance"), "priority": ("emergency", "routine")}


class Record(BaseModel):
    type: Literal["invoice", "email", "letter", "job"]
    company: str
    dollars: float
    date: str


def read_ticket(sentence: str) -> dict[str, str | None]:
    """The model routes far better in a sentence than in JSON, so the labels are read from its sentence."""
    words = re.findall(r"\w+", sentence)
    return {key: next((word for word in words if word in labels), None) for key, labels in LABELS.items()}


def _agent(prompt: str, *, repeat_nearest: bool = False, **options: Any) -> Agent:
    instructions = (tools.ROOT / "prompts" / prompt).read_text(encoding="utf-8")
    examples = ExampleTurns(repeat_nearest=repeat_nearest)
    return Agent(instructions=instructions, model_settings=SETTINGS, capabilities=[examples], **options)


chat = _agent(
    "system.md",
    repeat_nearest=True,
    tools=[
        tools.policy_search,
        tools.file_finder,
        tools.calculator,
        tools.page_reader,
        tools.incident_report,
    ],
    # A refusal ends the run in fixed words.
    output_type=[str, *(ToolOutput(refuse, name=refuse.__name__) for refuse in (tools.confidential, tools.chitchat))],
)
extract = _agent("extract.md", output_type=NativeOutput(Record))
triage = _agent("triage.md", output_type=TextOutput(read_ticket))
