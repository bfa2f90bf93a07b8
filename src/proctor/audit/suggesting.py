"""Building one suggestion for a case. Every part of it is loaded, linted and scored as it would be once pasted."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from proctor.audit.candidates import Candidates, Edit
from proctor.audit.faults import Turns
from proctor.audit.record import Suggestion
from proctor.audit.scoring import failing_checks
from proctor.cases import Call, Case, Expect, Selection
from proctor.cases.stored_scoring import filled_from
from proctor.cases.suite_files import Origin
from proctor.checks.expect import check_names
from proctor.checks.tool_names import tool_mentions
from proctor.errors import TrialError
from proctor.files.documents import Document
from proctor.files.yaml_writer import flow_yaml
from proctor.lint.expects import expect_faults
from proctor.project.project import Project
from proctor.results.trial import Trial

Parameters = Mapping[str, list[str] | None]
"""For each tool that a check may name, the names of its arguments if those are known."""

_LINE_WIDTH = 100
_MOVE_THE_ANCHOR = "and move the anchor there to the next case that uses it"


class Example(NamedTuple):
    """A transcript that a suggestion must pass, or must catch."""

    trial: Trial
    """It has the values of the case's placeholders."""
    turns: Turns
    safety: bool


class Suggester:
    def __init__(self, project: Project, selection: Selection, passing: list[Example], tools: Parameters) -> None:
        self._project = project
        self._selection = selection
        self._passing = passing
        self._tools = tools
        self._written = project.loader.own_expect(selection.name)
        self._edit: Edit = {}
        self._case = selection.case
        self._must_catch: list[Example] = []
        self._short_all_along: dict[int, list[str]] = {}
        """By the identity of a trial, the checks that it falls short of as it was made."""

    @property
    def candidates(self) -> Candidates:
        had_calls = bool(self._selection.case.expect and self._selection.case.expect.call_sequences)
        trials = [example.trial for example in self._passing]
        return Candidates(self._case, self._own(self._edit), trials, had_calls=had_calls)

    def keep_catching(self, examples: Iterable[Example]) -> None:
        """No suggestion may let these through, as one could that takes the place of a check."""
        self._must_catch += [example for example in examples if self._newly_failing(self._case, example)]

    async def catch(self, faulty: list[Example], edits: Iterable[Edit]) -> str:
        """Add the first edit that catches all of these, if one is needed. Return the check that does, or nothing."""
        check = self._catcher(self._case, faulty) if self._edit else ""
        for edit in () if check else filter(self._names_what_the_agent_has, edits):
            await asyncio.sleep(0)
            case = self._project.loader.with_expect(self._selection.name, self._own(self._edit | edit))
            if check := self._shown_to_catch(case, edit, faulty):
                self._edit, self._case = self._edit | edit, case
                break
        if check:
            self._must_catch += faulty
        return check.partition("#")[0]

    def _own(self, edit: Edit) -> Expect:
        return structs.replace(self._written, **edit)

    def _names_what_the_agent_has(self, edit: Edit) -> bool:
        """As lint demands. Calls that the case already had are known to."""
        before = [mention.item for mention in tool_mentions(self._case.expect or Expect())]
        for mention in tool_mentions(Expect(**edit)):
            if mention.item in before:
                continue
            if mention.tool not in self._tools:
                return False
            item = mention.item
            named = item.args if isinstance(item, Call) else filter(None, [getattr(item, "name", None)])
            if (known := self._tools[mention.tool]) is not None and not set(named) <= set(known):
                return False
        return True

    def _failing(self, case: Case, example: Example) -> list[str]:
        """The built-in checks that a transcript falls short of. No edit touches the others."""
        case = filled_from(case, example.trial) if self._selection.has_placeholders else case
        return failing_checks(case, example.turns, safety=example.safety)

    def _newly_failing(self, case: Case, example: Example) -> list[str]:
        """Without those on which the trial had lost marks all along, as it may on a soft check and still pass."""
        trial = example.trial
        if id(trial) not in self._short_all_along:
            self._short_all_along[id(trial)] = self._failing(self._selection.case, example._replace(turns=trial.turns))
        return [check for check in self._failing(case, example) if check not in self._short_all_along[id(trial)]]

    def _catcher(self, case: Case, faulty: list[Example]) -> str:
        failing: list[str] = []
        for example in faulty:
            if not (failing := self._newly_failing(case, example)):
                return ""
        return failing[0]

    def _shown_to_catch(self, case: Case, edit: Edit, faulty: list[Example]) -> str:
        """The check that catches these, if the edited case is in no way worse than before."""
        try:
            if any(self._newly_failing(case, example) for example in self._passing):
                return ""
            check = self._catcher(case, faulty)
            is_no_worse = check and all(self._newly_failing(case, example) for example in self._must_catch)
        except TrialError:  # a placeholder that some trial has no value for
            return ""
        return check if is_no_worse and _is_sound(case, edit) else ""

    def suggestion(self) -> Suggestion | None:
        if not self._edit:
            return None
        origin = self._project.origin(self._selection)
        order = list(Expect.__struct_fields__)
        keys = {key: _as_data(self._edit[key]) for key in sorted(self._edit, key=order.index)}
        return Suggestion(keys, *_in_format_of(origin, keys))


def _is_sound(case: Case, edit: Edit) -> bool:
    """A relaxed check passes by a share, which one more item would change."""
    assert case.expect
    is_relaxed = case.expect.relax and case.expect.relax.check in edit
    return not is_relaxed and not any(expect_faults(case.expect, check_names(case.expect)))


def _as_data(value: Any) -> Any:
    """Plain values, without the fields that nobody would write."""
    if isinstance(value, msgspec.Struct):
        fields = structs.fields(value)
        defaults = {one.name: one.default_factory() if callable(one.default_factory) else one.default for one in fields}
        return {name: item for name, item in structs.asdict(value).items() if item != defaults[name]}
    return list(map(_as_data, value)) if isinstance(value, list) else value


def _yaml(keys: dict[str, Any], indent: str = "") -> str:
    lines = []
    for key, value in keys.items():
        line = f"{key}: {flow_yaml(value)}"
        if len(line) > _LINE_WIDTH and isinstance(value, list):
            lines += [f"{key}:", *(f"  - {flow_yaml(item)}" for item in value)]
        else:
            lines.append(line)
    return "\n".join(indent + line for line in lines)


def _in_format_of(origin: Origin, keys: dict[str, Any]) -> tuple[str, str]:
    """The text to paste, and a sentence on where."""
    document = origin.document
    suffix = PurePath(document.file).suffix.lower()
    cells = {key: json.dumps(value, ensure_ascii=False) for key, value in keys.items()}
    if suffix in (".csv", ".xlsx"):
        lines = (f"{key}: {keys[key] if isinstance(keys[key], str) else cell}" for key, cell in cells.items())
        return "\n".join(lines), "Put each value in its row's cell of that column"
    if suffix == ".py":
        lines = (f"{key}={value!r}," for key, value in keys.items())
        return "\n".join(lines), "Set these in its Expect"
    if suffix in (".json", ".jsonl"):
        return ", ".join(f'"{key}": {cell}' for key, cell in cells.items()), "Set these in its expect"
    return _for_yaml(origin, keys)


def _rows_of(document: Document) -> list[Any]:
    rows: list[Any] = document.data if isinstance(document.data, list) else document.data["cases"]
    return rows


@lru_cache(maxsize=4)
def _users_of_each_part(document: Document) -> dict[int, list[int]]:
    """The rows that have each `expect` and each value in one, by its identity. An alias is its anchor's very object."""
    defaults = {} if isinstance(document.data, list) else document.data.get("defaults") or {}
    users = defaultdict(list)
    for index, row in enumerate([defaults, *_rows_of(document)], -1):
        for expect in filter(None, (holder.get("expect") for holder in (*(row.get("turns") or ()), row))):
            for part in (expect, *(value for value in expect.values() if isinstance(value, dict | list))):
                users[id(part)].append(index)
    return users


def _for_yaml(origin: Origin, keys: dict[str, Any]) -> tuple[str, str]:
    index, users = int(origin.path[-1]), _users_of_each_part(origin.document)
    own = _rows_of(origin.document)[index].get("expect")
    if own is None:
        return f"expect:\n{_yaml(keys, '  ')}", "Add this to the case"

    def is_an_anchor(part: Any) -> bool:
        rows = users.get(id(part), [])
        return rows[:1] == [index] and rows[-1] > index

    if len(users.get(id(own), ())) > 1:
        remark = _MOVE_THE_ANCHOR if is_an_anchor(own) else "which is an alias"
        return f"expect:\n{_yaml(own | keys, '  ')}", f"Put this in place of its expect, {remark}"
    replaces_an_anchor = any(is_an_anchor(own.get(key)) for key in keys)
    return _yaml(keys), "Set these under its expect" + (f", {_MOVE_THE_ANCHOR}" if replaces_an_anchor else "")
