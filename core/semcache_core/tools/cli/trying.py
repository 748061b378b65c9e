"""The commands that try the cache out. None touches a saved one."""

import json
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import click

from semcache_core import tools
from semcache_core.errors import require
from semcache_core.matching.settings import PRESETS
from semcache_core.models import LLMJudge, LLMVerifier, equal_answers
from semcache_core.tools.cli.arguments import FILE, as_json, given
from semcache_core.tools.output import check_writable, printable, table
from semcache_core.tools.pairs import DRAWN
from semcache_core.tools.replaying import TOLERANCE
from semcache_core.tools.tuning import TARGET, check_target

base_url = click.option(
    "--base-url", metavar="URL", help="An OpenAI-compatible endpoint. Key: OPENAI_API_KEY."
)
date_order = click.option(
    "--day-first/--month-first", default=None, help="How to read dates like 01/02/2025."
)


def cache_options(*, multiple: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    declared: list[tuple[str, Any, str]] = [
        ("--settings", FILE, "A JSON file of options, as `tune` writes."),
        ("--preset", click.Choice(list(PRESETS)), "How readily to match."),
        ("--embedder", str, "default, multilingual, or a model's folder."),
    ]

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        for name, kind, text in reversed(declared):
            command = click.option(name, type=kind, multiple=multiple, help=text)(command)
        return command

    return add


@click.command()
@click.option("--model", help="A real model to ask, in place of the scripted one.")
@base_url
def demo(model: str | None, base_url: str | None) -> None:
    """See the cache at work, without a key."""
    require("langchain_semcache.demo", "langchain").run(model, base_url)


@click.command()
@click.option("--multilingual", is_flag=True, help="The multilingual embedder too.")
def download(multilingual: bool) -> None:
    """Fetch the default models, for use offline."""
    click.echo(f"The models are ready in {tools.download_models(multilingual=multilingual)}")


@click.command()
@click.argument("a")
@click.argument("b")
@cache_options()
@click.option("--route", help="Use this route's settings.")
def explain(a: str, b: str, **options: Any) -> None:
    """Say whether one answer would serve A and B, and why."""
    click.echo(printable(tools.explain(a, b, **given(options)), keep="\n"))


@click.command()
@click.argument("pairs", type=FILE)
@click.option("--target", default=TARGET, show_default=True, help="Share of reworded hits that may be wrong.")
@click.option("-o", "--output", type=FILE, default="semcache-settings.json", show_default=True)
@click.option("--plot", type=FILE, help="Plot precision against hit rate to a .png, .svg or .pdf file.")
@cache_options()
@click.option("--from-log", "logs", type=FILE, multiple=True, help="First draw PAIRS from this log.")
@click.option("--count", default=DRAWN, show_default=True, help="The most pairs to draw for a route.")
@click.option("--judge", metavar="MODEL", help="A chat model that labels the drawn pairs.")
@base_url
@date_order
def tune(
    pairs: Path,
    target: float,
    output: Path,
    plot: Path | None,
    logs: tuple[Path, ...],
    count: int,
    judge: str | None,
    base_url: str | None,
    day_first: bool | None,
    **options: Any,
) -> None:
    """Find the settings that meet a false-hit target.

    PAIRS is CSV or JSONL with a, b, same and optionally route. Load the result with
    SemanticCache(settings=FILE).
    """
    options = given(options)
    check_target(target)  # before any label is paid for
    _check_tuning_files(pairs, output, plot, logs)
    if "settings" in options and options["settings"].resolve() == output.resolve():
        raise click.UsageError(f"--output would overwrite {output}: name another file")
    if judge and not logs:
        raise click.UsageError("--judge labels the pairs drawn with --from-log: give that too")
    if logs:
        labeller = LLMVerifier(judge, base_url=base_url) if judge else None
        if labeller:
            labeller.load()
        drawn = tools.draw_pairs(logs, count, day_first=day_first, **options)
        if not _save_drawn(drawn, pairs, labeller):
            return
    tuning = tools.tune(pairs, target, **options)
    click.echo(tuning)
    if plot:
        tuning.plot().savefig(plot)
    tuning.save(output)
    click.echo(f"Wrote {output}. Use it with SemanticCache(settings={str(output)!r}).")


def _check_tuning_files(pairs: Path, output: Path, plot: Path | None, logs: tuple[Path, ...]) -> None:
    if check_writable(output) in [path.resolve() for path in (pairs, *logs)]:
        raise click.UsageError(f"--output would overwrite {output}")
    if logs and check_writable(pairs).exists():
        raise click.UsageError(f"{pairs} exists, and may hold labels: name a new file for the drawn pairs")
    if plot:
        require("matplotlib", "notebooks")
        if check_writable(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise click.UsageError("--plot must end in .png, .svg or .pdf")


def _save_drawn(drawn: list[tools.Pair], path: Path, labeller: LLMVerifier | None) -> bool:
    """True if they are labelled."""
    if not drawn:
        raise click.ClickException(
            "no reworded question in the log would be served, so there is nothing to tune"
        )
    try:
        for index, pair in enumerate(tools.label_pairs(drawn, labeller.verify) if labeller else ()):
            drawn[index] = pair
    finally:  # labels are paid for, so those made before a failure are kept
        tools.write_pairs(drawn, path)
        click.echo(f"Wrote {len(drawn):,} pairs to {path}.")
    if not (labelled := any(pair.same is not None for pair in drawn)):
        click.echo(f"Fill in 'same' with yes or no, then run: semcache tune {path}")
    return labelled


@click.command()
@click.argument("logs", type=FILE, nargs=-1, required=True)
@cache_options(multiple=True)
@click.option("--max-false-hit-rate", type=float, multiple=True, help="Also try learning, with this budget.")
@click.option("--ttl", type=float, help="Seconds that an answer is kept.")
@click.option("--max-entries", type=int, help="The cache's cap.")
@click.option("--judge", metavar="equal|MODEL", help="Checks hits against the log's own answers.")
@base_url
@click.option("--call-cost", type=float, help="US dollars a call, where the log does not say.")
@click.option("--call-seconds", type=float, help="Seconds a call, where the log does not say.")
@click.option("--tolerance", default=TOLERANCE, show_default=True, help="False-hit rate the verdict accepts.")
@date_order
@as_json
def replay(
    logs: tuple[Path, ...], judge: str | None, base_url: str | None, as_json: bool, **options: Any
) -> None:
    """Estimate what the cache would do for logged traffic.

    LOGS are the cache's own log, OpenAI-style requests, CSV, JSONL or a plain list of questions.
    Repeat --settings, --preset, --embedder or --max-false-hit-rate to compare them side by side.
    """
    compare = _variations(options)
    judging = equal_answers if judge == "equal" else LLMJudge(judge, base_url=base_url) if judge else None
    result = tools.replay(logs, compare, judge=judging, **given(options))
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2))
        return
    click.echo(result)
    if wrong := [(name, *pair) for name, each in result.outcomes.items() for pair in each.wrong_examples[:3]]:
        click.echo("\n" + table(["False hits", "asked", "got the answer to"], wrong))


def _variations(options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Takes the repeatable options out. Each way of deciding is tried with each embedder."""
    ways = {str(path): {"settings": path} for path in options.pop("settings")}
    ways |= {preset: {"preset": preset} for preset in options.pop("preset")}
    ways = ways or {"default": {}}
    ways |= {f"learning {rate:g}": {"max_false_hit_rate": rate} for rate in options.pop("max_false_hit_rate")}
    embedders = {f", {name}": {"embedder": name} for name in options.pop("embedder")} or {"": {}}
    return {a + b: ways[a] | embedders[b] for a, b in product(ways, embedders)}


COMMANDS = [demo, download, explain, tune, replay]
