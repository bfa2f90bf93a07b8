"""The names of the variables that held each agent's keys when its answers were stored. No value is ever written.

A replay puts a placeholder only in those, so an agent that picks its provider by which keys are set picks the same.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from proctor.files.io import write_whole
from proctor.files.layout import ANSWERS, RECORDINGS
from proctor.models.placeholder_keys import KEY_NAME, VENDORS_KEYS
from proctor.project.project import Project
from proctor.redaction.dotenv import dotenv_entries

_FILE = "_keys.json"

KeyNames = dict[str, list[str]]
"""By agent."""


def note_key_names(folder: Path, agent: str, names: Sequence[str]) -> None:
    if names and (noted := _read(folder)).get(agent) != list(names):
        write_whole(folder / _FILE, msgspec.json.encode(noted | {agent: names}, order="sorted") + b"\n")


def variables_at_hand(root: Path) -> set[str]:
    """Those that have a value in the environment, or in a .env file that the agent may load."""
    return {name for name, value in (*os.environ.items(), *dotenv_entries(root)) if value.strip()}


def missing_for_replay(project: Project) -> KeyNames:
    """The keys that the committed recordings were made with, and that are not here."""
    noted = _read(project.root / RECORDINGS)
    return _missing(project, noted, variables_at_hand(project.root)) if noted else {}


def missing_for_reuse(project: Project) -> KeyNames:
    """The same for main's kept answers. With another vendor's key, the agent is left to go live on that."""
    noted = _read(project.root / ANSWERS)
    at_hand = variables_at_hand(project.root) if noted else set()
    others = at_hand.intersection(VENDORS_KEYS)
    return _missing(project, {agent: names for agent, names in noted.items() if others <= set(names)}, at_hand)


def _missing(project: Project, noted: KeyNames, at_hand: Collection[str]) -> KeyNames:
    named = project.config.table.key_variables
    return {
        agent: [name for name in names if name not in at_hand and (name in named or KEY_NAME.fullmatch(name))]
        for agent, names in noted.items()
        if agent in project.config.agents
    }


def _read(folder: Path) -> KeyNames:
    try:
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=KeyNames)
    except (OSError, ValueError):
        return {}
