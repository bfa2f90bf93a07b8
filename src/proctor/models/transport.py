"""HTTP clients that hand each request to a role's routes, and the vendors' SDK clients on top of them.

The SDKs moved from httpx to its fork httpx2, and each takes only a client of its own library.
"""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from proctor.errors import RunStopped
from proctor.models.forwarding import forward_to_role

if TYPE_CHECKING:
    from proctor.models.model import Model

_SDK_CLIENTS = {"openai": "OpenAI", "anthropic": "Anthropic"}
# The SDKs insist on a key. The route puts the real one in its place, so an agent never holds it.
_PLACEHOLDER_KEY = "set-by-proctor"
# The route times each attempt, and no client on this transport does. But with its default timeout, Anthropic's SDK
# refuses a request with a high `max_tokens` unless it is streamed.
_TIMEOUT = 3600.0


def sdk_client(model: "Model", sdk: str, base_url: str | None, *, is_async: bool) -> Any:
    """Make a client of the `openai` or `anthropic` package that the user has."""
    if not find_spec(sdk):
        raise RunStopped(
            f"The agent asks for a client of the {sdk} SDK, which is not installed. Run: pip install {sdk}"
        )
    client = getattr(import_module(sdk), f"Async{_SDK_CLIENTS[sdk]}" if is_async else _SDK_CLIENTS[sdk])
    http = http_client(model, sdk, is_async=is_async)
    return client(api_key=_PLACEHOLDER_KEY, base_url=base_url, max_retries=0, timeout=_TIMEOUT, http_client=http)


def http_client(model: "Model", sdk: str, *, is_async: bool) -> Any:
    library = _library_of(sdk)
    client = library.AsyncClient if is_async else library.Client
    return client(transport=_transport_class(library)(model), timeout=_TIMEOUT, trust_env=False)


@cache
def _library_of(sdk: str) -> ModuleType:
    """The HTTP library that an SDK is built on. Without the SDK, it is the one that Proctor depends on."""
    bases = import_module(sdk).Timeout.__mro__ if find_spec(sdk) else ()
    is_on_httpx = "httpx" in sys.modules and sys.modules["httpx"].Timeout in bases
    return import_module("httpx" if is_on_httpx else "httpx2")


@cache
def _transport_class(library: Any) -> type:
    class RoleTransport(library.AsyncBaseTransport, library.BaseTransport):  # type: ignore[misc]
        def __init__(self, model: "Model") -> None:
            self._model = model

        def handle_request(self, request: Any) -> Any:
            request.read()
            return self._model.wait_for(self.handle_async_request(request))

        async def handle_async_request(self, request: Any) -> Any:
            path, body = request.url.raw_path.decode(), await request.aread()
            answer = await forward_to_role(self._model, request.method, path, request.headers, body)
            return library.Response(answer.status, headers={"content-type": answer.content_type}, text=answer.body)

    return RoleTransport
