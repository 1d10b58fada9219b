"""Drift, in the rows and sentences that the terminal and the page share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dhd.report.words.text import shortened, site_name

if TYPE_CHECKING:  # The command line imports this as it starts.
    from dhd.drift.alarm import Drift

USUAL = "About 5% are usual."
_MOST_NAMED = 3


def site_rows(result: Drift) -> list[list[str]]:
    """A table of the cameras or sites under its headings, worst first."""
    rows = [["site", "drifted", "images", "unfamiliar", "mean drift", "its limit", "what changed"]]
    for site, one in result.by.items():
        verdict = "yes" if one.drifted else "too few" if one.too_few else "no"
        figures = f"{one.n:,}", f"{one.unfamiliar_share:.0%}", f"{one.score:.2f}", f"{one.threshold:.2f}"
        rows.append([site_name(site), verdict, *figures, ", ".join(one.causes) or "-"])
    return rows


def sites_sentence(result: Drift) -> str:
    """Which of them have drifted. Empty if none was asked for."""
    if not (drifted := result.drifted_sites):
        return "No site has raised the alarm." * bool(result.by)
    names = ", ".join(repr(shortened(site_name(site))) for site in drifted[:_MOST_NAMED])
    more = f" and {len(drifted) - _MOST_NAMED:,} more" * (len(drifted) > _MOST_NAMED)
    return f"Sites that have drifted, {len(drifted):,} of {len(result.by):,}: {names}{more}."
