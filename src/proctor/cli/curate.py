"""The commands that get new cases: `generate`, `sample`, `pin` and `import`."""

import sys
from pathlib import Path
from typing import Any, get_args

import click

from proctor import api
from proctor.cases.suite import Source
from proctor.cli import result_text
from proctor.cli.options import default_of, folder, global_options
from proctor.cli.output import OutputAmongInputs, emit, json_option
from proctor.files.yaml_writer import read_checks

_SAMPLE_SIZE = default_of(api.sample, "count")


def _split_at_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _read_labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | dict[str, list[str]]:
    """Read --labels as one list of labels, or as a list for each key."""
    if not any("=" in text for text in given):
        return _split_at_commas(",".join(given))
    keyed: dict[str, list[str]] = {}
    for text in given:
        before, _equals, after = text.partition("=")
        key, values = before.strip(), _split_at_commas(after)
        if not key or not values or key in keyed:
            raise click.BadParameter("write each as KEY=A,B with a key of its own.")
        keyed[key] = values
    return keyed


def _show_progress(made: int, wanted: int) -> None:
    if sys.stderr.isatty():
        click.echo(f"{made}/{wanted} written\r", err=True, nl=False)


@click.command("generate")
@click.argument("suite", required=False)
@click.option("--count", type=click.IntRange(1, 10_000), required=True, metavar="N", help="How many to write.")
@click.option("--docs", type=click.Path(path_type=Path), metavar="DIR", help="Questions on each of these documents.")
@click.option(
    "--labels",
    multiple=True,
    metavar="A,B",
    callback=_read_labels,
    help="Messages for each label. Give KEY=A,B several times for every combination.",
)
@click.option("--fields", default="", metavar="A,B", help="Documents, each with a record of these fields.")
@click.option("--about", default="", metavar="TEXT", help="What the agent is for; the suite's description by default.")
@click.option("--attach/--no-attach", default=None, help="Give documents as files; by default as the suite does.")
@click.option("--agent", metavar="NAME", help="The agent of a new suite.")
@json_option()
@global_options
def generate_command(count: int, fields: str, json_file: Path | None, **options: Any) -> None:
    """Have the role "generator" write candidates for SUITE."""
    result = api.generate(folder(), count=count, fields=_split_at_commas(fields), on_progress=_show_progress, **options)
    emit(result_text.generated(result, count), result, json_file)
    click.get_current_context().exit(3 if result.faults else 0)


@click.command("sample")
@click.argument("sources", nargs=-1, required=True)
@click.option("--suite", metavar="NAME", help="The suite that they are for, which may be new.")
@click.option("--query", metavar="SQL", help="A SELECT, where the source is a SQLite file or a postgresql:// address.")
@click.option("--count", type=click.IntRange(1), default=_SAMPLE_SIZE, show_default=True, metavar="N", help="At most.")
@click.option("--random", "at_random", is_flag=True, help="At random, and not the most recent.")
@click.option("--seed", type=int, help="At random, and the same ones each time.")
@click.option("--column", metavar="NAME", help="The column or field that holds the message.")
@click.option("--time-column", metavar="NAME", help="The one that says when it was sent.")
@click.option("--label-column", multiple=True, metavar="NAME", help="The one that holds its label. May be given again.")
@click.option(
    "--source",
    type=click.Choice(get_args(Source)),
    default="trace",
    metavar="KIND",
    help="Record them as trace (the default), synthetic or golden.",
)
@click.option("--mask/--no-mask", default=True, help="Mask emails, phone numbers, card numbers and keys (the default).")
@click.option("--agent", metavar="NAME", help="The agent of a new suite.")
@json_option(OutputAmongInputs)
@global_options
def sample_command(sources: tuple[str, ...], json_file: Path | None, **options: Any) -> None:
    """Take candidates from what people sent: a database, a sheet, message logs or traces."""
    result = api.sample(folder(), *sources, **options)
    emit(result_text.sampled(result), result, json_file)


@click.command("pin")
@click.argument("case")
@click.option("--run", metavar="RUN", help="A run's id, or a .db file of trials; by default the newest with the case.")
@click.option("--trial", type=int, metavar="N", help="This trial; by default the first that failed.")
@click.option("--calls", multiple=True, metavar="TOOL", help="It should have called this tool.")
@click.option("--never-calls", multiple=True, metavar="TOOL", help="It should not have called this tool.")
@click.option("--contains", multiple=True, metavar="TEXT", help="It should have said this.")
@click.option("--excludes", multiple=True, metavar="TEXT", help="It should not have said this.")
@click.option("--expect", metavar="YAML", help='Any other checks, such as "max_steps: 3".')
@click.option("--id", metavar="ID", help="The new case's id.")
@click.option("--suite", metavar="NAME", help="The suite that it joins; by default the case's own.")
@click.option("--held-out", is_flag=True, help="Pin the case even if it is held out.")
@json_option()
@global_options
def pin_command(case: str, expect: str | None, json_file: Path | None, **options: Any) -> None:
    """Turn a failed trial into a regression case, with the assertion that would have caught it.

    CASE may also be a sampled candidate. If no trial shows the failure, the logged conversation is used.
    """
    checks = read_checks(expect) if expect else {}
    for key in ("calls", "never_calls", "contains", "excludes"):
        values = options.pop(key)
        if values:
            checks[key] = list(values)
    result = api.pin(folder(), case, expect=checks, **options)
    emit(result_text.pinned(result), result, json_file)


@click.command("import")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--suite", metavar="NAME", help="The suite that they join; by default one named after FILE.")
@click.option(
    "--intent-as",
    type=click.Choice(["label", "kind"]),
    default="label",
    help="Check a row's intent as a label (the default), or only record it as the case's kind.",
)
@click.option("--column", metavar="NAME", help="The column or field that holds the message.")
@click.option("--label-column", multiple=True, metavar="NAME", help="The one that holds its label. May be given again.")
@click.option("--input-var", metavar="NAME", help="The promptfoo variable that is the agent's input.")
@click.option("--agent", metavar="NAME", help="The agent of a new suite.")
@json_option(OutputAmongInputs)
@global_options
def import_command(file: Path, json_file: Path | None, **options: Any) -> None:
    """Convert a flat list of rows, or promptfoo's tests, into cases."""
    result = api.import_cases(folder(), file, **options)
    emit(result_text.imported(result), result, json_file)
    click.get_current_context().exit(0 if result.cases or result.present else 2)
