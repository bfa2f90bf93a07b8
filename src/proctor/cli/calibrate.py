"""`calibrate`: collecting replies, labelling them in the terminal, and checking the judge against the labels."""

from pathlib import Path
from typing import Literal

import click

from proctor import Project, api
from proctor.cli import result_text
from proctor.cli.options import folder, global_options
from proctor.cli.output import OutputAmongInputs, emit, json_option, progress
from proctor.errors import Conflict
from proctor.files.strict import read_share
from proctor.text.display import inert, one_line

# Each of these options means something only beside one of the others.
_NEEDS = {
    "run": ("count", "queue"),
    "by": ("label",),
    "name": ("label",),
    "second": ("label",),
    "human": ("table",),
    "judge": ("table",),
    "scale": ("table",),
}


@click.command("calibrate")
@click.option("--collect", "count", type=click.IntRange(1), metavar="N", help="Write N replies to label.")
@click.option("--queue", is_flag=True, help="Write the week's 10: disputed ones, the lowest, and 3 at random.")
@click.option("--run", metavar="RUN", help="Take the replies from this run, and not from the newest.")
@click.option("--label", is_flag=True, help="Score the replies that wait, here in the terminal.")
@click.option("--by", type=click.Choice(["person", "model"]), help="Who gives those scores; a person by default.")
@click.option("--name", help="Which person, or which model.")
@click.option("--second", is_flag=True, help="Also score those that only others have labelled.")
@click.option("--from", "table", type=click.Path(path_type=Path), metavar="FILE", help="A .csv or .xlsx of scores.")
@click.option("--human", metavar="COLUMN", help="Its column of people's scores.")
@click.option("--judge", metavar="COLUMN", help="Its column of the judge's.")
@click.option("--scale", type=(float, float), metavar="LOW HIGH", help="Its lowest and highest score; 0 1 by default.")
@json_option(OutputAmongInputs)
@global_options
def calibrate_command(
    count: int | None,
    queue: bool,
    run: str | None,
    label: bool,
    by: Literal["person", "model"] | None,
    name: str | None,
    second: bool,
    table: Path | None,
    human: str | None,
    judge: str | None,
    scale: tuple[float, float] | None,
    json_file: Path | None,
) -> None:
    """Check the judge against people.

    Collect replies, label them, and then run this with no option to see how far the judge agrees.
    """
    context = click.get_current_context()
    _refuse_idle_options(context)
    if table:
        if not human or not judge:
            raise click.UsageError("--from needs --human COLUMN and --judge COLUMN.")
        result = api.calibrate_table(table, human, judge, scale or (0, 1))
        emit(result_text.calibration(result), result, json_file)
        return
    project = api.open_project(folder())
    if count or queue:
        with progress() as on_progress:
            if count:
                collected = api.collect_labels(project, count, run, on_progress)
            else:
                collected = api.weekly_queue(project, run, on_progress)
        emit(result_text.collected(collected, count), collected, json_file)
    if label:
        _label(project, by or "person", name or "", second_opinions=second)
    if not (count or queue or label):
        with progress() as on_progress:
            result = api.calibrate(project, on_progress)
        emit(result_text.calibration(result), result, json_file)
        context.exit(3 if result.error else 0)


def _refuse_idle_options(context: click.Context) -> None:
    """Refuse an option that would be ignored beside the others that were given."""
    flags = {option.name: option.opts[0] for option in context.command.params}
    given = {name for name, value in context.params.items() if value}
    for name, needed in _NEEDS.items():
        if name in given and given.isdisjoint(needed):
            raise click.UsageError(f"{flags[name]} goes with {' or '.join(flags[each] for each in needed)}.")
    for one, other in (("count", "queue"), ("table", "count"), ("table", "queue"), ("table", "label")):
        if {one, other} <= given:
            raise click.UsageError(f"Give {flags[one]} or {flags[other]}, not both.")


def _read_score(typed: str) -> float | str:
    word = typed.strip().lower()
    if word in ("s", "q"):
        return word
    if (score := read_share(word)) is None:
        raise click.BadParameter("type a number from 0 to 1, s or q.")
    return score


def _label(project: Project, by: Literal["person", "model"], name: str, *, second_opinions: bool) -> None:
    """Show each reply that has no score yet, and ask for one."""
    waiting = api.unlabelled_replies(project, by=by, name=name, second_opinions=second_opinions)
    saved = 0
    for position, (id, reply) in enumerate(waiting.items(), 1):
        click.secho(f"\n[{position}/{len(waiting)}] {one_line(reply.case)}", bold=True)
        for title, text in [*reply.sections, *([("Note", reply.note)] if reply.note else [])]:
            click.secho(f"{title}:", bold=True)
            click.echo(inert("\n".join(f"  {line}" for line in text.splitlines())))
        try:
            score = click.prompt("\nScore from 0 to 1 (s skips, q quits)", value_proc=_read_score)
            if score == "q":
                break
            if isinstance(score, float):
                # Saved before the note is asked for, so that leaving at that prompt loses nothing.
                version = api.save_label(project, id, score, by=by, name=name, version=reply.label.version)
                saved += 1
                if note := click.prompt("Note", default="", show_default=False):
                    api.save_label(project, id, score, by=by, note=note, name=name, version=version)
        except Conflict as conflict:
            click.echo(inert(f"Not saved. {conflict}"))
        except click.Abort:
            break
    click.echo(f"\nLabelled {saved:,}, and {len(waiting) - saved:,} left. To compare with the judge: proctor calibrate")
