"""What becomes of each key in promptfoo's files. A key that is not known to be read is listed."""

from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct

from proctor.errors import suggest
from proctor.text.wording import quote

Place = Literal["config", "provider", "test", "option", "assertion"]

_GRADER = "the judge has its own model and prompt"
_PROMPT_PART = "it is a part of the prompt, which is the agent's own"
_TRANSFORM = "it is code that changes the answer before it is checked"

_READ: dict[Place, tuple[str, ...]] = {
    "config": ("tests", "scenarios", "defaultTest", "prompts", "providers", "targets", "tags", "$schema"),
    "provider": ("id", "label", "config"),
    "test": ("description", "vars", "assert", "options", "metadata", "tags", "prompts"),
    "option": ("disableVarExpansion", "disableDefaultAsserts", "disableConversationVar"),
    "assertion": ("type", "value", "assert"),
}
# These only say how promptfoo runs or reports, and change no test's outcome.
_HARMLESS: dict[Place, tuple[str, ...]] = {
    "config": ("description", "metadata", "outputPath", "sharing", "writeLatestResults", "derivedMetrics", "tracing"),
    "provider": ("delay", "env"),
    "test": (),
    "option": ("runSerially",),
    "assertion": ("metric", "weight"),
}
_LOST: dict[Place, dict[str, str]] = {
    "config": {
        "env": "the agent has the project's environment",
        "evaluateOptions": "repeats, deadlines and concurrency are set in proctor.toml",
        "commandLineOptions": "they are options of promptfoo's command, and may have added or picked tests",
        "extensions": "they are code, which may change any test",
        "nunjucksFilters": "they are code, so no template is filled with them",
        "redteam": "its tests are not in this file; have promptfoo write them, and import those",
    },
    "provider": {
        "transform": f"{_TRANSFORM}, so the agent has to give what it gave",
        "prompts": "one agent takes the place of every provider and prompt",
    },
    "test": {
        "threshold": "here every hard check has to pass, whatever the mean score",
        "assertScoringFunction": "it is code; here every hard check has to pass",
        "provider": "the suite's agent answers every case",
        "providers": "the suite's agent answers every case",
        "providerOutput": "the agent is asked, and this answer is not used",
    },
    "option": {
        "prefix": _PROMPT_PART,
        "suffix": _PROMPT_PART,
        "transform": _TRANSFORM,
        "postprocess": _TRANSFORM,
        "transformVars": "it is code that changes the variables",
        "storeOutputAs": "no case sees another's answer; write the tests as `turns` of one case",
        "repeat": "the number of trials is set for a whole run",
        **dict.fromkeys(("provider", "rubricPrompt", "factuality"), _GRADER),
    },
    "assertion": {
        "threshold": "the check has no such threshold; see `relax` and `hard`",
        "config": "only code reads it",
        "contextTransform": "it is code",
        "normalizeUnicode": "phrases are always compared without their Unicode form, and `equals` never",
        **dict.fromkeys(("provider", "rubricPrompt"), _GRADER),
    },
}
_NOUNS: dict[Place, str] = {
    "config": "the setting",
    "provider": "the provider's setting",
    "test": "the setting",
    "option": "the option",
    "assertion": "an assertion's setting",
}


class Omissions(Struct):
    """What was not carried over."""

    lost: list[str] = []
    """Each with its reason."""
    harmless: set[str] = set()
    """The names of keys that change no outcome."""

    def add_keys(self, written: dict[str, Any], place: Place, besides: Collection[str] = ()) -> None:
        for key, value in written.items():
            if key in _READ[place] or key in besides or value is None:
                continue
            if key in _HARMLESS[place]:
                self.harmless.add(key)
            else:
                self.lost.append(f"{_NOUNS[place]} {quote(key)}: {_LOST[place].get(key) or _why_unknown(key, place)}")


def _why_unknown(key: str, place: Place) -> str:
    hint = suggest(key, [*_READ[place], *_HARMLESS[place], *_LOST[place]])
    if hint.startswith("Did you mean"):
        return f"it is not a key that is known here. {hint}"
    if place == "option":  # promptfoo hands the options that it does not know to the provider
        return "it is a setting of the model, which is the agent's own"
    return "it is not a key that is known here"
