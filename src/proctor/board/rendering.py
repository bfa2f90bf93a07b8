"""The templates, and how they spell figures and text. Everything is escaped unless a template says otherwise."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from proctor.board import addresses, grid, trials
from proctor.contrast.pair import marked
from proctor.redaction import redact
from proctor.report import causes, contrast, outline
from proctor.text import wording
from proctor.text.wording import as_text

STATIC = Path(__file__).with_name("static")
# A second guard behind escaping: no inline script, and nothing from another site. "file:" is for an export on disk.
POLICY = (
    "default-src 'none'; script-src 'self' file:; style-src 'self' file:; img-src 'self' file:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'"
)
_LONGEST_TEXT = 100_000
_NOTHING = "–"


def _clock(moment: datetime, finest: str = "minutes") -> str:
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", finest)


def seconds(value: float | None) -> str:
    if value is None:
        return _NOTHING
    if 0 < value < 0.9995:
        return f"{value * 1000:.3g} ms"
    return f"{value:.3g} s" if value < 100 else f"{value:,.0f} s"


def dollars(cost: float | None, unknown: str = _NOTHING) -> str:
    """Format a cost, with more digits than the terminal's reports, since one trial of a small model costs so little."""
    if cost is None:
        return unknown
    return f"${cost:.8f}".rstrip("0") if 1e-8 <= cost < 0.0001 else wording.dollars(cost)


def _text(value: Any) -> str:
    shown = redact(value if isinstance(value, str) else msgspec.json.format(as_text(value), indent=0))
    over = len(shown) - _LONGEST_TEXT
    if over > 0:
        return f"{shown[:_LONGEST_TEXT]}\n… and {over:,} more characters, which `proctor show` prints."
    return shown


def _figure(value: Any) -> str:
    """Write a value from a JSON panel as its file has it."""
    return _NOTHING if value is None else _text(value)


def _json(value: Any) -> Markup:
    """Encode a value for a script element, escaping "<", which alone could end the element."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


@cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    made.filters |= {
        "clock": _clock,
        "counted": wording.counted,
        "dollars": dollars,
        "figure": _figure,
        "fixed": lambda value: _NOTHING if value is None else f"{value:.2f}",
        "json": _json,
        "percent": lambda share: "under 1%" if 0 < share < 0.005 else f"{share:.0%}",
        "score": outline.score,
        "seconds": seconds,
        "signed": lambda value: f"{value:+z.2f}".replace("-", "−"),
        "text": _text,
        "thousands": "{:,}".format,
    }
    made.globals |= {
        "causes": causes,
        "compare_page": addresses.compare_page,
        "good_trials": grid.good_trials,
        "judge_sentences": trials.judge_sentences,
        "contrast": contrast,
        "marked": marked,
        "policy": POLICY,
        "run_page": addresses.run_page,
        "slug": addresses.slug,
        "suite_page": addresses.suite_page,
        "trial_name": trials.trial_name,
        "unset": msgspec.UNSET,
    }
    return made


def render(template: str, **values: Any) -> str:
    return environment().get_template(f"{template}.html").render(values)
