"""Tells a provider's faults from an agent's."""

from collections.abc import Iterator
from traceback import walk_tb
from types import FrameType

from proctor.errors import ProctorError, RunStopped, TrialError, describe
from proctor.models.keys import how_to_set
from proctor.models.provider_errors import Cause, read_error

# The packages whose errors are about a model's provider. An error of plain HTTP may as well come from a tool.
_MODEL_LIBRARIES = (
    *("openai.", "anthropic.", "pydantic_ai.", "litellm.", "groq.", "mistralai.", "cohere.", "ollama."),
    *("google.genai.", "google.generativeai.", "google.ai.generativelanguage", "google.cloud.aiplatform", "vertexai."),
)
# The packages whose errors are about any service of a cloud, so that it matters which call raised them.
_CLOUD_LIBRARIES = ("botocore.", "google.api_core.", "google.auth.")
_BEDROCK_OPERATIONS = ("Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream")
_UNREACHABLE = {"APIConnectionError", "ModelConnectionError", "ModelUnavailableError", "ModelServerError"}
_UNREACHABLE |= {"EndpointConnectionError", "HTTPClientError", "ConnectTimeoutError", "RetryError"}
_NO_CREDENTIALS = {"NoCredentialsError", "DefaultCredentialsError"}
_KEY_CHECKS = ("__init__", "_validate_headers")
"""How the names end of the functions in which the clients look for their key."""
_KEY_VARIABLES = {
    "openai._client.": "OPENAI_API_KEY",
    "openai.lib._client_auth.": "OPENAI_API_KEY",
    "anthropic._client.": "ANTHROPIC_API_KEY",
    "google.genai.": "GEMINI_API_KEY",
}
"""By the module that looks for it. The clients' own messages do not all name it."""


class RequestRejected(ProctorError):
    """The provider is well, and refuses this request: it is too long, say, or has a malformed tool."""


def fault_of(cause: Cause, said: str) -> TrialError | RunStopped | None:
    """What it means for the run that an agent's own client met this cause. None leaves it to the agent."""
    match cause:
        case "key":
            return RunStopped(f"The agent's provider refused its key. {said}")
        case "quota":
            return RunStopped(f"The agent's provider says that the quota is spent. {said}")
        case "setup":
            return RunStopped(f"The agent's provider does not serve its model at that address. {said}")
        case "rate limit" | "outage":
            return TrialError(f"The agent's provider failed. {said}")
    return None


def provider_fault(error: BaseException) -> TrialError | RunStopped | None:
    """The provider's fault behind an exception that an agent raised, or None when the fault is the agent's own.

    This serves the calls whose traffic is not seen: those over gRPC, those of a function provider, and those that a
    client never sends because it has no key. It goes by the exception's class, the response that it carries and where
    it was raised. It never reads the exception's words, since an agent's own may be just like them.
    """
    # An SDK may wrap a fault of Proctor's own, which says more than its wrapper does.
    links = sorted(chain_of(error, set()), key=lambda link: not isinstance(link, ProctorError))
    faults = list(filter(None, map(_fault_of, links)))
    for fault in faults:
        if isinstance(fault, RunStopped):
            return fault
    return faults[0] if faults else None


def chain_of(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """Yield an exception and all that led to it: causes, contexts and the members of groups."""
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            for member in error.exceptions:
                yield from chain_of(member, seen)
        yield from chain_of(error.__cause__, seen)
        error = error.__context__


def _fault_of(error: BaseException) -> TrialError | RunStopped | None:
    if isinstance(error, TrialError | RunStopped):
        return error
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    is_from_model_call = getattr(error, "operation_name", None) in _BEDROCK_OPERATIONS or _ends_in_model_call(frames)
    libraries = _MODEL_LIBRARIES + _CLOUD_LIBRARIES if is_from_model_call else _MODEL_LIBRARIES
    kinds = {kind.__name__ for kind in type(error).__mro__ if f"{kind.__module__}.".startswith(libraries)}
    if kinds & _NO_CREDENTIALS:
        return RunStopped(f"The agent's model client has no key. {describe(error)[:500]}")
    if frames and _lacks_key(frames[-1]):
        fixes = [how_to_set(name) for start, name in _KEY_VARIABLES.items() if _module(frames[-1]).startswith(start)]
        return RunStopped(" ".join(["The agent's model client has no key.", *fixes, describe(error)[:500]]))
    cause = _cause_of(error, kinds) if kinds else None
    return fault_of(cause, describe(error)[:500]) if cause else None


def _cause_of(error: BaseException, kinds: set[str]) -> Cause | None:
    if isinstance(response := getattr(error, "response", None), dict):  # botocore's
        return read_error(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 200), response).cause
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    body = getattr(error, "body", None) or getattr(error, "details", None)
    if isinstance(status, int):
        return read_error(int(status), body).cause
    if kinds & _UNREACHABLE:
        return "outage"
    return read_error(200, body).cause if "APIError" in kinds else None


def _module(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}."


def _ends_in_model_call(frames: list[FrameType]) -> bool:
    """Say whether the innermost caller of a cloud's library was a model's client, and not one of the agent's tools."""
    for frame in reversed(frames):
        if not _module(frame).startswith((*_CLOUD_LIBRARIES, "aiobotocore.", "grpc.")):
            return _module(frame).startswith(_MODEL_LIBRARIES)
        if frame.f_locals.get("operation_name") in _BEDROCK_OPERATIONS:
            return True
    return False


def _lacks_key(frame: FrameType) -> bool:
    """Say whether a client raised while it looked for its key, and had none. The SDKs have no exception for that."""
    if not frame.f_code.co_name.endswith(_KEY_CHECKS) or not _module(frame).startswith(_MODEL_LIBRARIES):
        return False
    holders = (frame.f_locals, getattr(frame.f_locals.get("self"), "__dict__", {}))
    keys = [holder["api_key"] for holder in holders if "api_key" in holder]
    return bool(keys) and not any(keys)
