"""The variables that tell a program where its provider is, and where the proxy must therefore forward to."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from proctor.models.settings import RoleTable
from proctor.redaction.dotenv import dotenv_entries

# SDKs differ in which of a vendor's variables they read.
_VENDORS = {
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "https://api.anthropic.com": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    "https://generativelanguage.googleapis.com": ("GOOGLE_GEMINI_BASE_URL",),
}
_ONLY_WHERE_SET = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "GEMINI_API_BASE", "GOOGLE_VERTEX_BASE_URL")


class Upstream(NamedTuple):
    origin: str
    path: str
    """The base URL's own path. The proxy's address ends in it too, since clients look for "/v1" there."""

    @classmethod
    def at(cls, base_url: str) -> "Upstream":
        address = urlsplit(base_url)
        return cls(f"{address.scheme}://{address.netloc}", address.path.rstrip("/"))

    def url_of(self, path: str) -> str | None:
        """Where a request for this path and query goes, or None if that is outside the base URL."""
        segments = unquote(path.partition("?")[0]).replace("\\", "/").split("/")
        if not f"{path}/".startswith(f"{self.path}/") or ".." in segments:
            return None
        # Vercel's SDK takes this variable to end in the API's version, and Anthropic's own adds that itself.
        lacks_version = self.origin == "https://api.anthropic.com" and path.startswith("/messages")
        return f"{self.origin}/v1{path}" if lacks_version else self.origin + path


def upstreams_of(environment: Mapping[str, str], folders: Collection[Path], table: RoleTable) -> dict[str, Upstream]:
    """The upstreams of a program that has this environment, and may read the .env files of these folders."""
    urls = [provider.base_url for provider in table.providers.values() if provider.base_url]
    return find_upstreams(environment, {name for folder in folders for name in _set_in_dotenv(folder)}, urls)


@lru_cache(maxsize=64)
def _set_in_dotenv(folder: Path) -> set[str]:
    return {name for name, value in dotenv_entries(folder) if value}


def find_upstreams(
    environment: Mapping[str, str], in_dotenv: Collection[str], provider_urls: Collection[str]
) -> dict[str, Upstream]:
    """For each variable that the proxy takes over, the address that it stood for.

    A variable that only a .env file sets is left alone. The program may or may not read that file, and a wrong guess
    would send its key to another provider.
    """
    urls = {url.rstrip("/") for url in provider_urls}
    found = {name: value for name, value in environment.items() if value.rstrip("/") in urls}
    found |= {name: environment[name] for name in _ONLY_WHERE_SET if environment.get(name)}
    for default, names in _VENDORS.items():
        if given := {name: environment[name] for name in names if environment.get(name)}:
            found |= given
        elif not any(name in in_dotenv for name in names):
            found |= dict.fromkeys(names, default)
    return {name: Upstream.at(url) for name, url in found.items() if url.startswith(("http://", "https://"))}
