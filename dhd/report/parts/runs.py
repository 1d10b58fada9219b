"""What the pages of an adaptation and of a stream have in common."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from dhd.model.model import Model
from dhd.report.parts.content import Chart, Lines
from dhd.report.parts.subject import place_name

ABOUT_LOSSES = (
    "Losses are the method's own objectives. They need not all fall, and a low loss does not show that the labels are "
    "right."
)


def loss_charts(losses: Lines) -> list[Chart]:
    """A plot for each."""
    return [Chart(f"Loss: {name}", {name: points}) for name, points in losses.items()]


def source_shares(model: Model) -> Mapping[str, ArrayLike]:
    """The source's class shares, unless the model has never seen its source."""
    return {"Source": model.source.profile.shares.numpy()} if model.source.profile.n else {}


def run_facts(result: Model) -> dict[str, object]:
    """How the last run in the history of `result` was made."""
    run, backbone = result.history[-1], place_name(result.encoder.architecture.name)
    return {
        "The result's id": result.id,
        "Method": run["method"],
        "Backbone": f"{backbone} ({run['backbone']})" if result.encoder.pretrained else backbone,
        "Classes": f"{len(result.classes):,}",
        "Lineage": " → ".join(stage["verb"] for stage in result.history),
        "Seed": run["seed"],
        "Settings": ", ".join(f"{name}={value}" for name, value in run["settings"].items()),
    }
