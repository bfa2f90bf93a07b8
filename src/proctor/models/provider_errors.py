"""Reads a provider's error, and says what caused it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from proctor.redaction import redacted_start

Cause = Literal["key", "quota", "setup", "rate limit", "outage", "refusal", "request"]
"""With "setup", no request to this model can work. With "refusal", a content filter turned this one down."""

# Codes are compared in lower case and without "_" or "Exception", since services spell one code in several ways.
_CAUSES_BY_CODE: dict[Cause, str] = {
    "refusal": "contentfilter|contentpolicyviolation|responsibleaipolicyviolation|(bio|cyber)policy|moderationblocked",
    "quota": r"insufficientquota|creditbalanceexhausted|\w*(spendlimit(reached|exceeded)|usagelimitexceeded)"
    r"|billing(hardlimit\w*|error|disabled|notactive)|\w*perday.*",
    "key": "invalidapikey|(authentication|permission)error|apikeyinvalid|unauthenticated|permissiondenied"
    "|accessdenied|expiredtoken",
    "setup": "(model|deployment|resource)notfound|(unknown|invalid|unsupported)model|modeldecommissioned"
    "|modelnotsupported|operationnotsupported|failedprecondition",
    "rate limit": "ratelimit(error|exceeded)|overloadederror|toomanyrequests|throttling|servicequotaexceeded"
    "|resourceexhausted",
}
# These services give no code for the fault, so it shows only in how their own message starts or ends.
_CAUSES_BY_MESSAGE: dict[Cause, str] = {
    "refusal": "Output blocked by content filtering|Invalid prompt: .*(flagged|safety reasons)",
    "quota": r"Your credit balance is too low|You have reached your specified \w* ?API usage limits",
    "key": "API key not valid|Incorrect API key provided",
    "setup": r"\S+ is not a valid model ID|\S+ does not support tools|Model Not Exist|(\S+: )?Invalid model\b"
    r'|The provided model identifier is invalid|Invocation of model ID \S+ with on-demand|"auto" tool choice requires',
}
_REQUEST_CODES = {"invalidrequesterror", "contextlengthexceeded", "invalidprompt", "validation", "invalidargument"}
_CODE_KEYS = {"code", "type", "status", "reason", "error_code", "error_type", "quotaId", "Code", "__type"}
# An error may also quote the request or the model's output, whose keys must not be taken for the error's own.
_NESTING_KEYS = {"error", "Error", "errors", "innererror", "details", "violations", "metadata", "raw"}
_NESTING_KEYS |= {"provider_specific_fields"}
_MODERATION_KEYS = {"flagged_input", "patterns"}
"""OpenRouter's moderation and its guardrails each put one of these into an error."""


class ProviderError(Struct, frozen=True):
    """What a provider's error says, whichever provider's form it has."""

    status: int
    message: str
    codes: list[str] = []
    """The error's own code comes first, and then those of its details."""
    parameter: str = ""
    """The field of the request that is at fault."""
    retry_after: float | None = None

    @property
    def cause(self) -> Cause:
        """Spent quota comes as 400, 402 or 429, a refusal as 400 or 403, and an error within a stream under 200."""
        codes = {re.sub(r"_|exception$", "", code.lower()) for code in self.codes}
        if self.status < 500:
            for cause, pattern in _CAUSES_BY_CODE.items():
                said = _CAUSES_BY_MESSAGE.get(cause)
                if any(re.fullmatch(pattern, code) for code in codes) or (said and re.match(said, self.message)):
                    return cause
        match self.status:
            case 402:
                return "quota"
            case 401 | 403:
                return "key"
            case 429 | 529:
                return "rate limit"
            case 404 | 501:
                return "setup"
            case 408 | 409 | 424 | 499:
                return "outage"
            case status if 400 <= status < 500:
                return "setup" if self.parameter == "model" else "request"
        return "request" if self.status < 300 and codes & _REQUEST_CODES else "outage"

    def is_about(self, field: str) -> bool:
        """Say whether a field of the request is at fault. Anthropic names it at the start of its message."""
        return bool(re.match(rf"`?{re.escape(field)}\b", self.parameter or self.message))

    def __str__(self) -> str:
        said = f"{self.codes[0]}: {self.message}" if self.codes else self.message
        return f"HTTP {self.status}, {redacted_start(' '.join(said.split()), 300)}".rstrip(",. ")


def read_error(status: int, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """Read an error's body, as text or as a client has parsed it. The names of `headers` are in lower case."""
    fields = list(_fields(body))
    texts = [(key, value) for key, value in fields if isinstance(value, str) and value]
    codes = [value.rpartition("#")[2] for key, value in texts if key in _CODE_KEYS]
    codes.sort(key=lambda code: code == "error")  # That is the type of all that Anthropic wraps an error in.
    if aws_code := (headers or {}).get("x-amzn-errortype"):
        codes.insert(0, aws_code.partition(":")[0])
    if any(key in _MODERATION_KEYS for key, _ in fields):
        codes.append("content_policy_violation")
    if status < 300:  # An error that comes after the headers may carry the status that it would have had.
        status = next((value for key, value in fields if key == "code" and value in range(400, 600)), status)
    messages = (value for key, value in texts if key in ("message", "Message", "error", "detail"))
    delays = (re.fullmatch(r"(\d+(?:\.\d+)?)s", value) for key, value in texts if key == "retryDelay")
    return ProviderError(
        status,
        next(messages, body if isinstance(body, str) else ""),
        codes,
        next((value for key, value in texts if key == "param"), ""),
        next((float(delay[1]) for delay in delays if delay), None),
    )


def _fields(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of an error, the outer ones first, and of the errors that a gateway quotes as JSON."""
    if isinstance(value, str | bytes):
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(value)
    if depth > 8:
        return
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, depth + 1)
    elif isinstance(value, dict):
        yield from sorted(value.items(), key=lambda pair: pair[0] != "code")
        for key, item in value.items():
            if key in _NESTING_KEYS:
                yield from _fields(item, depth + 1)
