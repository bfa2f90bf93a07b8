"""The [judge] table of proctor.toml."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class JudgeSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    version: Annotated[int, Meta(ge=1)] = 1
    """Raise it whenever the policy changes. Scores from different versions are never compared."""
    prompt: str | None = None
    """A file, from the project's root, whose text takes the place of the built-in guidance on how to grade."""
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    """The cap on the judge's output, reasoning included. Without it, a low cap is raised for a reply that needs it."""
    request: dict[str, Any] = {}
    """More fields for the body of each request, such as `temperature`. By default no sampling setting is sent."""
    failover: bool = False
    """Whether the role's later routes may judge when the first is down. Each such verdict says so."""
    cache: bool = True
    """Whether a verdict on identical input is used again."""
