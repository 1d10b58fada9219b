"""Time DANN on our loop beside pytorch-adapt and skada: python -m benchmarks.peers SOURCE.npz TARGET.npz

Needs `pip install pytorch-adapt skada skorch pandas`. All three train the same small net and discriminator on 32 + 32
images a step with AdamW and no augmentation, each through its own data loading. The peers get images that are
already resized floats, and ours start as uint8. They take turns, an epoch each.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.step import CPU, median_times
from dhd.data import open_images, open_labelled
from dhd.data.batches.augment import ImageViews
from dhd.data.batches.batch import Batch, Feed
from dhd.data.batches.samples import FittedImages
from dhd.methods.base import Losses, Method
from dhd.methods.settings import Schedule
from dhd.model.backbones import small_backbone
from dhd.model.encoder import Encoder
from dhd.model.heads import two_layer_head
from dhd.model.network import FEATURES, Network, fresh_network
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd_kernels import scalar_head_loss

BATCH, STEPS, SIZE = 32, 50, (28, 28)
Epoch = Callable[[], None]


class Dann(Method):
    """Ganin et al., JMLR 2016."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, Schedule(steps=STEPS, source_batch=BATCH, target_batch=BATCH))
        self.discriminator = two_layer_head(FEATURES, 1)

    def losses(self, batch: Batch) -> Losses:
        features = self.network.features(batch.views.plain(torch.cat([batch.source, batch.target])))
        reversed_gradient = 2 * features.detach() - features
        on_source, on_target = scalar_head_loss(self.discriminator(reversed_gradient), num_source=BATCH)
        task = cross_entropy(self.network.classifier(features[:BATCH]), batch.labels)
        return {"task": task, "domain": on_source + on_target}


def network(channels_last: bool) -> Network:
    encoder = Encoder(*small_backbone(SIZE, standardise=True))
    built = fresh_network(encoder, encoder.measure_width(), 10).train()
    return built if channels_last else built.to(memory_format=torch.contiguous_format)


def ours(source: FittedImages, labels: Tensor, target: FittedImages) -> Epoch:
    feed = Feed("the target", ImageViews((), CPU), source, labels, target)
    return partial(fit, Dann(network(channels_last=True)), feed, Runtime(CPU), "DANN")


def pytorch_adapt(source: Tensor, labels: Tensor, target: Tensor, channels_last: bool) -> Epoch:
    from pytorch_adapt.datasets import CombinedSourceAndTargetDataset, SourceDataset, TargetDataset
    from pytorch_adapt.hooks import DANNHook

    built = network(channels_last)
    discriminator = nn.Sequential(two_layer_head(FEATURES, 1), nn.Flatten(0))
    models = {"G": nn.Sequential(built.encoder, built.neck), "C": built.classifier, "D": discriminator}
    hook = DANNHook([torch.optim.AdamW(nn.ModuleDict(models).parameters())])
    data = CombinedSourceAndTargetDataset(SourceDataset(TensorDataset(source, labels)), TargetDataset(target))

    def epoch() -> None:
        for batch in DataLoader(data, BATCH, shuffle=True):
            hook({**models, **batch})

    return epoch


def skada(source: Tensor, labels: Tensor, target: Tensor, channels_last: bool) -> Epoch:
    from skada.deep import DANN

    class Weighted(Network):
        def forward(self, inputs: Tensor, sample_weight: Tensor | None = None) -> Tensor:
            return super().forward(inputs)

    built = network(channels_last)
    discriminator = nn.Sequential(two_layer_head(FEATURES, 1), nn.Sigmoid(), nn.Flatten(0))
    options = {"batch_size": BATCH, "max_epochs": 1, "train_split": None, "optimizer": torch.optim.AdamW, "verbose": 0}
    module = Weighted(built.encoder, built.neck, built.classifier)
    learner = DANN(module, "neck", domain_classifier=discriminator, lr=1e-3, warm_start=True, **options)
    images, known = torch.cat([source, target]).numpy(), np.concatenate([labels, np.full(len(target), -1)])
    return partial(learner.fit, images, known, sample_domain=np.repeat([1, -2], len(source)))


def main(source: Path, target: Path, rounds: int = 7) -> None:
    count, preprocessing = BATCH * STEPS, small_backbone(SIZE, standardise=True)[2]
    labelled = open_labelled(source)
    labels = torch.from_numpy(labelled.indices(labelled.classes))[:count]
    fitted = [FittedImages(one.subset(range(count)), preprocessing) for one in (labelled.images, open_images(target))]
    floats = [images[torch.arange(count)].permute(0, 3, 1, 2).float().contiguous() for images in fitted]
    epochs = {"dhd": ours(fitted[0], labels, fitted[1])}
    for peer in pytorch_adapt, skada:
        for channels_last in False, True:
            name = peer.__name__ + ", channels last" * channels_last
            epochs[name] = peer(floats[0], labels, floats[1], channels_last)
    times = median_times(*epochs.values(), rounds=rounds, warm_up=1)
    for name, taken in zip(epochs, times, strict=True):
        print(f"{name}: {taken / STEPS:.1f} ms a step, {taken / times[0]:.2f}× dhd's")


if __name__ == "__main__":
    typer.run(main)
