"""Tools from MCP servers, through version 1 or 2 of the official SDK."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from proctor.agents.settings import McpSettings
from proctor.agents.tools import AgentTool, tool_from_schema
from proctor.errors import ProctorError, RunStopped, SetupError, TrialError, describe, missing_extra
from proctor.models import chat
from proctor.models.keys import bearer
from proctor.models.placeholder_keys import without_placeholders
from proctor.user_code.imports import load_reference

_CONNECT_SECONDS = 60


class SharedConnection:
    """A connection to an MCP server, which all the trials of a run share.

    It is opened on first use, on a task of its own, since an MCP client must be closed by the task that opened it.
    """

    def __init__(self, name: str, connect: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        self.name = name
        self._connect = connect
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._closing = asyncio.Event()
        self._value: Any = None
        self._fault: Exception | None = None

    async def get(self) -> Any:
        self._task = self._task or asyncio.create_task(self._hold(), context=Context())
        await self._settled.wait()
        if isinstance(self._fault, ProctorError):
            raise self._fault
        if self._fault:
            raise RunStopped(f"{self.name} does not answer: {describe(self._fault)}")
        return self._value

    async def _hold(self) -> None:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, self._connect() as self._value:
                limit.reschedule(None)
                self._settled.set()
                await self._closing.wait()
        except Exception as error:
            self._fault = error
        finally:
            self._settled.set()

    async def aclose(self) -> None:
        self._closing.set()
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, 5 if self._settled.is_set() else 0)


def _as_sent(message: Any) -> dict[str, Any]:
    """A message with the protocol's names for its fields, since the SDK's two versions name them differently."""
    fields: dict[str, Any] = message.model_dump(by_alias=True)
    return fields


async def _listing(client: Any) -> list[chat.Tool]:
    tools, cursor = [], None
    while True:
        page = _as_sent(await client.list_tools(cursor=cursor))
        tools += [chat.Tool(tool["name"], tool["description"] or "", tool["inputSchema"]) for tool in page["tools"]]
        if (cursor := page["nextCursor"]) is None:  # an empty string is a cursor
            return tools


async def list_server(server: Any) -> list[AgentTool]:
    """The tools of a server object, by the names that a client sees and not those of its functions."""
    async with _client_of(server) as client:
        return [tool_from_schema(tool.name, tool.parameters) for tool in await _listing(client)]


def _is_version_1() -> bool:
    return not hasattr(import_module("mcp"), "Client")


@asynccontextmanager
async def _client_of(server: Any) -> AsyncIterator[Any]:
    """Connect to a server object, or over a transport."""
    mcp = import_module("mcp")
    if not _is_version_1():
        async with mcp.Client(server) as client:
            yield client
    elif isinstance(server, AbstractAsyncContextManager):
        async with server as (reader, writer, *_), mcp.ClientSession(reader, writer) as client:
            await client.initialize()
            yield client
    else:
        async with import_module("mcp.shared.memory").create_connected_server_and_client_session(server) as client:
            yield client


@asynccontextmanager
async def _connect(settings: McpSettings) -> AsyncIterator[tuple[Any, list[chat.Tool]]]:
    from mcp import StdioServerParameters, stdio_client

    async with AsyncExitStack() as stack:
        server: Any
        if settings.command:
            program, *arguments = settings.command
            parameters = StdioServerParameters(command=program, args=arguments, env=without_placeholders(os.environ))
            server = stdio_client(parameters, sys.__stderr__ or sys.stderr)
        elif settings.url:
            from mcp.client.streamable_http import streamable_http_client

            library = import_module("httpx" if _is_version_1() else "httpx2")
            http = await stack.enter_async_context(library.AsyncClient(headers=bearer(settings.key_env), timeout=None))
            server = streamable_http_client(settings.url, http_client=http)
        else:
            server = load_reference(settings.entry or "")
        client = await stack.enter_async_context(_client_of(server))
        yield client, await _listing(client)


class McpServers:
    """The servers of one agent. Each is started once for a run."""

    def __init__(self, servers: dict[str, McpSettings]) -> None:
        if servers and not find_spec("mcp"):
            raise missing_extra("mcp", "An MCP server")
        for name, settings in servers.items():
            if sum(map(bool, (settings.entry, settings.command, settings.url))) != 1:
                raise SetupError.of(f'Its MCP server "{name}" is not clear.', "Give one of entry, command and url.")
        self._connections = [
            (settings.prefix, SharedConnection(f'The MCP server "{name}"', partial(_connect, settings)))
            for name, settings in servers.items()
        ]

    async def _catalogue(self) -> dict[str, tuple[Any, chat.Tool]]:
        """Map each tool's name, with its server's prefix, to the client and the tool as the server lists it."""
        found = {}
        for prefix, connection in self._connections:
            client, tools = await connection.get()
            for tool in tools:
                if prefix + tool.name in found:
                    raise SetupError.of(f'Two of its MCP servers have "{prefix}{tool.name}".', "Give one a prefix.")
                found[prefix + tool.name] = client, tool
        return found

    async def offered(self) -> list[chat.Tool]:
        catalogue = await self._catalogue()
        return [chat.Tool(name, tool.description, tool.parameters) for name, (_, tool) in catalogue.items()]

    async def tools(self) -> list[AgentTool]:
        return [tool_from_schema(tool.name, tool.parameters) for tool in await self.offered()]

    async def call(self, name: str, arguments: dict[str, Any]) -> tuple[Any, bool]:
        """A tool's result, and whether it failed."""
        if not (found := (await self._catalogue()).get(name)):
            return f'Error: there is no tool "{name}".', True
        from mcp.types import INVALID_PARAMS

        client, tool = found
        try:
            result = _as_sent(await client.call_tool(tool.name, arguments))
        except Exception as error:
            if getattr(getattr(error, "error", None), "code", None) == INVALID_PARAMS:
                return f"Error: {error}", True
            raise TrialError(f'the MCP server of "{name}" broke: {describe(error)}') from error
        text = "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
        return text or result["structuredContent"], result["isError"]

    async def aclose(self) -> None:
        for _, connection in self._connections:
            await connection.aclose()
