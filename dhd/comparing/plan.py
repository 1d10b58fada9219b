"""What a comparison is to run, checked in full before any of it starts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

from dhd.errors import DhdError, did_you_mean
from dhd.methods import method_named
from dhd.methods.base import Adaptation
from dhd.methods.registry import check_needs
from dhd.methods.settings import Schedule
from dhd.methods.streaming.base import stream_kind, stream_settings
from dhd.model.model import Model
from dhd.model.tuning import Tuning

UNADAPTED = "(unadapted)"


@dataclass(frozen=True)
class Entry:
    """One row of the table. `title` is the user's own text, and `schedule` the defaults with `changes` made.

    A method that `adapt` cannot run `streams` over the target.
    """

    title: str
    method: str
    recipe: type[Adaptation]
    changes: dict[str, object]
    schedule: Schedule
    replays_source: bool
    streams: bool


def plan_entries(
    methods: str | Iterable[str], shared: Mapping[str, object], model: Model, tuning: Tuning, has_source: bool
) -> list[Entry]:
    """From names, each perhaps followed by `:KEY=VALUE` parts. A `shared` setting goes to every method that has it."""
    titles = [title.strip() for title in (methods.split(",") if isinstance(methods, str) else methods)]
    entries = [_entry(title, shared, model, tuning, has_source) for title in dict.fromkeys(titles) if title]
    if not entries:
        raise DhdError("compare needs at least one method. `dhd methods` lists them.")
    known = sorted({field.name for entry in entries for field in fields(entry.schedule)})
    if unused := [name for name in shared if name not in known]:
        raise DhdError(
            f"None of these methods has a setting {unused[0]!r}.{did_you_mean(unused[0], known)} "
            f"Their settings are {', '.join(known)}."
        )
    return entries


def _entry(title: str, shared: Mapping[str, object], model: Model, tuning: Tuning, has_source: bool) -> Entry:
    method, *pairs = map(str.strip, title.split(":"))
    if "=" in method[1:]:
        raise DhdError(f"{title}: a method's own settings follow its name between colons, as in mdd:margin=2:lr=3e-4.")
    if broken := [pair for pair in pairs if "=" not in pair]:
        raise DhdError(f"{title}: a method's own setting is written NAME:KEY=VALUE, and {broken[0]!r} has no value.")
    recipe = method_named(method, None)
    streams = "adapt" not in recipe.verbs
    kind = stream_kind(recipe) if streams else recipe.Settings
    replays_source = has_source and recipe.source != "unused"
    check_needs(method, model.source, replays_source)
    changes = {field.name: shared[field.name] for field in fields(kind) if field.name in shared}
    changes |= {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    try:
        schedule = stream_settings(recipe, tuning, changes) if streams else kind.defaults(tuning).updated(changes)
    except DhdError as error:
        raise DhdError(f"{title}: {error}") from None
    return Entry(title, method, recipe, changes, schedule, replays_source, streams)
