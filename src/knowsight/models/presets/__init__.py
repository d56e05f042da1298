"""Presets: short functions that name branches and a fusion.

Each family's module has a `PRESETS` dictionary from name to function. A function takes the size, and the first
line of its docstring is what `knowsight presets` prints.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, get_args

from knowsight.errors import KnowsightError
from knowsight.models.recipe import Recipe, Size


def presets() -> dict[str, Callable[[Size], Recipe]]:
    families = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    return {name: preset for family in families for name, preset in family.PRESETS.items()}


def recipe(name: str, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A preset's recipe with `--set` values applied. `size=small` picks the size for CPUs."""
    known = presets()
    if name not in known:
        raise KnowsightError(f"there is no preset {name!r}; there are: {', '.join(known)}")
    settings = dict(settings or {})
    size = settings.pop("size", "paper")
    if size not in get_args(Size):
        raise KnowsightError(f"size is 'paper' or 'small', not {size!r}")
    return known[name](size).with_settings(settings)
