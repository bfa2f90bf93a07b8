"""Reduces a call to what decides its answer, with no credential in it."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from proctor.files.io import digest
from proctor.models.addresses import target_of
from proctor.models.answers.kept import Destination, KeptRequest
from proctor.models.exchange import ProviderCall
from proctor.models.settings import Provider

HISTORIES = ("messages", "input", "contents")
"""The fields that hold the conversation so far, in one protocol or another."""

# All other headers carry keys, trace ids and the like, which differ from run to run.
_VERSION_HEADER = re.compile(r".*-beta|(anthropic|openai|api)-version")
_ROUTING_HEADER = re.compile(
    r"x-amzn-bedrock-.*|.*\b(model|provider|deployment|config|target-url|custom-host"
    r"|tags|route|routing|fallbacks?|guardrails?|tier|virtual-key|prompt-id|prompt-version)"
)
_CREDENTIAL = re.compile(r"(?i)(?<=://)[^/?@]*@|(?<=[?&])(?:[\w-]*(?:key|token|signature)|sig)=[^&]*&?")

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def destination_of(route: str, provider: Provider) -> Destination:
    """Where a role's calls go. The headers that the route adds to each of them count as part of its address."""
    if provider.function:
        return Destination(provider.function, route)
    url, headers = target_of(provider)
    added = (f"{name}:{value}" for name, value in _deciding_headers(headers).items())
    return Destination(" ".join([url, *added]), route)


def kept_request(destination: Destination, call: ProviderCall) -> KeptRequest:
    try:
        body = _decode_object(call.body) if call.body else {}
    except (ValueError, RecursionError):
        body = {"sha256": hashlib.sha256(call.body).hexdigest()}
    return KeptRequest(
        Destination(_without_credentials(destination.address), destination.route),
        _without_credentials(call.path),
        body,
        _deciding_headers(call.headers),
        call.method,
    )


def _deciding_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers that choose an API's version or features, and those by which a gateway chooses a model."""
    # A gateway's settings may hold a key, so only their hash is kept.
    return {
        name.lower(): value if _VERSION_HEADER.fullmatch(name.lower()) else digest(value.encode(errors="replace"))
        for name, value in headers.items()
        if _decides(name)
    }


def request_hash(case: str, route: str, call: ProviderCall) -> str:
    """Hash a request byte for byte. Recordings of format 1 are named by this, so the method must not change."""
    betas = sorted(item for item in call.headers.items() if item[0].endswith("-beta"))
    envelope = msgspec.json.encode([case, route, call.method, call.path, betas])
    return hashlib.sha256(envelope + call.body).hexdigest()[:20]


@lru_cache(maxsize=256)
def _decides(header: str) -> bool:
    return any(pattern.fullmatch(header.lower()) for pattern in (_VERSION_HEADER, _ROUTING_HEADER))


@lru_cache(maxsize=256)
def _without_credentials(url: str) -> str:
    return _CREDENTIAL.sub("", url).rstrip("?&")
