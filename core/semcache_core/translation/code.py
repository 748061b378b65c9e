"""Code of the user's own is known by what it says, so that editing it retires its answers."""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import CellType, CodeType, FunctionType
from typing import Any

from semcache_core.keys import digest
from semcache_core.translation.bookkeeping import Usage, usage, with_inner

_FOUNDATIONS = {"builtins", "abc", "typing", "pydantic"}
_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
"""The globals of code in these folders are its own workings, not the user's settings."""


def name_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def package_of(thing: Any) -> str:
    """Where it was written. A decorator copies `__module__` from the function that it wraps."""
    module = thing.__globals__.get("__name__") if isinstance(thing, FunctionType) else thing.__module__
    return str(module).partition(".")[0]


def is_library(thing: Any, framework: str) -> bool:
    package = package_of(thing)
    is_folder = hasattr(sys.modules.get(package), "__path__")  # langchain_demo.py is the user's
    return package in _FOUNDATIONS or (package.startswith(framework) and is_folder)


@lru_cache(1024)
def compiled(code: CodeType) -> str:
    return digest([code.co_code, code.co_names, code.co_varnames, list(map(_constant, code.co_consts))])


def members(cls: type) -> dict[str, Any]:
    """What a class body defines, with each method or property as its plain function."""
    return {
        name: _plain(member)
        for name, member in vars(cls).items()
        if not name.startswith(("__", "_abc_", "model_config")) or name in ("__init__", "__call__")
    }


def variables(function: FunctionType, framework: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The name of each outer variable that a function uses, and a way to read it."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, partial(_content, cell)
    if not (is_library(function, framework) or function.__code__.co_filename.startswith(_INSTALLED)):
        for name in _global_names(function.__code__):
            if name in function.__globals__ and not _is_imported(function.__globals__[name], function):
                yield name, partial(function.__globals__.get, name)


def reach(
    start: Iterable[FunctionType], methods: Mapping[str, list[FunctionType]], framework: str
) -> tuple[list[FunctionType], Usage]:
    """These functions with the methods and helpers that they name, and what all of them do."""
    found, waiting, codes = list[FunctionType](), list(start), list[CodeType]()
    while waiting:
        if (function := waiting.pop()) in found:
            continue
        found.append(function)
        outer = (read() for _, read in variables(function, framework))
        waiting += [value for value in outer if isinstance(value, FunctionType)]
        if not is_library(function, framework) or is_fake(function):
            codes += (inner := list(with_inner(function.__code__)))
            waiting += [
                method for code in inner for name in code.co_names for method in methods.get(name, ())
            ]
    return found, usage(tuple(codes))


def is_fake(thing: Any) -> bool:
    """A framework's own stand-in for a model, which keeps its place in a script as a user's would."""
    return str(thing.__module__).rpartition(".")[2].startswith(("fake", "mock"))


def _plain(member: Any) -> Any:
    if isinstance(member, property | classmethod | staticmethod | cached_property):
        member = getattr(member, "fget", None) or getattr(member, "func", None) or member.__func__  # type: ignore[union-attr]
    # A library's decorator, such as one that retries, holds objects that say nothing of the answer.
    inner = inspect.unwrap(member) if inspect.isroutine(member) else member
    return inner if isinstance(inner, FunctionType) and package_of(inner) != package_of(member) else member


def _is_imported(value: object, user: FunctionType) -> bool:
    return isinstance(value, type | FunctionType) and package_of(value) != package_of(user)


@lru_cache(1024)
def _global_names(code: CodeType) -> list[str]:
    steps = (step for inner in with_inner(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})


def _content(cell: CellType) -> object:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents
    return None


def _constant(constant: object) -> object:
    if isinstance(constant, CodeType):
        return compiled(constant)
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)
