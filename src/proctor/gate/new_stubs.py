"""A stub that a change adds can hide what the change does to that tool.

The base's version of the case cannot show that, since a tool that someone has stubbed must not really run.
"""

from proctor.baselines.by_check import tool_hash
from proctor.files.layout import EVALS
from proctor.gate.base_versions import AS_ON_BASE
from proctor.gate.plan import GatePlan
from proctor.gate.regression import Sides
from proctor.results.findings import Finding
from proctor.runner.scheduler import Series
from proctor.text.wording import join, quote


async def new_stub_findings(plan: GatePlan, sides: Sides, prefix: str) -> list[Finding]:
    """Block the cases that newly stub a tool which main runs in them, if the change may also have edited the tool."""
    changed = plan.base.changed if plan.base else ()
    if all(path.startswith(f"{prefix}{EVALS}/") or path.endswith((".md", ".rst")) for path in changed):
        return []
    former = {new: old for old, new in plan.edits.renamed_tools.items()}
    hidden: dict[str, set[str]] = {}
    for key, item in plan.versions.extra_cases.items():
        stubbed = {former.get(tool, tool) for tool in item.case.stubs or ()}
        if added := stubbed.difference(plan.versions.on_base[key].case.stubs or ()):
            called = await _called_on_main(sides, key)
            if tools := {tool for tool in added if tool_hash(tool) in called}:
                hidden[key.removesuffix(AS_ON_BASE)] = tools
    if not hidden:
        return []
    names = join(map(quote, sorted(set().union(*hidden.values()))))
    message = (
        f"no longer ran {names}, which this change stubs while it also edits the agent. "
        "Land the stub by itself, or: proctor accept CASE --reason TEXT"
    )
    return [Finding("bar", "fail", message, list(hidden))]


async def _called_on_main(sides: Sides, key: str) -> set[str]:
    """The hashes of the tools that main calls in a case, from its baseline or else from a trial of the base."""
    baseline = sides.baselines.get(key)
    if baseline and baseline.tools is not None:
        return set(baseline.tools)
    if await sides.base_loads([key]):
        await sides.trials.make_scored({Series(key, control=True): 1})
    return {tool_hash(tool) for outcome in sides.trials.scored(key, control=True) for tool in outcome.tools}
