"""The ways in which a change can hide a tool from the base's version of a case: a stub, an alias, or a new name.

No trial can show what these hide, so the cases fail until they are accepted.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from proctor.baselines.by_check import tool_hash
from proctor.cases import Selection
from proctor.checks.tool_names import tool_mentions
from proctor.files.layout import CONFIG, EVALS
from proctor.gate.base_commit import Base
from proctor.gate.base_versions import AS_ON_BASE
from proctor.gate.plan import GatePlan
from proctor.gate.regression import Sides
from proctor.results.findings import Finding
from proctor.runner.scheduler import Series
from proctor.text.wording import join, quote

_ToolsByCase = dict[str, set[str]]

_ACCEPT = "proctor accept CASE --reason TEXT"
_FORBIDDING = ("never_calls", "max_calls")


async def hidden_tool_findings(plan: GatePlan, sides: Sides, prefix: str) -> list[Finding]:
    """`prefix` is the project's folder in the repository."""
    if plan.base is None:
        return []
    code = {path for path in plan.base.changed if _may_be_the_agents(path, prefix)}
    kinds = [
        (
            await _newly_stubbed(plan, sides) if code else {},
            "no longer ran {}, which this change stubs while it also edits the agent. Land the stub by itself, or",
        ),
        (
            _aliased_away(plan),
            "can no longer see calls to {}, which this change's `aliases` give another name. If that is meant",
        ),
        (
            _gone_from_the_code(plan, plan.base, code, prefix),
            "can no longer see calls to {}, which this change takes out of the agent's code. "
            "If the tool has a new name, rename it in the cases too. If it is gone",
        ),
    ]
    return [
        Finding("bar", "fail", f"{message.format(_all_named(hidden))}: {_ACCEPT}", list(hidden))
        for hidden, message in kinds
        if hidden
    ]


def _all_named(hidden: _ToolsByCase) -> str:
    return join(map(quote, sorted(set().union(*hidden.values()))))


def _may_be_the_agents(path: str, prefix: str) -> bool:
    return not (path.startswith(f"{prefix}{EVALS}/") or path == prefix + CONFIG or path.endswith((".md", ".rst")))


async def _newly_stubbed(plan: GatePlan, sides: Sides) -> _ToolsByCase:
    """The tools that main runs in a case and the change stubs. A stubbed tool must not run in the base's version."""
    former = {new: old for old, new in plan.edits.renamed_tools.items()}
    hidden = {}
    for key, item in plan.versions.extra_cases.items():
        stubbed = {former.get(tool, tool) for tool in item.case.stubs or ()}
        if added := stubbed.difference(plan.versions.on_base[key].case.stubs or ()):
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


def _held_cases(plan: GatePlan) -> Iterator[tuple[str, Selection, Mapping[str, str], Mapping[str, str]]]:
    """The base's version of each case that is not newly accepted, with its agent's aliases then and now."""
    now = {**plan.edits.ours.cases, **plan.versions.extra_cases}
    for key, before in plan.versions.on_base.items():
        then, ours = plan.base_config.agents.get(before.agent), plan.edits.ours.config.agents.get(now[key].agent)
        if then and ours and plan.newly_accepted.isdisjoint([before.name, now[key].name]):
            yield key.removesuffix(AS_ON_BASE), before, then.aliases, ours.aliases


def _aliased_away(plan: GatePlan) -> _ToolsByCase:
    hidden, renamed = {}, plan.edits.renamed_tools
    for key, before, then, now in _held_cases(plan):
        meant = {called: then.get(called, called) for called in now}
        if lost := {tool for called, tool in meant.items() if renamed.get(tool, tool) != now[called]}:
            checked = {mention.tool for expect in before.case.expects for mention in tool_mentions(expect)}
            if tools := lost & checked:
                hidden[key] = tools
    return hidden


def _gone_from_the_code(plan: GatePlan, base: Base, changed: set[str], prefix: str) -> _ToolsByCase:
    """The tools that a case forbids, and that the base's code names and the change's does not.

    Lint cannot see that, where `tools` is a list of names.
    """
    spellings: dict[tuple[str, str], set[str]] = {}
    for key, before, then, now in _held_cases(plan) if changed else ():
        mentions = (mention for expect in before.case.expects for mention in tool_mentions(expect))
        for tool in {one.tool for one in mentions if one.path[0] in _FORBIDDING} - plan.edits.renamed_tools.keys():
            aliases = (*then.items(), *now.items())
            spellings[key, tool] = {tool, *(called for called, name in aliases if name == tool)}
    if not spellings:
        return {}
    repository, sought = base.repository, set().union(*spellings.values())
    before_change = b"\n".join(repository.contents(base.commit, changed).values()).decode(errors="replace")
    edited = sought.intersection(re.findall(r"[\w-]+", before_change))

    @cache
    def is_still_named(word: str) -> bool:
        return any(_may_be_the_agents(path, prefix) for path in repository.files_with_word(word))

    hidden: _ToolsByCase = {}
    for (key, tool), names in spellings.items():
        if names & edited and not any(map(is_still_named, names)):
            hidden.setdefault(key, set()).add(tool)
    return hidden
