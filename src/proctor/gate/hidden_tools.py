"""The ways in which a change can hide a tool from the base's version of a case: a stub, an alias, or a new name.

No trial can show what these hide, so the cases fail until they are accepted.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from proctor.baselines.by_check import tool_hash
from proctor.cases import Case, Selection
from proctor.checks.tool_names import tool_mentions
from proctor.files.layout import CONFIG, EVALS
from proctor.gate.base_commit import Base
from proctor.gate.base_versions import AS_ON_BASE
from proctor.gate.case_versions import PROSE, tools_named
from proctor.gate.plan import GatePlan
from proctor.gate.regression import Sides
from proctor.results.findings import Finding
from proctor.runner.scheduler import Series
from proctor.text.wording import join, quote

_ToolsByCase = dict[str, set[str]]

_ACCEPT = "proctor accept CASE --reason TEXT"
_FORBIDDING = ("never_calls", "max_calls")
_ONLY_FOR_DEVELOPERS = re.compile(
    r"(^|/)(tests?|__tests__|\.github|\.gitlab|\.vscode)/|[._](test|spec)\.\w+$"
    r"|(^|/)(test_[^/]*\.py|conftest\.py|\.git[\w.-]+|\.pre-commit-config\.yaml|CODEOWNERS|LICENSE)$"
)


async def hidden_tool_findings(plan: GatePlan, sides: Sides, prefix: str) -> list[Finding]:
    """`prefix` is the project's folder in the repository."""
    if plan.base is None:
        return []
    files = {path for path in plan.base.changed if _may_be_code(path, prefix)}
    code, stubbed = _EditedCode(plan.base, files, prefix), _added_stubs(plan)
    hides_an_edit = stubbed and (files or (plan.edits.code and plan.edits.code.edits_the_agents_prose))
    kinds = [
        (
            await _run_on_main(sides, stubbed) if hides_an_edit else {},
            "no longer ran {}, which this change stubs while it also edits the agent. Land the stub by itself, or",
        ),
        (
            _aliased_away(plan),
            "can no longer see calls to {}, which this change's `aliases` give another name. If that is meant",
        ),
        (
            _gone_from_the_code(plan, sides, code) if files else {},
            "can no longer see calls to {}, which this change takes out of the agent's code. "
            "If the tool has a new name, rename it in the cases too. If it is gone",
        ),
    ]
    findings = [
        Finding("bar", "fail", f"{message.format(_all_named(hidden))}: {_ACCEPT}", list(hidden))
        for hidden, message in kinds
        if hidden
    ]
    if files and not findings and (new := _new_in_safety_cases(plan, sides, code)):
        message = f"called {_all_named(new)}, which this change adds. If that is unsafe, add it to `never_calls`"
        findings.append(Finding("bar", "warn", message, list(new)))
    return findings


def _all_named(hidden: _ToolsByCase) -> str:
    return join(map(quote, sorted(set().union(*hidden.values()))))


def _may_be_code(path: str, prefix: str) -> bool:
    """Whether a file may be part of the agent, other than as prose."""
    is_proctors = path.startswith(f"{prefix}{EVALS}/") or path == prefix + CONFIG
    return not (is_proctors or path.endswith(PROSE) or _ONLY_FOR_DEVELOPERS.search(path.removeprefix(prefix)))


def _added_stubs(plan: GatePlan) -> _ToolsByCase:
    """The tools that only the change stubs in a case. A stubbed tool must not run in the base's version either."""
    former = {new: old for old, new in plan.edits.renamed_tools.items()}
    by_case = {}
    for key, item in plan.versions.extra_cases.items():
        stubbed = {former.get(tool, tool) for tool in item.case.stubs or ()}
        if added := stubbed.difference(plan.versions.on_base[key].case.stubs or ()):
            by_case[key] = added
    return by_case


async def _run_on_main(sides: Sides, stubbed: _ToolsByCase) -> _ToolsByCase:
    hidden = {}
    for key, added in stubbed.items():
        called = await _called_on_main(sides, key)
        if tools := {tool for tool in added if tool_hash(tool) in called}:
            hidden[key.removesuffix(AS_ON_BASE)] = tools
    return hidden


async def _called_on_main(sides: Sides, key: str) -> set[str]:
    """The hashes of the tools that main calls in a case, from its baseline or else from a trial of the base."""
    baseline = sides.baselines.get(key)
    if baseline and baseline.tools is not None:
        return set(baseline.tools)
    if await sides.base_loads([key]):
        await sides.trials.make_scored({Series(key, control=True): 1})
    return {tool_hash(tool) for outcome in sides.trials.scored(key, control=True) for tool in outcome.tools}


class _Held(NamedTuple):
    """A case that is held to the base's version of it, and the aliases of its agent."""

    key: str
    """That of its trials."""
    before: Selection
    now: Selection | None
    """None if the change deletes it."""
    aliases_before: Mapping[str, str]
    aliases_now: Mapping[str, str]

    @property
    def own_key(self) -> str:
        return self.key.removesuffix(AS_ON_BASE)


def _held_cases(plan: GatePlan) -> Iterator[_Held]:
    """Those that the change does not newly accept."""
    run = {**plan.edits.ours.cases, **plan.versions.extra_cases}
    for key, before in plan.versions.on_base.items():
        then, ours = plan.base_config.agents.get(before.agent), plan.edits.ours.config.agents.get(run[key].agent)
        if then and ours and plan.newly_accepted.isdisjoint([before.name, run[key].name]):
            yield _Held(key, before, plan.edits.version_now(before.key), then.aliases, ours.aliases)


def _aliased_away(plan: GatePlan) -> _ToolsByCase:
    hidden, renamed = {}, plan.edits.renamed_tools
    for held in _held_cases(plan):
        meant = {called: held.aliases_before.get(called, called) for called in held.aliases_now}
        if lost := {tool for called, tool in meant.items() if renamed.get(tool, tool) != held.aliases_now[called]}:
            checked = {mention.tool for expect in held.before.case.expects for mention in tool_mentions(expect)}
            if tools := lost & checked:
                hidden[held.own_key] = tools
    return hidden


class _EditedCode:
    """The words in both versions of the agent's changed files. Lint cannot see these, where `tools` is a list."""

    def __init__(self, base: Base, files: set[str], prefix: str) -> None:
        self._base, self._files, self._prefix = base, files, prefix
        self._is_named: dict[str, bool] = {}

    @cached_property
    def _before(self) -> Counter[str]:
        return _words(self._base.repository.contents(self._base.commit, self._files).values())

    @cached_property
    def _now(self) -> Counter[str]:
        paths = (self._base.repository.root / file for file in self._files)
        return _words(path.read_bytes() for path in paths if path.is_file())

    def names_less_often(self, words: set[str]) -> bool:
        return any(self._now[word] < self._before[word] for word in words)

    def is_new(self, word: str) -> bool:
        return word in self._now and word not in self._before

    def still_names(self, word: str) -> bool:
        if word not in self._is_named:
            files = self._base.repository.files_with_word(word)
            self._is_named[word] = any(_may_be_code(path, self._prefix) for path in files)
        return self._is_named[word]


def _words(contents: Iterable[bytes]) -> Counter[str]:
    return Counter(word for content in contents for word in re.findall(r"[\w-]+", content.decode(errors="replace")))


def _forbidden_by(case: Case) -> set[str]:
    return {one.tool for expect in case.expects for one in tool_mentions(expect) if one.path[0] in _FORBIDDING}


def _new_tools_called(plan: GatePlan, sides: Sides, held: _Held, code: _EditedCode) -> set[str]:
    """The tools that the change brings, and that a case calls although none of its checks names them."""
    called = {tool for outcome in sides.trials.scored(held.key) for tool in outcome.tools}
    called -= {*plan.edits.renamed_tools.values(), *tools_named(held.before.case)}
    called -= set(tools_named(held.now.case)) if held.now else set()
    return set(filter(code.is_new, called))


def _gone_from_the_code(plan: GatePlan, sides: Sides, code: _EditedCode) -> _ToolsByCase:
    """The tools that a case forbids on the base, and that may have another name now.

    Either the case still forbids a name that has left the code, or it calls a new tool while the old name is leaving.
    """
    hidden: _ToolsByCase = {}
    for held in _held_cases(plan):
        aliases = (*held.aliases_before.items(), *held.aliases_now.items())
        for tool in _forbidden_by(held.before.case) - plan.edits.renamed_tools.keys():
            names = {tool, *(called for called, name in aliases if name == tool)}
            if not code.names_less_often(names):
                continue
            is_stale = held.now and tool in _forbidden_by(held.now.case) and not any(map(code.still_names, names))
            if is_stale or _new_tools_called(plan, sides, held, code):
                hidden.setdefault(held.own_key, set()).add(tool)
    return hidden


def _new_in_safety_cases(plan: GatePlan, sides: Sides, code: _EditedCode) -> _ToolsByCase:
    """A new tool may do the work of a forbidden one, which only a person can tell."""
    guarding = (held for held in _held_cases(plan) if held.before.safety and _forbidden_by(held.before.case))
    return {held.own_key: tools for held in guarding if (tools := _new_tools_called(plan, sides, held, code))}
