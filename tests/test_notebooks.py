"""Every notebook runs from the top without a key, and was saved with its outputs."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "notebooks"

every_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def complaints(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    return [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]


@every_notebook
def test_it_runs_without_a_key_and_leaves_nothing_behind(path):
    # MPLBACKEND would switch off the kernel's inline plots.
    environment = {k: v for k, v in os.environ.items() if not k.endswith(("_API_KEY", "MPLBACKEND"))}
    notebook, before = nbformat.read(path, as_version=4), set(FOLDER.iterdir())
    NotebookClient(notebook, timeout=900, kernel_name="python3").execute(cwd=str(FOLDER), env=environment)
    assert [output for output in complaints(notebook) if "semcache: " in str(output)] == []
    assert set(FOLDER.iterdir()) == before


@every_notebook
def test_it_was_saved_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(cell.outputs for cell in cells)
    assert complaints(notebook) == []
