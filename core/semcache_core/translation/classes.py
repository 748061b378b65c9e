"""What a model's class says about its instances."""

from collections import defaultdict
from functools import cached_property, lru_cache, partial
from types import FunctionType

from pydantic import BaseModel

from semcache_core.keys import digest
from semcache_core.translation.code import compiled, is_fake, is_library, members, name_of, reach
from semcache_core.translation.values import SCALARS, Reader, token


class ModelClass:
    def __init__(self, cls: type[BaseModel], framework: str) -> None:
        self._own = [base for base in cls.__mro__ if not is_library(base, framework)]
        scripted = [base for base in cls.__mro__ if base in self._own or is_fake(base)]
        library = [base for base in cls.__mro__ if base not in scripted]
        self.defaults = {n: f.default for n, f in cls.model_fields.items() if isinstance(f.default, SCALARS)}
        self._label = digest([name_of(cls), self.defaults])
        self.memoised = {n for b in cls.__mro__ for n, m in vars(b).items() if isinstance(m, cached_property)}
        self.inherited = {name for base in library for name in getattr(base, "model_fields", ())}
        """Fields that a library reads, so they are settings whatever the user's code does with them."""
        methods = defaultdict(list)
        for base in scripted:
            for name, member in members(base).items():
                if isinstance(member, FunctionType):
                    methods[name].append(member)
        # The library calls only the methods that it knows of. A constructor's work is in the instance.
        known = {name for base in library for name in vars(base)} - {"__init__", "model_post_init"}
        called = [method for name in methods if name in known for method in methods[name]]
        answering, self.usage = reach(called, methods, framework)
        self._idle = [method for each in methods.values() for method in each if method not in answering]

    def describe(self, reader: Reader) -> object:
        """Tells a class from its namesakes: an edited copy, or another made by the same factory."""
        return [self._label, [self._body(base, reader) for base in self._own]]

    def _body(self, cls: type, reader: Reader) -> dict[str, object]:
        body: dict[str, object] = {}
        reader.watch(vars(cls).copy, shallow=vars(cls))  # a method may be patched
        for name, member in members(cls).items():
            if not isinstance(member, FunctionType):
                body[name] = reader.variable(name, partial(vars(cls).get, name), self.usage)
            elif member in self._idle:
                body[name] = compiled(member.__code__)
            else:
                body[name] = reader.describe(member, token, self.usage)
        return {name: described for name, described in body.items() if described is not None}


study = lru_cache(256)(ModelClass)
