"""Writes a `chat` request as a call to a route, and chooses between OpenAI's two APIs."""

import os
import re
from collections.abc import Container
from typing import Literal
from urllib.parse import urlsplit

from msgspec import structs

from proctor.models.chat import Draft
from proctor.models.exchange import Answer, Failure, ProviderCall
from proctor.models.formats import anthropic_messages, openai_chat, openai_responses
from proctor.models.lost_attempts import WrongApi
from proctor.models.provider_errors import read_error
from proctor.models.route import Endpoint
from proctor.models.settings import Provider
from proctor.text.wording import to_json

_VENDORS_HOST = re.compile(r"(.+\.)?(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.com)")
_FIRST_AZURE_VERSION_WITH_RESPONSES = "2025-03-01"


def write_call(draft: Draft) -> ProviderCall:
    if draft.provider.function:
        return ProviderCall("", to_json(draft.request))
    if draft.provider.protocol == "anthropic":
        path, body = anthropic_messages.PATH, anthropic_messages.write_request(draft)
    elif (draft.provider.api or _likely_api(draft)) == "responses":
        path, body = openai_responses.PATH, openai_responses.write_request(draft)
    else:
        path, body = openai_chat.PATH, openai_chat.write_request(draft)
    return ProviderCall(path, to_json(body), draft=draft)


def in_one_of(call: ProviderCall, paths: Container[str]) -> ProviderCall:
    """Write a `chat` request in OpenAI's other API, if it could as well be sent there and only that is in `paths`."""
    other = None if call.path in paths else _in_other_api(call)
    return other if other and other.path in paths else call


def _in_other_api(call: ProviderCall) -> ProviderCall | None:
    """The same request in OpenAI's other API, if it may go there. Its `api` is then set, so it never moves back."""
    draft = call.draft
    if not draft or draft.provider.protocol not in ("openai", "azure") or draft.provider.api:
        return None
    api = "chat" if call.path == openai_responses.PATH else "responses"
    moved = structs.replace(draft, provider=structs.replace(draft.provider, api=api))
    return write_call(moved) if openai_responses.can_write(draft.request) else None


def _likely_api(draft: Draft) -> Literal["chat", "responses"]:
    return likely_api(draft.provider, draft.request.model) if openai_responses.can_write(draft.request) else "chat"


def likely_api(provider: Provider, model: str) -> Literal["chat", "responses"]:
    """OpenAI's current models take tools only in the Responses API, which many other servers do not have.

    A provider's name says nothing here, since `base_url` and OPENAI_BASE_URL can point "openai" at any server.
    """
    if provider.protocol == "azure":
        is_too_old = provider.api_version and provider.api_version < _FIRST_AZURE_VERSION_WITH_RESPONSES
        return "chat" if is_too_old else "responses"
    address = provider.base_url or os.environ.get("OPENAI_BASE_URL")
    is_vendors_own = not address or _VENDORS_HOST.fullmatch(urlsplit(address).hostname or "")
    # Another server that has one of OpenAI's models is a gateway to OpenAI.
    leads_to_openai = is_vendors_own or openai_responses.REASONING_MODEL.match(model)
    return "responses" if provider.protocol == "openai" and leads_to_openai else "chat"


class EitherApi:
    """An endpoint that has a `chat` request sent in OpenAI's other API if the server turns down the likely one.

    No address or name tells for certain what is behind a gateway or an Azure deployment. A provider's `api` is final.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._working_path: str | None = None
        """The path that last answered a `chat` request which could have gone to either."""

    async def send(self, call: ProviderCall) -> Answer:
        if self._working_path:
            call = in_one_of(call, [self._working_path])
        try:
            answer = await self._endpoint.send(call)
        except Failure as failure:
            if failure.cause == "setup":
                self._raise_if_wrong_api(call, str(failure))
            raise
        if answer.status >= 400 and not answer.refused:
            error = read_error(answer.status, answer.body)
            # A server that names a field of a Responses request has that API, and the fault is the request's.
            if call.path != openai_responses.PATH or not error.parameter:
                self._raise_if_wrong_api(call, error.message)
        elif call.draft and openai_responses.can_write(call.draft.request):
            self._working_path = call.path
        return answer

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _raise_if_wrong_api(self, call: ProviderCall, said: str) -> None:
        """Servers have many ways to say that they lack the Responses API. One that needs it says so by name."""
        if call.path == openai_responses.PATH:
            may_be_wrong = self._working_path != call.path
        else:
            may_be_wrong = bool(re.search(r"v1/responses|Responses API", said))
        if may_be_wrong and (other := _in_other_api(call)):
            # The route sends it, so that the budget counts it.
            raise WrongApi(other)
