"""The commands that work on a saved cache, in a folder or on a server."""

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any

import click

from semcache_core.entry import NEVER, Entry
from semcache_core.tools.cli.arguments import FILE, as_json, given
from semcache_core.tools.output import printable, table
from semcache_core.tools.saved import SavedCache
from semcache_core.tools.transfer import as_dict

KEY_VARIABLE = "QDRANT_API_KEY"
_CONDITIONS = {
    "entry": "An entry's id.",
    "question": "A question, exactly as asked.",
    "tenant": "A tenant's entries.",
    "user": "A user's entries.",
    "model": "A model's entries.",
    "route": "A route's entries.",
    "document": "The entries made from this document.",
}

Command = Callable[..., Any]

limit = click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=20, show_default=True)


def on_saved_cache(command: Command) -> Command:
    """Hands the command the cache that its arguments name, and afterwards says what it could not reach."""

    @click.argument("folder", type=click.Path(path_type=Path), required=False)
    @click.option("--url", help=f"A Qdrant server, in place of FOLDER. Key: {KEY_VARIABLE}.")
    @click.option("--collection", help="The collection on that server.")
    @wraps(command)
    def run(folder: Path | None, url: str | None, collection: str | None, **arguments: Any) -> None:
        key = os.environ.get(KEY_VARIABLE) or None if url else None
        with SavedCache(folder, url=url, api_key=key, collection=collection) as cache:
            command(cache, **arguments)
            for problem in cache.unreached:
                click.echo(f"Note: {printable(problem)}", err=True)

    return run


def conditions(command: Command) -> Command:
    for name, text in reversed(_CONDITIONS.items()):
        command = click.option(f"--{name}", help=text)(command)
    return command


@click.command()
@on_saved_cache
@as_json
def stats(cache: SavedCache, as_json: bool) -> None:
    """Show hit rates, savings and warnings."""
    click.echo(json.dumps(cache.stats().to_dict(), indent=2) if as_json else cache.stats())


@click.command()
@on_saved_cache
@conditions
@limit
@as_json
def top(cache: SavedCache, limit: int, as_json: bool, **where: Any) -> None:
    """List the questions with the most hits."""
    entries = cache.top(limit, **given(where))
    if as_json:
        click.echo(json.dumps(list(map(as_dict, entries)), indent=2))
        return
    rows = [[entry.hits, entry.question, entry.tenant, entry.route, entry.id] for entry in entries]
    click.echo(table(["Hits", "question", "tenant", "route", "entry"], rows) if rows else "No entries.")


@click.command()
@on_saved_cache
@conditions
@limit
@as_json
def show(cache: SavedCache, limit: int, as_json: bool, **where: Any) -> None:
    """Show entries in full, with their answers."""
    entries = list(islice(cache.entries(**given(where)), limit + 1))
    if as_json:
        click.echo(json.dumps(list(map(as_dict, entries[:limit])), indent=2))
    elif entries:
        click.echo("\n\n".join(map(_in_full, entries[:limit])))
    else:
        raise click.ClickException("; ".join(["no such entry", *cache.unreached]))
    if len(entries) > limit:
        click.echo("There are more: raise --limit to see them.", err=True)


@click.command()
@on_saved_cache
@conditions
@click.option("--keep-version", help="Spare the entries made from this version of --document.")
def invalidate(cache: SavedCache, **where: Any) -> None:
    """Stop serving the entries that meet all conditions."""
    if not (where := given(where)):
        raise click.UsageError(f"give at least one of --{', --'.join(_CONDITIONS)}")
    found = cache.invalidate(**where)
    click.echo(f"Invalidated for every process. Matching answers found: {found:,}.")


@click.command()
@click.argument("file", type=FILE)
@on_saved_cache
def export(cache: SavedCache, file: Path) -> None:
    """Write every unexpired entry to FILE."""
    click.echo(f"Exported {cache.export_to(file):,} answers to {file}.")


@click.command("import")
@click.argument("file", type=FILE)
@on_saved_cache
@click.option("--create", is_flag=True, help="Make the cache if there is none.")
@click.option("--embedder", help="Embed the questions again: default, multilingual, or a model's folder.")
def import_(cache: SavedCache, file: Path, create: bool, embedder: str | None) -> None:
    """Add the entries of an exported FILE."""
    counts = cache.import_from(file, embedder=embedder, create=create)
    left = "".join(f"; {count:,} {fate}" for fate, count in counts.items() if fate != "imported")
    click.echo(f"Imported {counts['imported']:,} answers{left}.")


@click.command()
@on_saved_cache
@click.option("-o", "--output", type=FILE, default="semcache-report.html", show_default=True)
def report(cache: SavedCache, output: Path) -> None:
    """Write the statistics as one HTML page with charts."""
    cache.report(output)
    click.echo(f"Wrote {output}.")


def _in_full(entry: Entry) -> str:
    rows = {name: getattr(entry, name) for name in ("id", "question", "model", "tenant", "user", "route")}
    rows["documents"] = ", ".join(f"{id_} {version}".strip() for id_, version in entry.documents.items())
    rows |= {"hits": entry.hits, "written": _when(entry.created_at), "expires": _when(entry.expires_at)}
    answer = printable(entry.text, keep="\n\t").replace("\n", "\n    ")
    lines = [f"{name:<10} {printable(value)}" for name, value in rows.items() if value != ""]
    return "\n".join([*lines, f"answer\n    {answer}"])


def _when(moment: float) -> str:
    return "never" if moment >= NEVER else f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC"


COMMANDS = [stats, top, show, invalidate, export, import_, report]
