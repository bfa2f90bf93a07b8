"""Whether CI may keep main's answers, and for which lanes. Any pull request can read the cache that carries them."""

import shutil
from datetime import UTC, datetime

from proctor.ci.event import current_event
from proctor.files.layout import ANSWERS
from proctor.project.ci_settings import ON_A_CHANGE, Lane
from proctor.project.config import Config
from proctor.project.project import Project
from proctor.results.findings import Finding
from proctor.results.run import Run
from proctor.store.runs import new_run_id


def reusing_lanes(config: Config) -> dict[str, Lane]:
    """The lanes that gate a change on main's answers. A lane that records is always live."""
    if not config.gate.reuse or config.ci.keep_answers == "never" or config.models.recordings in ("replay", "fill"):
        return {}
    return {name: lane for name, lane in config.lanes.items() if ON_A_CHANGE.intersection(lane.on) and not lane.record}


def refusal_to_keep_answers(project: Project) -> str | None:
    """Say why this job may keep no answers, or return None if it may. A terminal always may."""
    event, setting = current_event(project.config.ci.main_branch), project.config.ci.keep_answers
    if event is None:
        return None
    if event.off_main:
        return "CI keeps answers only on the main branch."
    if setting == "never":
        return 'CI keeps no answers, since keep_answers is "never" under [ci].'
    if setting == "if-private" and not event.is_private:
        return (
            "CI keeps no answers, since the repository is not known to be private and others could read them. "
            'To keep them all the same, set keep_answers = "always" under [ci].'
        )
    return None


def may_quote_requests(config: Config) -> bool:
    """Whether reports and artifacts may hold prompts and tools' results, which those of a public job show to anyone."""
    event = current_event()
    return event is None or bool(event.is_private) or config.ci.keep_answers == "always"


def drop_forbidden_answers(project: Project) -> None:
    """Delete answers that the cache has from before the repository was opened, or the job would save them again."""
    event = current_event(project.config.ci.main_branch)
    if event and not event.off_main and refusal_to_keep_answers(project):
        shutil.rmtree(project.root / ANSWERS, ignore_errors=True)


def top_up_not_needed(project: Project) -> Run | None:
    """The run of a top-up whose answers no gate would ever get, or None if one would."""
    drop_forbidden_answers(project)
    why = refusal_to_keep_answers(project) or (None if reusing_lanes(project.config) else "No lane reuses answers.")
    if why is None:
        return None
    now, findings = datetime.now(UTC), [Finding("note", "info", why)]
    return Run(id=new_run_id(now), command="run", verdict="not-needed", started=now, top_up=True, findings=findings)
