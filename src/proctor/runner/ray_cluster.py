"""Joining a Ray cluster, or starting a private one on this machine."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from proctor.errors import RunStopped, describe, missing_extra

_NOT_SENT = [".git", ".proctor", ".venv", "venv", "node_modules", ".env", ".env.*", "/evals/_history"]
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what keeps Ray on loopback on any system
    # Whoever reaches a cluster can run code on it, and other users of this machine reach loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # the agent sees the GPUs that it would see without Ray
}


def _start_private() -> None:
    import ray
    from ray._private import node, ray_constants

    # With the dashboard and usage reporting both off, Ray still starts a server whose one act is to ask cloud metadata
    # addresses where it runs. No option prevents that. The constant was read at import, which may be long past.
    with patch.object(node.Node, "start_api_server"), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, logging_level=logging.ERROR)


@contextmanager
def ray_cluster(root: Path) -> Iterator[Path]:
    """The cluster that this process is in, else the one at RAY_ADDRESS, else a new one. Gives the workers' folder."""
    if not find_spec("ray"):
        raise missing_extra("ray", "--executor ray")
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        yield Path() if ray.get_runtime_context().runtime_env.get("working_dir") else root
        return
    address = os.environ.get("RAY_ADDRESS", "").strip() or "local"
    with patch.dict(os.environ, _PRIVATE if address == "local" else {}):
        ray = import_module("ray")
        try:
            try:
                if address == "local":
                    _start_private()
                else:
                    files = {"working_dir": str(root), "excludes": _NOT_SENT}
                    ray.init(address, runtime_env=files, logging_level=logging.ERROR)
            except Exception as error:
                raise RunStopped(f'Cannot use the Ray cluster "{address}": {describe(error)}') from error
            yield root if address == "local" else Path()
        finally:
            ray.shutdown()
