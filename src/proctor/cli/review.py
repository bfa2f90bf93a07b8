"""`review`: deciding on candidates in the terminal, one by one or by flags."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from proctor import Project, api
from proctor.cli import result_text
from proctor.cli.options import folder, global_options
from proctor.cli.output import emit, json_option, progress
from proctor.cli.result_text import Reviewed
from proctor.errors import Conflict, SetupError
from proctor.files.yaml_writer import read_checks
from proctor.text.display import inert

_MENU = "[k]eep, [c]hecks, [e]dit, [r]elabel, [d]rop, [s]kip, [q]uit"


@click.command("review")
@click.argument("suite", required=False)
@click.option("--list", "listing", is_flag=True, help="Show the candidates and their faults, and change nothing.")
@click.option("--keep", multiple=True, metavar="ID", help="Add this one to its suite. May be given again.")
@click.option("--drop", multiple=True, metavar="ID", help="Set this one aside. May be given again.")
@click.option("--relabel", type=(str, str), multiple=True, metavar="ID LABEL", help="Change the label that it expects.")
@click.option("--expect", type=(str, str), multiple=True, metavar="ID YAML", help='Set checks, as "contains: [x]".')
@click.option("--keep-clean", is_flag=True, help="Keep every other one that has no fault.")
@click.option("--drop-rest", is_flag=True, help="Drop all that are still waiting after that.")
@click.option("--run/--no-run", default=True, help="Run each kept case once (the default).")
@json_option()
@global_options
def review_command(
    suite: str | None,
    listing: bool,
    keep: tuple[str, ...],
    drop: tuple[str, ...],
    relabel: tuple[tuple[str, str], ...],
    expect: tuple[tuple[str, str], ...],
    keep_clean: bool,
    drop_rest: bool,
    run: bool,
    json_file: Path | None,
) -> None:
    """Keep, edit, relabel or drop candidates: one by one, or by flags."""
    project = api.open_project(folder())
    done = Reviewed(format=1, kept=[], dropped=[], waiting=[])
    changed = [name for name, _ in relabel + expect]
    by_flags = any((keep, drop, relabel, expect, keep_clean, drop_rest))
    if listing and by_flags:
        raise click.UsageError("--list changes nothing, so it takes no decision.")
    if by_flags:
        # A misspelt name stops everything before anything has changed.
        api.find_candidates(project, [*keep, *drop, *changed])
        for name, label in relabel:
            api.relabel(project, name, label)
        for name, checks in expect:
            api.add_checks(project, name, read_checks(checks))
        done.kept += api.keep(project, keep)
        done.dropped += [candidate.name for candidate in api.drop(project, drop)]
        if keep_clean:
            clean = [item.candidate.name for item in api.candidates(project, suite) if not item.faults]
            done.kept += api.keep(project, clean)
        if drop_rest:
            rest = [item.candidate.name for item in api.candidates(project, suite)]
            done.dropped += [candidate.name for candidate in api.drop(project, rest)]
    elif not listing:
        _ask_about_each(project, suite, done)
    done.waiting = api.candidates(project, suite)
    try:
        if run and not listing:
            with progress() as on_progress:
                done.run = api.run_kept(project, on_progress)
    finally:
        emit(result_text.reviewed(done, listing=listing, changed=set(changed)), done, json_file)
    click.get_current_context().exit(3 if done.run and any(case.errors for case in done.run.cases.values()) else 0)


def _ask_about_each(project: Project, suite: str | None, done: Reviewed) -> None:
    names = [item.candidate.name for item in api.candidates(project, suite)]
    try:
        for number, name in enumerate(names, 1):
            if not _ask_about(project, name, f"{number}/{len(names)}", done):
                break
    except click.Abort:
        click.echo()
        if sys.stdin.isatty():  # elsewhere the answers have only run out
            raise KeyboardInterrupt from None


def _ask_about(project: Project, name: str, place: str, done: Reviewed) -> bool:
    """Ask until the candidate is kept, dropped or skipped. Returns False if the reviewer quits."""
    while True:
        # Its faults change with each edit, and with each case that was kept before it.
        try:
            item = api.check_candidate(project, name)
        except SetupError as error:  # Someone else has decided on it meanwhile.
            click.echo(inert(str(error)))
            return True
        click.echo(result_text.candidate(item, place))
        choice = click.prompt(_MENU, type=click.Choice(list("kcerdsq"), case_sensitive=False), show_choices=False)
        try:
            match choice:
                case "k":
                    api.decide(project, item.candidate, "keep")
                    done.kept.append(item.candidate.case_name)
                    return True
                case "d":
                    api.decide(project, item.candidate, "drop")
                    done.dropped.append(name)
                    return True
                case "s":
                    return True
                case "q":
                    return False
                case "c":
                    api.add_checks(project, name, read_checks(click.prompt("Checks, such as contains: [Tuesday]")))
                case "r":
                    api.relabel(project, name, click.prompt("Label"))
                case "e":
                    _edit(item.text, partial(api.decide, project, item.candidate, "edit"))
        except SetupError as error:
            click.echo(inert(str(error)))


def _edit(text: str, save: Callable[[str], None]) -> None:
    """Open the case in the user's editor, until it is valid or they give up."""
    while True:
        edited = click.edit(text, extension=".yaml", require_save=False)
        if edited is None:
            return
        try:
            save(edited)
            return
        except Conflict as conflict:
            click.echo(inert(f"Not saved. {conflict}\nYour edit was:\n{edited}"))
            return
        except SetupError as error:
            click.echo(inert(str(error)))
            if not click.confirm("Go back to your edit?", default=True):
                return
        text = edited
