"""What a page makes of a history of drift: when it began, its plots and its tables. Imports no torch."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from dhd.report.parts.content import Chart, Charts, Table
from dhd.report.parts.history import Batch
from dhd.report.words.drift import USUAL
from dhd.report.words.text import figure

_LISTED, _MOST_LISTED, _CLASSES_PLOTTED = 10, 1000, 5
# A mild drift escapes the alarm now and then.
_QUIET_TO_END = 3
_SHORTEST_DATED = timedelta(minutes=10)


class Timeline:
    """A `history` whose last row is the batch that has just been judged, in the order of time.

    A spreadsheet may have sorted the rows. If it has rewritten a time, which comes first in it, the day or the month,
    is not known. The rows then keep the file's order, and their times are shown as they are written.
    """

    def __init__(self, history: Sequence[Batch]) -> None:
        moments = [_moment(batch.time) for batch in history]
        known = [moment for moment in moments if moment]
        order = sorted(range(len(known)), key=known.__getitem__) if all(moments) else [*range(len(history))]
        self.batches, self._moments = [history[at] for at in order], sorted(known) if all(moments) else []
        self._this = order.index(len(history) - 1)
        self.spells = _spells(self.batches)
        self._present = next((one for one in self.spells if self._this in one), None)

    def beginning(self) -> str:
        """When the drift that this batch belongs to began, or else when the last one was. Empty if there was none."""
        if self._present is None:
            if not (earlier := [one for one in self.spells if one.start < self._this]):
                return ""
            first, last = (self._day(earlier[-1][end]) for end in (0, -1))
            return f"The last drift was {f'on {first}' if first == last else f'from {first} to {last}'}."
        start = self._present.start
        since = self.batches[start : self._this + 1]
        alarms = f", and {sum(one.drifted for one in since):,} of the {len(since):,} batches since raised the alarm"
        began = f"began on {self._day(start)}" if start else f"was there when the history began, on {self._day(start)}"
        return f"The drift {began}{alarms * (len(since) > 1)}."

    def curves(self) -> Charts:
        """Every batch, over time or else over their numbers."""
        from matplotlib.dates import date2num

        dated = bool(self._moments) and self._moments[-1] - self._moments[0] >= _SHORTEST_DATED
        places = date2num(self._moments).tolist() if dated else range(1, len(self.batches) + 1)
        batches = list(zip(places, self.batches, strict=True))

        def line(column: str, alarms_only: bool = False) -> list[tuple[float, float]]:
            return [(x, getattr(batch, column)) for x, batch in batches if batch.drifted or not alarms_only]

        totals: Counter[str] = Counter()
        for batch in self.batches:
            totals.update(batch.class_shares)
        commonest = [name for name, _ in totals.most_common(_CLASSES_PLOTTED)]
        shares = {name: [(x, batch.class_shares.get(name, 0)) for x, batch in batches] for name in commonest}
        charts = [
            Chart(
                "Unfamiliar images", {"unfamiliar": line("unfamiliar_share")}, USUAL, percent=True,
                alarms=line("unfamiliar_share", True),
            ),
            Chart(
                "Mean drift", {"its limit": line("threshold"), "mean": line("score")}, "Familiar images average 0.5.",
                level=0.5, alarms=line("score", True),
            ),
            Chart("Class shares", shares, "As predicted, for the commonest classes.", percent=True),
        ]  # fmt: skip
        note = f"Every batch from {self._time(0)} to {self._time(-1)} (UTC). Red marks those that raised the alarm."
        note += " The upright dashed line is where the drift began." * bool(self._present)
        began = places[self._present.start] if self._present else None
        return Charts("Over time", "" if dated else "batch", charts, note, began, dated)

    def tables(self) -> list[Table]:
        """The spells of drift, if there are any, and the batches."""
        spells: list[Sequence[str]] = [("began", "last alarm", "alarms", "what changed")]
        for spell in self.spells[::-1]:
            alarms = [self.batches[at] for at in spell if self.batches[at].drifted]
            causes = Counter(one.causes.partition(";")[0] for one in alarms).most_common(1)[0][0]
            spells.append(
                (*map(self._time, (spell[0], spell[-1])), f"{len(alarms):,} of {len(spell):,}", causes or "-")
            )
        about = f"The newest comes first. A spell ends after {_QUIET_TO_END} batches in a row without an alarm."
        rows = [("time", "drifted", "unfamiliar", "what changed", "images", "data", "batch", "model")]
        for at, one in [*enumerate(self.batches)][: -_MOST_LISTED - 1 : -1]:
            verdict = "yes" if one.drifted else "no", figure(one.unfamiliar_share, ".0%"), one.causes or "-"
            rows.append((self._time(at), *verdict, f"{one.n:,}", one.data, f"{at + 1:,}", one.model))
        cut = f" These are the last {_MOST_LISTED:,}, and the history's file has them all."
        note = f"The newest comes first.{cut * (len(self.batches) > _MOST_LISTED)}"
        return [
            *[Table("spells", "Spells of drift", about, spells, _LISTED)] * bool(self.spells),
            Table("history", "The batches", note, rows, _LISTED),
        ]

    def _day(self, at: int) -> str:
        return f"{self._moments[at]:%Y-%m-%d}" if self._moments else self.batches[at].time

    def _time(self, at: int) -> str:
        return f"{self._moments[at]:%Y-%m-%d %H:%M}" if self._moments else self.batches[at].time


def _moment(time: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(time.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (OverflowError, ValueError):
        return None


def _spells(batches: Sequence[Batch]) -> list[range]:
    """Each from its first alarm to its last. A batch that was too small to tell ends none."""
    spells, quiet = list[range](), _QUIET_TO_END
    for at, batch in enumerate(batches):
        if batch.drifted:
            spells.append(range(spells.pop().start if quiet < _QUIET_TO_END else at, at + 1))
        quiet = 0 if batch.drifted else quiet + (batch.threshold < 1)
    return spells
