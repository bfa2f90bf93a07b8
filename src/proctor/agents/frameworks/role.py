"""What a role means for the models of a framework's agent."""

import os
from typing import Literal
from urllib.parse import urlsplit

from proctor.agents.context import Context
from proctor.errors import RunStopped
from proctor.models.chat_calls import likely_api
from proctor.models.model import Model

Api = Literal["chat", "responses"]
OPENAIS_HOST = "api.openai.com"


def default_api_at(address: str | None = None) -> Api | None:
    """The API that counts as chosen by an agent which has Responses only as its framework's default.

    At OpenAI itself, that is none. So a role on a compatible server, most of which lack Responses, can still serve it.
    """
    host = urlsplit(address or os.environ.get("OPENAI_BASE_URL") or "").hostname
    return None if host in (None, OPENAIS_HOST) else "responses"


class Role:
    """The role that an agent's table, its suite or a sweep names.

    The capture point redirects any request of the role's protocol, so a model that already writes the right request
    stays in place. The adapters build another for the rest.
    """

    def __init__(self, context: Context, model: Model) -> None:
        self.context = context
        self.model = model
        self.name = model.name
        self.speaks_openai = model.protocol in ("openai", "azure", "gemini")

    def replaces(self, model_name: str) -> bool:
        return self.context.traffic.replaces(model_name)

    @property
    def only_api(self) -> Api | None:
        """The one of OpenAI's two APIs that the role's provider has, if it lacks the other."""
        return "chat" if self.model.protocol == "gemini" else self.model.provider.api

    def api_for(self, own: Api | None) -> Api:
        """The API for a model that was on `own`, or chose neither."""
        return self.only_api or own or likely_api(self.model.provider, self.name)

    def cannot_serve(self, why: str) -> RunStopped:
        """The fault of a role that lacks what the agent uses. It holds even if the agent catches it."""
        message = f'The role "{self.model.role}" is served by {self.model.route}, which does not suit the agent: {why}'
        fix = "Give the role a model of the agent's own vendor and API, or leave this model out of `replaces`."
        if self.speaks_openai and not self.only_api:
            fix += ' If its provider has the Responses API, set api = "responses" in that table.'
        fault = RunStopped(f"{message.rstrip('.')}. {fix}")
        self.context.meter.note(fault)
        return fault
