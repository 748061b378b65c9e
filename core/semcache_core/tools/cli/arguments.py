"""What commands of both kinds take."""

from pathlib import Path
from typing import Any

import click


class _UserPath(click.Path):
    """Expands the `~` in `--output=~/file`, which shells leave alone."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            path = Path(value).expanduser()
        except RuntimeError:  # "~old.csv" names no user
            path = Path(value).absolute()
        return super().convert(path, param, ctx)


FILE = _UserPath(dir_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}
