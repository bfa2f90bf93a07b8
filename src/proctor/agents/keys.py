"""The key for a service that an agent's table names."""

import os

from proctor.errors import RunStopped


def bearer(key_env: str | None) -> dict[str, str]:
    if not key_env:
        return {}
    key = os.environ.get(key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise RunStopped(f"The environment variable {key_env} does not hold a key.")
    return {"Authorization": f"Bearer {key}"}
