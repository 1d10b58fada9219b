"""The job of docs/tutorial.md: a checkpoint from elsewhere, and images that it has not seen. Nothing is downloaded.

The handwritten digits and their labels are those of Alpaydin and Kaynak (1998), which come with scikit-learn.
"""

import csv
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from torchvision.models import resnet18

from dhd.data.demo_digits import handwritten_digits, printed_digits

app = typer.Typer(add_completion=False)


@app.command()
def prepare(steps: int = 150, every: int = 1) -> None:
    """Write checkpoint.pth and the folders field, checked, new and darker, with each `every`th of their images."""
    torch.save(trained_on_fonts(steps).state_dict(), "checkpoint.pth")
    images, labels = handwritten_digits()
    order = np.random.default_rng(0).permutation(len(images))
    for folder, rows in zip(("field", "checked", "new", "darker"), np.split(order, [1000, 1400, 1600]), strict=True):
        for row in rows[::every]:
            path = Path(folder, str(labels[row]) if folder == "checked" else "", f"{row}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[row] // 3 if folder == "darker" else images[row]).save(path)
    typer.echo("Wrote checkpoint.pth, field/, checked/, new/ and darker/.")


@app.command()
def label(table: Path) -> None:
    """Fill in the label column of a table from `dhd suggest`, with the data set's own labels."""
    with table.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    _, labels = handwritten_digits()
    with table.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows({**row, "label": labels[int(Path(row["image"]).stem)]} for row in rows)
    typer.echo(f"Labelled {len(rows)} images in {table}.")


def trained_on_fonts(steps: int) -> torch.nn.Module:
    """A ResNet-18 from a plain training loop, for images of 32 × 32 pixels with mean 0.5 and deviation 0.5."""
    torch.manual_seed(0)
    images, labels = map(torch.from_numpy, printed_digits(2000, seed=0))
    inputs = (torch.nn.functional.interpolate(images[:, None] / 255, 32, mode="bilinear") - 0.5) / 0.5
    network = resnet18(num_classes=10)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for rows in torch.randint(len(inputs), (steps, 32)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[rows].expand(-1, 3, -1, -1)), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return network


if __name__ == "__main__":
    app()
