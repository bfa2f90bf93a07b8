"""What is kept of a trial's model calls."""

from msgspec import Struct


class Destination(Struct, frozen=True, omit_defaults=True):
    """The provider that a request goes to."""

    address: str
    """A role's base URL, or the URL that an agent's own client asks."""
    route: str = ""
    """For a role, its first route."""
