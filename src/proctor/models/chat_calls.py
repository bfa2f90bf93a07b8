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
from proctor.text.wording import to_json

_Api = Literal["chat", "responses"]

_VENDORS_HOST = re.compile(r"(.+\.)?(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.com)")
_FIRST_AZURE_VERSION_WITH_RESPONSES = "2025-03-01"
_NOT_ALLOWED = 405


def write_call(draft: Draft, api: _Api | None = None) -> ProviderCall:
    if draft.provider.function:
        return ProviderCall("", to_json(draft.request))
    if draft.provider.protocol == "anthropic":
        path, body = anthropic_messages.PATH, anthropic_messages.write_request(draft)
    elif (api or draft.provider.api or _likely_api(draft)) == "responses":
        path, body = openai_responses.PATH, openai_responses.write_request(draft)
    else:
        path, body = openai_chat.PATH, openai_chat.write_request(draft)
    return ProviderCall(path, to_json(body), draft=draft)


def in_one_of(call: ProviderCall, paths: Container[str]) -> ProviderCall:
    """Write a `chat` request in OpenAI's other API, if it could as well be sent there and only that is in `paths`."""
    draft = call.draft
    if not draft or draft.provider.api or call.path in paths or not openai_responses.can_write(draft.request):
        return call
    other = write_call(draft, "chat" if call.path == openai_responses.PATH else "responses")
    return other if other.path in paths else call


def _likely_api(draft: Draft) -> _Api:
    """OpenAI's current models take tools only in the Responses API, which many other servers do not have.

    A provider's name says nothing here, since `base_url` and OPENAI_BASE_URL can point "openai" at any server.
    """
    provider = draft.provider
    if not openai_responses.can_write(draft.request):
        return "chat"
    if provider.protocol == "azure":
        is_too_old = provider.api_version and provider.api_version < _FIRST_AZURE_VERSION_WITH_RESPONSES
        return "chat" if is_too_old else "responses"
    address = provider.base_url or os.environ.get("OPENAI_BASE_URL")
    is_vendors_own = not address or _VENDORS_HOST.fullmatch(urlsplit(address).hostname or "")
    # Another server that has one of OpenAI's models is a gateway to OpenAI.
    leads_to_openai = is_vendors_own or openai_responses.REASONING_MODEL.match(draft.request.model)
    return "responses" if provider.protocol == "openai" and leads_to_openai else "chat"


class EitherApi:
    """An endpoint that has a `chat` request sent in OpenAI's other API if the server turns down the likely one.

    No address or name tells for certain what is behind a gateway or an Azure deployment. A provider's `api` is final.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._working: _Api | None = None

    async def send(self, call: ProviderCall) -> Answer:
        draft = call.draft
        is_openais = call.path in (openai_chat.PATH, openai_responses.PATH)
        if not (draft and is_openais and openai_responses.can_write(draft.request)):
            return await self._endpoint.send(call)
        if draft.provider.api:
            answer = await self._endpoint.send(call)
            self._working = draft.provider.api if answer.status < 400 else self._working
            return answer
        other: _Api = "chat" if call.path == openai_responses.PATH else "responses"
        if other == self._working:
            return await self._endpoint.send(write_call(draft, other))
        try:
            answer = await self._endpoint.send(call)
        except Failure as failure:
            if failure.cause != "setup" or not (other == "chat" or _points_to_responses(str(failure))):
                raise
        else:
            if answer.status < 400 or not _is_in_wrong_api(answer, other):
                return answer
        # The route sends it, so that the budget counts it. With its `api` given, it does not come back here again.
        raise WrongApi(write_call(structs.replace(draft, provider=structs.replace(draft.provider, api=other))))

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _is_in_wrong_api(rejection: Answer, other: _Api) -> bool:
    if other == "chat":
        return rejection.status == _NOT_ALLOWED
    return _points_to_responses(read_error(rejection.status, rejection.body).message)


def _points_to_responses(message: str) -> bool:
    return bool(re.search(r"v1/responses|Responses API", message))
