"""The `semcache` command."""

import sys
from collections.abc import Sequence

import click

from semcache_core.errors import SemcacheError
from semcache_core.tools.cli import managing, trying
from semcache_core.tools.output import printable


@click.group(
    commands=[*trying.COMMANDS, *managing.COMMANDS], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="semcache-qdrant")
def semcache() -> None:
    """Try, tune and manage a semantic cache for LLM calls."""


def main(arguments: Sequence[str] | None = None) -> int:
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # users' text may not fit the console's encoding
    try:
        return semcache.main(arguments, "semcache", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return _fail("interrupted", 130)
    except (SemcacheError, OSError, ImportError) as error:
        return _fail(str(error), 1)
    except Exception as error:
        if type(error).__module__.partition(".")[0] != "openai":
            raise
        return _fail(f"the model's endpoint failed: {error}", 1)


def _fail(message: str, code: int) -> int:
    click.echo(f"semcache: {printable(' '.join(message.splitlines()))}", err=True)
    return code
