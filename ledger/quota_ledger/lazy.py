"""Lets a package offer names whose modules are imported only when they are asked for."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module


def on_demand(package: str, names_by_module: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A package's `__getattr__`. The modules are named relative to it."""
    modules = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = getattr(import_module(modules[name], package), name)
        setattr(sys.modules[package], name, found)
        return found

    return find
