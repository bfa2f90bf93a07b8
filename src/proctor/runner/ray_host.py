"""Workers on a Ray cluster: the one that the user names, or a private one on this machine."""

import asyncio
import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

from proctor.errors import RunStopped, describe, missing_extra
from proctor.runner.links import Link, OnOutput, ProcessLink, WorkerUnreachable
from proctor.runner.workers import Host

_START_SECONDS = 600
_NOT_SENT = [
    ".git",
    ".proctor",
    ".venv",
    "venv",
    "node_modules",
    ".env",
    ".env.*",
    "/evals/_history",
    "/evals/_recordings",
]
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


class _Relay:
    """An actor that starts an ordinary worker on its machine, and carries its bytes."""

    def __init__(self) -> None:
        self._printed: list[bytes] = []

    async def start(self, folder: Path) -> None:
        self._link = await ProcessLink.start(folder, os.environ, self._printed.append)

    async def send(self, data: bytes) -> None:
        self._link.send(data)

    async def receive(self) -> tuple[bytes, bytes]:
        """The worker's next messages, and what it has printed meanwhile."""
        return await self._link.receive(), self._take_printed()

    async def end(self) -> tuple[int | None, bytes]:
        return await self._link.end(), self._take_printed()

    def _take_printed(self) -> bytes:
        printed = b"".join(self._printed)
        self._printed.clear()
        return printed


class _RayLink:
    def __init__(self, relay: Any, on_output: OnOutput) -> None:
        self._relay = relay
        self._on_output = on_output
        self._unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self._sending = asyncio.create_task(self._send_in_order())

    async def _send_in_order(self) -> None:
        # Ray promises no order among the calls of an async actor.
        with suppress(Exception):  # `receive` reports the loss of the actor
            while True:
                await self._relay.send.remote(await self._unsent.get())

    def send(self, data: bytes) -> None:
        self._unsent.put_nowait(data)

    async def receive(self) -> bytes:
        try:
            data, printed = await self._relay.receive.remote()
        except Exception:
            return b""
        self._on_output(printed)
        return bytes(data)

    async def end(self) -> int | None:
        import ray

        self._sending.cancel()
        try:
            code, printed = await self._relay.end.remote()
        except Exception as error:
            raise WorkerUnreachable(f"The machine of a Ray worker was lost: {describe(error)}") from None
        finally:
            ray.kill(self._relay)
        self._on_output(printed)
        return cast(int | None, code)


@contextmanager
def ray_host(root: Path, concurrency: int) -> Iterator[tuple[Host, Path]]:
    """A host with a worker for each of the cluster's CPUs, up to `concurrency`, and the project's folder there."""
    with ray_cluster(root) as folder:
        import ray

        async def launch(on_output: OnOutput) -> Link:
            relay: Any = ray.remote(_Relay).options(num_cpus=1).remote()
            try:
                await asyncio.wait_for(relay.start.remote(folder), _START_SECONDS)
            except TimeoutError:
                raise RunStopped(f"No Ray worker started in {_START_SECONDS} s. Each needs one free CPU.") from None
            except Exception as error:
                raise RunStopped(f"Ray's workers cannot start: {describe(error)}") from None
            return _RayLink(relay, on_output)

        size = max(1, min(concurrency, int(ray.cluster_resources().get("CPU", 1))))
        yield Host(launch, most=size, least=size, has_own_copy=True), folder
