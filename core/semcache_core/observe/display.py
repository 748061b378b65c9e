"""Prints `Stats`. Questions, tenants and the like are users' text, and stay text."""

import textwrap
from html import escape

from semcache_core.observe.stats import Stats
from semcache_core.observe.tables import Row, Table, details, overview, similarity_bands

WIDTH = 100
WIDEST_CELL = 80


def as_text(stats: Stats) -> str:
    warnings = [
        textwrap.fill(_printable(warning), WIDTH, initial_indent="! ", subsequent_indent="  ")
        for warning in stats.warnings
    ]
    first, *rest = map(text_table, _tables(stats))
    return "\n\n".join([first, *warnings, *rest])


def as_html(stats: Stats) -> str:
    first, *rest = map(html_table, _tables(stats))
    warnings = "".join(f"<p><strong>{escape(warning)}</strong></p>" for warning in stats.warnings)
    layout = "display:flex;flex-wrap:wrap;gap:1em 2em;align-items:flex-start"
    # The classes stop a notebook from reading the text between two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{first}{warnings}'
        f'<div style="{layout}">{"".join(rest)}</div></div>'
    )


def html_table(table: Table) -> str:
    def row(cells: Row, tag: str) -> str:
        sides = ["left"] + ["right" if table.numeric else "left"] * (len(cells) - 1)
        shown = (
            f'<{tag} style="text-align:{side}">{escape(shorten(cell, 300))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(shown)}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows)
    return f"<table><thead>{row(table.header, 'th')}</thead><tbody>{body}</tbody></table>"


def _tables(stats: Stats) -> list[Table]:
    return [table for table in (overview(stats), *details(stats), similarity_bands(stats)) if table.rows]


def text_table(table: Table) -> str:
    rows = [[shorten(cell, WIDEST_CELL) for cell in row] for row in (table.header, *table.rows)]
    for row in rows[1:]:
        row[0] = "  " + row[0]
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    align = str.rjust if table.numeric else str.ljust
    lines = ("  ".join([row[0].ljust(first), *map(align, row[1:], rest)]) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def shorten(text: str, most: int) -> str:
    return _printable(text if len(text) <= most else text[: most - 3] + "...")


def _printable(text: str) -> str:
    """Control characters would drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
