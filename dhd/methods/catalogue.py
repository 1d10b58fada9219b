"""What `dhd methods` says of each method."""

from dataclasses import fields
from typing import Any

from dhd.methods.base import Adaptation
from dhd.methods.registry import METHODS, method_named
from dhd.methods.streaming.base import stream_kind
from dhd.model.tuning import Tuning


def describe_methods(only: str | None = None) -> list[dict[str, Any]]:
    """Each method's name, verbs, summary, needs and settings, as JSON values."""
    chosen = METHODS if only is None else {only: method_named(only, None)}
    return [_describe(name, chosen[name]) for name in sorted(chosen)]


def _describe(name: str, recipe: type[Adaptation]) -> dict[str, Any]:
    kinds = [stream_kind(recipe) if verb == "stream" else recipe.Settings for verb in recipe.verbs]
    bases = (base for kind in kinds for base in reversed(kind.__mro__[:-1]))
    settings: dict[str, dict[str, Any]] = {}
    for verb, kind in zip(recipe.verbs, kinds, strict=True):
        for entry in fields(kind):
            described = {
                "type": "|".join(entry.metadata.get("choices", ())) or type(entry.default).__name__,
                "defaults": {tuning.value: getattr(kind.defaults(tuning), entry.name) for tuning in Tuning},
                "verbs": [],
            }
            settings.setdefault(entry.name, described)["verbs"].append(verb)
    needs = ["the memory or --source"] * (recipe.source == "needed")
    needs += ["a model that has seen its source"] * recipe.needs_source_head
    needs += [f"a model trained with --source-heads {recipe.scalar_head}"] * bool(recipe.scalar_head)
    return {
        "name": name,
        "verbs": list(recipe.verbs),
        "summary": (recipe.__doc__ or "").strip().partition("\n")[0],
        "needs": needs,
        "notes": list(dict.fromkeys(" ".join(base.__doc__.split()) for base in bases if base.__doc__)),
        "settings": settings,
    }
