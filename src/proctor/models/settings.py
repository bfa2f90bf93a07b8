"""The parts of proctor.toml that name models (providers, roles, prices and the budget), and what a call costs."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from proctor.errors import Problem, SetupError, suggest
from proctor.files.strict import Seconds
from proctor.models.list_prices import list_price, vendor_at
from proctor.transcripts.transcript import Usage

Protocol = Literal["openai", "azure", "anthropic", "gemini"]
RecordingMode = Literal["off", "record", "replay", "fill"]
"""To fill is to replay what is there, and record what is missing."""
_Dollars = Annotated[float, Meta(ge=0)]

_USUAL_KEYS = {
    "openai": "OPENAI_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
}
_VENDORS = {"openai": "openai", "azure": "azure", "anthropic": "anthropic", "gemini": "google", "bedrock": "aws"}
"""The name in genai-prices of each protocol's vendor. Bedrock serves no role, but an agent's own client may call it."""


class Provider(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A place that serves models: a server that speaks `protocol`, or a user's `function`."""

    protocol: Protocol | None = None
    base_url: str | None = None
    key_env: str | None = None
    """The name of the variable that holds the key. With a `base_url` and without this, no key is sent."""
    function: str | None = None
    """As "module:attribute". It takes a `Request`, and returns a `Reply` or a string."""
    api_version: str | None = None
    """For Azure's dated API. Without it, Azure's v1 API is used."""
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's two APIs `chat` writes. Without it, that is chosen for each route."""
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] | None = None
    """The name of the output cap. OpenAI and Azure want the first; many compatible servers know only the second."""
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    """The most calls in flight at once on each of this provider's routes."""
    priced_as: str | None = None
    """The provider in genai-prices whose list prices apply, for a gateway in front of one."""
    request: dict[str, Any] = {}
    """More fields for the body of each `chat` request, such as `reasoning_effort`."""


class Price(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars for a million tokens. Cached tokens cost the same as `input` unless they have a price."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None

    def of(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        return (
            fresh * self.input
            + usage.cache_read_tokens * (self.input if self.cache_read is None else self.cache_read)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6


class Budget(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The most that one run may spend, over all roles."""

    calls: Annotated[int, Meta(ge=0)] | None = None
    tokens: Annotated[int, Meta(ge=0)] | None = None
    dollars: _Dollars | None = None


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    retries: Annotated[int, Meta(ge=0)] = 3
    """Further attempts at one call on one route, after an outage."""
    backoff: Annotated[float, Meta(ge=0)] = 0.5
    """Seconds before the first retry, doubled each time, when the provider does not say how long to wait."""
    timeout: Seconds = 600
    """How long a provider may send nothing. A model that reasons is silent for minutes, unless it streams."""
    deadline: Seconds = 1800
    """For one call on one route, with all its attempts and waits."""
    recordings: RecordingMode = "off"


class RoleTable(Struct, frozen=True):
    """Which models serve which role, in order of preference. A route is "provider:model"."""

    providers: dict[str, Provider] = {}
    roles: dict[str, str | list[str]] = {}
    prices: dict[str, Price] = {}
    budget: Budget = field(default_factory=Budget)
    settings: ModelSettings = field(default_factory=ModelSettings)

    def routes(self, role: str) -> list[str]:
        routes = self.roles.get(role)
        if not routes:
            raise SetupError(self._unserved(role, file="proctor.toml"))
        return [routes] if isinstance(routes, str) else list(routes)

    @property
    def provider_names(self) -> set[str]:
        return {"openai", "anthropic", "gemini", *self.providers}

    @property
    def key_variables(self) -> set[str]:
        return {variable for name in self.provider_names if (variable := self.provider(name).key_env)}

    def provider(self, name: str) -> Provider:
        """The provider of that name, with its defaults filled in."""
        if name not in self.provider_names:
            raise SetupError.of(f'There is no provider "{name}".', suggest(name, self.provider_names, "providers"))
        given = self.providers.get(name, Provider())
        if given.function:
            return given
        protocol = given.protocol or (name if name in _USUAL_KEYS else None)
        # A vendor's key goes to another address only when the user says so.
        vendors_own = not given.base_url or protocol == "azure"
        return structs.replace(
            given,
            protocol=protocol,
            key_env=given.key_env or (_USUAL_KEYS[protocol] if protocol and vendors_own else None),
            max_tokens_field=given.max_tokens_field or ("max_completion_tokens" if vendors_own else "max_tokens"),
        )

    def problems(self, used_roles: Iterable[str] = ()) -> list[Problem]:
        """All that is wrong without a call. Each problem's `file` is the dotted TOML key that it is about."""
        found = [self._unserved(role, file="roles") for role in sorted(set(used_roles)) if role not in self.roles]
        for name in self.providers:
            found += [Problem(*wrong, file=f"providers.{name}") for wrong in self._provider_faults(name)]
        for role in self.roles:
            found += [Problem(*wrong, file=f"roles.{role}") for wrong in self._role_faults(role)]
        priced = self.provider_names | set(_VENDORS)
        for route in self.prices:
            found += [Problem(*wrong, file="prices") for wrong in self._route_faults(route, priced)]
        if self.budget.dollars is not None and not found:
            # Every role, since an agent may ask for any of them once it runs.
            routes = dict.fromkeys(route for role in self.roles for route in self.routes(role))
            found += [
                Problem(
                    f'The budget caps dollars, but the price of "{route}" is unknown.',
                    f'Add [prices."{route}"] with `input` and `output` in dollars a million tokens, or cap tokens.',
                    "budget.dollars",
                )
                for route in routes
                if not may_be_priced(self, route)
            ]
        return found

    def _unserved(self, role: str, file: str) -> Problem:
        fix = f'Add {role} = "provider:model" under [roles]. {suggest(role, self.roles, "roles")}'
        return Problem(f'No model serves the role "{role}".', fix, file)

    def _role_faults(self, role: str) -> Iterator[tuple[str, str]]:
        if not self.roles[role]:
            yield f'The role "{role}" has no route.', 'Give it one as "provider:model".'
            return
        routes = self.routes(role)
        if len(set(routes)) < len(routes):
            yield f'The role "{role}" lists one route twice.', "Remove one. Retries are set under [models]."
        for route in routes:
            yield from self._route_faults(route, self.provider_names)

    def _route_faults(self, route: str, providers: set[str]) -> Iterator[tuple[str, str]]:
        name, model = split_route(route)
        if not name or not model or model != model.strip():
            yield f'"{route}" is not a route.', 'Write it as "provider:model".'
        elif name not in providers:
            fix = f"{suggest(name, providers, 'providers')} Define others under [providers.NAME]."
            yield f'"{route}" names the provider "{name}", which is not defined.', fix

    def _provider_faults(self, name: str) -> Iterator[tuple[str, str]]:
        # No message repeats key_env or base_url, since the fault may be that a key was pasted there.
        provider = self.provider(name)
        this = f'The provider "{name}"'
        if ":" in name:
            yield f"{this} has a colon in its name.", 'Rename it: a route is "provider:model".'
        if provider.key_env and not _is_variable_name(provider.key_env):
            yield (
                f"{this} has a key_env that is not the name of an environment variable.",
                'Give a name such as "MY_API_KEY". If that was the key itself and it was committed, revoke it.',
            )
        if provider.function:
            if provider.protocol or provider.base_url:
                yield f"{this} has a function as well as a protocol or base_url.", "Keep one or the other."
            if not re.fullmatch(r"[\w.]+:[\w.]+", provider.function):
                yield f'{this} has the function "{provider.function}".', 'Write it as "module:attribute".'
            return
        if not provider.protocol:
            fix = 'Set protocol to "openai", "azure", "anthropic" or "gemini", or give a function.'
            yield f"{this} has no protocol.", fix
        if provider.api and provider.protocol not in ("openai", "azure"):
            yield f"{this} has an api, which only OpenAI's protocol has a choice of.", "Remove it."
        if provider.api_version and provider.protocol != "azure":
            yield f"{this} has an api_version, which only Azure takes.", 'Remove it, or set protocol = "azure".'
        if provider.base_url is None:
            if provider.protocol == "azure":
                yield f"{this} has no base_url.", 'Give the endpoint, such as "https://NAME.openai.azure.com".'
        elif not re.fullmatch(r"https?://(\S*@)?([\w.-]+|\[[\w:]+\])(:\d{1,5})?([/?#]\S*)?", provider.base_url):
            yield f"{this} has a base_url that is not a URL.", 'Write it in full, such as "http://127.0.0.1:8080/v1".'
        elif re.search(r"//[^/]*@|[?#]", provider.base_url):
            yield f"{this} has a password or a query in its base_url.", "Remove it, and name the key in key_env."


def split_route(route: str) -> tuple[str, str]:
    """The provider's name and the model's, which may hold colons of its own."""
    provider, _, model = route.partition(":")
    return provider, model


def cost_of(table: RoleTable, route: str, usage: Usage | None, *, model: str = "", address: str = "") -> float | None:
    """Return a call's cost in US dollars, or None when the price or the usage is unknown.

    `model` is the one that answered. For an agent's own client, `address` is the URL that it called, and the route may
    name a protocol in place of a provider. The user's own prices come first, and then the vendors' list prices.
    """
    if usage is None:
        return None
    name, asked = split_route(route)
    if price := table.prices.get(route) or table.prices.get(f"{name}:{model}"):
        return price.of(usage)
    for vendor in filter(None, _vendors_of(table, name, address)):
        # At Azure the name asked for is a deployment's, which may be that of quite another model.
        for priced in [model] if model and vendor == "azure" else filter(None, [model, asked]):
            if (cost := list_price(vendor, priced.removeprefix("models/"), usage)) is not None:
                return cost
    return None


def _vendors_of(table: RoleTable, name: str, address: str) -> Iterator[str | None]:
    """Whose list prices may apply to a provider, the likeliest first."""
    given = table.providers.get(name, Provider())
    yield given.priced_as
    yield vendor_at(address.partition("?")[0] or given.base_url or "")
    protocol = given.protocol or name
    if not given.function and (not given.base_url or protocol == "azure"):
        yield _VENDORS.get(protocol)


def may_be_priced(table: RoleTable, route: str) -> bool:
    """Only its first answer says which model is behind an Azure deployment."""
    return table.provider(split_route(route)[0]).protocol == "azure" or cost_of(table, route, Usage(1, 1)) is not None


def _is_variable_name(text: str) -> bool:
    # Some keys are legal names, such as "gsk_4fT9...", but a name has no long run of mixed letters and digits.
    runs = re.findall(r"[A-Za-z0-9]{20,}", text)
    return bool(re.fullmatch(r"[A-Za-z_]\w*", text)) and all(run.isalpha() for run in runs)
