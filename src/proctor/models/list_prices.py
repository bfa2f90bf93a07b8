"""Vendors' list prices, from the data that is bundled with genai-prices.

That library takes a tenth of a second to import, so it is imported only once there is a call to price. It searches its
whole list for a name that it lacks, so its answers are kept here.
"""

from functools import lru_cache

from proctor.transcripts.transcript import Usage


def list_price(vendor: str, model: str, usage: Usage) -> float | None:
    """Return the US dollars for a call, or None if the vendor does not list the model."""
    return _calculate(vendor, model, usage) if _is_listed(vendor, model) else None


@lru_cache(maxsize=1024)
def vendor_at(url: str) -> str | None:
    """Name the vendor whose service is at this address."""
    if not url.startswith("https://"):
        return None
    from genai_prices import data_snapshot  # Threads that enter a package by different modules can deadlock.

    try:
        return data_snapshot.get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _is_listed(vendor: str, model: str) -> bool:
    return _calculate(vendor, model, Usage(1, 1)) is not None


def _calculate(vendor: str, model: str, usage: Usage) -> float | None:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_id=vendor).total_price)
    except (LookupError, ValueError):  # An unlisted model, or counts that contradict each other.
        return None
