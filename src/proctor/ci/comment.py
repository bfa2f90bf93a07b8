"""`proctor ci comment`: keeps one comment for each lane on a pull request, and one issue for a failing schedule."""

import re
from urllib.parse import quote

from msgspec import Struct

from proctor.baselines.history import history_of
from proctor.ci.artifacts import lane_run
from proctor.ci.event import Event
from proctor.ci.forge import FORGES, current_forge
from proctor.ci.forge_api import ForgeError, with_retries
from proctor.errors import SetupError
from proctor.project.project import Project
from proctor.report import markdown
from proctor.results.run import EXIT_CODES, Run
from proctor.text.wording import counted

_MAX_COMMITS = 20
_PLAIN_URL = re.compile(r"https?://[\w.:/~%-]{1,500}")


class Posted(Struct, kw_only=True):
    """What `proctor ci comment` did."""

    format: int = 1
    posted: bool
    message: str


def post_report(project: Project, run: str | None = None, *, lane: str | None = None) -> Posted:
    """Post `run` (an id or a JSON file), by default the newest at this commit. A failure to post is never raised."""
    forge = current_forge()
    if forge is None:
        known = " or ".join(entry.ci_name for entry in FORGES.values())
        fix = f"It reads the variables of {known}. Elsewhere, write the report with --report FILE."
        raise SetupError.of("There is no pull request to comment on outside CI.", fix)
    event = forge.read_event()
    record = project.store.find(run) if run else lane_run(project, lane)
    if record and not lane:
        lane = record.lane
    name = project.prefix + (lane or "gate")
    marker, text = f"<!-- proctor {quote(name)} -->", _report(project, event, lane, record)
    number = event.number
    try:
        if event.trigger == "schedule":
            api = forge.api()
            is_failing = record is None or bool(EXIT_CODES[record.verdict])
            if is_failing:
                text += f"\n{_commits_since_last_pass(project, lane, record)}\n"
            title = f"Proctor: the lane {markdown.code(name, 150)} is failing"
            message = with_retries(lambda: api.post_issue(marker, title, text, is_open=is_failing))
        elif number is not None:
            api = forge.api()
            message = with_retries(lambda: api.post_comment(number, marker, text))
        else:
            return Posted(posted=False, message="This run is of no pull request, so there is nothing to post.")
    except ForgeError as error:
        reason = str(error).replace(forge.token(), "[redacted]") if forge.token() else str(error)
        return Posted(posted=False, message=f"The report could not be posted, and the verdict stands: {reason}")
    return Posted(posted=True, message=message)


def _report(project: Project, event: Event, lane: str | None, run: Run | None) -> str:
    if run:
        text = markdown.render(run, project.prefix)
    else:  # Saying nothing would leave an earlier PASS standing.
        heading = f"## 🛑 ERROR: Proctor {markdown.code(lane or '')}"
        text = f"{heading}\n\nThe gate stopped before a verdict. Its log says why.\n"
    if _PLAIN_URL.fullmatch(event.url):
        text += f"\n[Log and artifacts]({event.url})\n"
    return text


def _last_pass(project: Project, lane: str | None) -> Run | None:
    """Find the newest recorded pass of this lane, or failing that, of any."""
    newest = None
    for run in history_of(project):
        if run.commit and not EXIT_CODES[run.verdict] and run.command != "sweep" and not run.top_up:
            if run.lane == lane:
                return run
            newest = newest or run
    return newest


def _commits_since_last_pass(project: Project, lane: str | None, run: Run | None) -> str:
    """Describe the commits that may have broken the lane."""
    repository = project.repository
    if not repository:
        return ""
    head = run.commit if run and run.commit else repository.resolve("HEAD")
    if not head:
        return ""
    passed = _last_pass(project, lane)
    since = repository.resolve(passed.commit or "") if passed else None
    if not passed or not since:
        return f"It failed at {head[:12]}. No passing run is recorded at a commit that is here."

    when = f"It last passed on {passed.started:%Y-%m-%d}, at {since[:12]}"
    commits = repository.subjects(since, head)
    if not commits:
        return f"{when}. No commit was made since, so look to the model or to a service."
    shown = [line[:120] for line in commits[:_MAX_COMMITS]]
    if len(commits) > _MAX_COMMITS:
        shown.append("...")
    listing = markdown.fenced("\n".join(shown))
    return f"{when}. {counted(len(commits), 'commit')} since: {since[:12]}..{head[:12]}\n\n{listing}"
