"""Where a call on a route goes, and the headers that its provider wants."""

import os
import re
from urllib.parse import quote

from proctor.models.exchange import JSON, ProviderCall
from proctor.models.keys import read_key
from proctor.models.settings import Provider, split_route

_ANTHROPIC_VERSION = "2026-10-21"

# In Azure's dated API these paths are below a deployment, and all others are below the resource.
_BELOW_DEPLOYMENT = re.compile(r"/(chat/completions|completions|embeddings|audio/\w+|images/\w+)(\?|$)")
_GEMINI_VERSION = r"/v1(alpha|beta)?"


class Address:
    """A route's base URL and key, as its settings and its vendor's usual environment variables give them."""

    def __init__(self, route: str, provider: Provider) -> None:
        name, self._model = split_route(route)
        self._provider = provider
        self.base_url = _base_url(provider)
        self._key = _key_of(name, provider)
        self._headers = {"content-type": JSON, "user-agent": "proctor", **_vendors_headers(provider)}

    def url(self, call: ProviderCall) -> str:
        base, path = self.base_url, call.path
        if self._provider.protocol == "gemini" and not self._is_geminis_own(call):
            return f"{base}/v1beta/openai{path}"
        if self._provider.protocol != "azure":
            return base + path
        if not self._provider.api_version:
            return f"{base}/openai/v1{path}"
        deployment = f"/deployments/{quote(self._model, safe='')}" if _BELOW_DEPLOYMENT.match(path) else ""
        return f"{base}/openai{deployment}{path}{'&' if '?' in path else '?'}api-version={self._provider.api_version}"

    def headers(self, call: ProviderCall) -> dict[str, str]:
        return self._headers | call.headers | self._key_header(call)

    def _key_header(self, call: ProviderCall) -> dict[str, str]:
        if self._key is None:
            return {}
        if self._provider.api_version:
            return {"api-key": self._key}
        if self._is_geminis_own(call):
            return {"x-goog-api-key": self._key}
        # The clients of Anthropic's earlier API send the key this way, so a server that copies it may know no other.
        if call.headers.get("anthropic-version", _ANTHROPIC_VERSION) < _ANTHROPIC_VERSION:
            return {"x-api-key": self._key}
        return {"authorization": f"Bearer {self._key}"}

    def _is_geminis_own(self, call: ProviderCall) -> bool:
        """Whether the call is in Gemini's own API, and not in the copy of OpenAI's that Gemini also serves."""
        return self._provider.protocol == "gemini" and bool(re.match(f"{_GEMINI_VERSION}/", call.path))


def target_of(provider: Provider) -> tuple[str, dict[str, str]]:
    """The base URL of a provider's calls, and the headers that are added to each, without any need for its key."""
    version = f"?api-version={provider.api_version}" if provider.api_version else ""
    return _base_url(provider) + version, _vendors_headers(provider)


def _base_url(provider: Provider) -> str:
    """The URL that a call's path is added to. Users write it with or without the API's version."""
    given = (provider.base_url or "").rstrip("/")
    match provider.protocol:
        case "azure":
            return given.removesuffix("/v1").removesuffix("/openai")
        case "anthropic":
            url = given or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
            return url.rstrip("/").removesuffix("/v1")
        case "gemini":
            url = given or os.environ.get("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"
            return re.sub(f"{_GEMINI_VERSION}(/openai)?$", "", url.rstrip("/"))
        case _:
            return (given or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1").rstrip("/")


def _vendors_headers(provider: Provider) -> dict[str, str]:
    match provider.protocol:
        case "anthropic":
            return {"anthropic-version": _ANTHROPIC_VERSION, **_headers_in("ANTHROPIC_CUSTOM_HEADERS")}
        case "openai" | "azure":
            account = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
            named = {header: value for header, name in account.items() if (value := os.environ.get(name, "").strip())}
            return named | _headers_in("OPENAI_CUSTOM_HEADERS")
        case _:
            return {}


def _headers_in(variable: str) -> dict[str, str]:
    """Read a variable that has one "Name: value" on each line."""
    lines = (line.partition(":") for line in os.environ.get(variable, "").splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def _key_of(name: str, provider: Provider) -> str | None:
    if not provider.key_env:
        return None
    return read_key(
        provider.key_env,
        if_missing=f'The provider "{name}" has no key. Set the environment variable {provider.key_env}.',
        if_malformed=f"{provider.key_env} holds characters that no key has. Copy the key again.",
    )
