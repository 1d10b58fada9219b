"""What `dhd methods` says of each method."""

from dataclasses import fields
from typing import Any

from dhd.methods.base import Adaptation
from dhd.methods.registry import METHODS, method_named
from dhd.methods.settings import Regime


def describe_methods(only: str | None = None) -> list[dict[str, Any]]:
    """Each method's name, verbs, summary, needs and settings, as JSON values."""
    chosen = METHODS if only is None else {only: method_named(only, None)}
    return [_describe(name, chosen[name]) for name in sorted(chosen)]


def _describe(name: str, recipe: type[Adaptation]) -> dict[str, Any]:
    defaults = {regime.value: recipe.Settings.defaults(regime) for regime in Regime}
    needs = ["the memory or --source"] * (recipe.source == "needed")
    needs += [f"a model trained with --source-heads {recipe.scalar_head}"] * bool(recipe.scalar_head)
    return {
        "name": name,
        "verbs": list(recipe.verbs),
        "summary": (recipe.__doc__ or "").strip().partition("\n")[0],
        "needs": needs,
        "notes": [" ".join(kind.__doc__.split()) for kind in reversed(recipe.Settings.__mro__[:-1]) if kind.__doc__],
        "settings": {
            entry.name: {
                "type": "|".join(entry.metadata.get("choices", ())) or type(entry.default).__name__,
                "defaults": {regime: getattr(values, entry.name) for regime, values in defaults.items()},
            }
            for entry in fields(recipe.Settings)
        },
    }
