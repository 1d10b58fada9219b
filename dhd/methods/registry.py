"""The methods by name."""

from collections.abc import Callable
from typing import TypeVar

from dhd.errors import DhdError, did_you_mean
from dhd.methods.base import Adaptation
from dhd.model.knowledge import SourceKnowledge

Recipe = TypeVar("Recipe", bound=type[Adaptation])

METHODS: dict[str, type[Adaptation]] = {}


def register(name: str) -> Callable[[Recipe], Recipe]:
    """A class decorator that makes an `Adaptation` known as `name`.

    Registering your own again replaces it, as a notebook needs. The names of dhd's own are refused.
    """

    def add(recipe: Recipe) -> Recipe:
        if not (isinstance(recipe, type) and issubclass(recipe, Adaptation)):
            raise DhdError(f"The method {name!r} has to be a subclass of dhd.methods.Adaptation.")
        if vars(recipe.Settings).get("__annotations__") and "__dataclass_fields__" not in vars(recipe.Settings):
            raise DhdError(f"The Settings of {name!r} need the decorator @dataclass(frozen=True).")
        if name in METHODS and METHODS[name].__module__.startswith("dhd."):
            raise DhdError(f"{name!r} is one of dhd's own methods. Choose another name.")
        METHODS[name] = recipe
        return recipe

    return add


def method_named(name: str, verb: str | None = "adapt") -> type[Adaptation]:
    """Look up a method that `verb` can run, or any without one, or say which there are."""
    usable = [known for known, recipe in METHODS.items() if verb is None or verb in recipe.verbs]
    if name in usable:
        return METHODS[name]
    if name in METHODS:
        raise DhdError(f"{name} is a method for {' and '.join(METHODS[name].verbs)}, not for {verb}.")
    hint = did_you_mean(name.lower(), usable)
    raise DhdError(f"There is no method {name!r}.{hint} The methods are {', '.join(usable)}.")


def check_needs(name: str, known: SourceKnowledge, has_source: bool) -> None:
    """Refuse a method that needs more than is `known` of the source, or a source that it would ignore."""
    recipe = METHODS[name]
    if recipe.needs_source_head or recipe.scalar_head:
        known.need(recipe.scalar_head or "margin", name)
    if recipe.source == "needed" and not has_source:
        known.need("replay", name)
    if recipe.source == "unused" and has_source:
        raise DhdError(f"{name} uses no source images. Leave out the source.")
