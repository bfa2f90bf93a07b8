"""Reads the key for a provider, an agent's endpoint or an MCP server from the environment."""

import os
from pathlib import Path

from proctor.errors import RunStopped
from proctor.models.placeholder_keys import is_placeholder
from proctor.redaction.dotenv import dotenv_entries


def read_key(variable: str, *, if_missing: str, if_malformed: str) -> str:
    """Return the key in an environment variable, or stop the run with one of the two messages."""
    key = os.environ.get(variable, "").strip()
    if not key or is_placeholder(key):
        raise RunStopped(if_missing)
    if not (key.isascii() and key.isprintable()):  # an HTTP library would quote it in its error
        raise RunStopped(if_malformed)
    return key


def how_to_set(variable: str) -> str:
    """Say how the agent gets a variable that it lacks. Call this in the project's root."""
    if any(name == variable and value.strip() for name, value in dotenv_entries(Path.cwd())):
        return f"{variable} is in a .env file, which the agent has not loaded and Proctor does not load. Export it."
    return f"Export {variable}. In CI, add it as a secret, and have the workflow pass it on."


def bearer(key_env: str | None) -> dict[str, str]:
    """Return the header that sends the key in `key_env`, or no header if no variable is named."""
    if not key_env:
        return {}
    message = f"The environment variable {key_env} does not hold a key."
    return {"Authorization": f"Bearer {read_key(key_env, if_missing=message, if_malformed=message)}"}
