"""`proctor ci init`: writes the workflow from the lanes."""

from msgspec import Struct

from proctor.ci.forge import DEFAULT_FORGE, FORGES, Forge, all_forges, load_forge
from proctor.ci.install import source
from proctor.ci.lanes.coverage import setting_problems
from proctor.ci.workflows.editing import ExistingWorkflow
from proctor.ci.workflows.plan import WorkflowPlan
from proctor.errors import SetupError, suggest
from proctor.files.io import read_text, write_whole
from proctor.files.layout import AWAITS_WORKFLOW, CONFIG
from proctor.project.project import Project


class WrittenWorkflow(Struct, kw_only=True):
    """What `proctor ci init` did."""

    format: int = 1
    file: str
    """From the repository's root."""
    forge: str
    changed: bool
    to_do: list[str]
    """What the user must still do, since no file can."""
    wheel: str | None = None
    """The wheel of Proctor that the workflow installs, if it needs one."""


def write_workflow(project: Project, forge: str | None = None, *, wheel: bool = False) -> WrittenWorkflow:
    """Write the lanes' workflow at the repository's root, keeping what the user has added to it."""
    if all(lane.external for lane in project.config.lanes.values()):
        fix = 'Add one, such as [lanes.pull-request] with on = "pull_request" and suites = ["smoke", "safety"].'
        raise SetupError.of("There is no lane to write a workflow for.", fix, CONFIG)
    if problems := list(setting_problems(project)):
        raise SetupError(*problems)
    if forge and forge not in FORGES:
        raise SetupError.of(f'There is no forge "{forge}".', suggest(forge, FORGES, "forges"))
    chosen = load_forge(forge) if forge else _likely_forge(project)
    # A wheel that is there was wanted, since CI could not read the address that this copy may have.
    has_wheel = any((project.repository_root / chosen.folder).glob(source.WHEELS))
    return _write(WorkflowPlan(project, chosen.folder, wants_wheel=wheel or has_wheel), chosen)


def _likely_forge(project: Project) -> Forge:
    """Guess the forge from the CI files that the repository has, or else from the address of its origin."""
    in_use = [forge for forge in all_forges() if forge.is_set_up(project.repository_root)]
    if len(in_use) == 1:
        return in_use[0]
    repository = project.repository
    origin = repository.origin_url() if repository else ""
    return load_forge(next((name for name in FORGES if name != DEFAULT_FORGE and name in origin), DEFAULT_FORGE))


def _write(plan: WorkflowPlan, forge: Forge) -> WrittenWorkflow:
    file = forge.workflow_path(plan)
    path = plan.root / file
    before = read_text(path, file) if path.exists() else None
    plan.build_on(before or "")
    text = plan.install.renewed(forge.workflow_text(plan, ExistingWorkflow(file, before) if before else None))
    if text != before:
        write_whole(path, text.encode())
    (plan.project.root / AWAITS_WORKFLOW).unlink(missing_ok=True)
    wheel = plan.install.wheel_file if plan.install.wheel_file in text else None
    on_the_wheel = _write_wheel(plan, wheel) if wheel else []

    to_do = [*on_the_wheel, *forge.register_workflow(plan)]
    if before is None:
        to_do += [*plan.install.to_do(), *forge.setup_steps(plan)]
    changed = text != before or bool(on_the_wheel)
    return WrittenWorkflow(file=file, forge=forge.name, changed=changed, to_do=to_do, wheel=wheel)


def _write_wheel(plan: WorkflowPlan, file: str) -> list[str]:
    """Bring the repository's wheel of Proctor up to date. If that changes it, return what the user must do."""
    path, content = plan.root / file, source.wheel()
    if path.exists() and path.read_bytes() == content:
        return []
    write_whole(path, content)
    repository = plan.project.repository
    is_ignored = repository and file not in repository.working_files()
    how = " Git ignores it, so add it with `git add --force`." if is_ignored else ""
    return [f"Commit {file} too. It is this copy of Proctor, which CI has nowhere else to install from.{how}"]
