"""A network's outputs on a fixed image. A file keeps them, to show that the code which opens it computes the same."""

from contextlib import ExitStack

import torch
from torch import Tensor

from dhd.devices import exact_float32, private_draws
from dhd.model.encoder import Encoder
from dhd.model.network import Network

# Of their length. Other machines and versions round a thousand times more finely.
_TOLERANCE = 0.01


def trial_outputs(network: Network) -> dict[str, Tensor]:
    """The `embedding` and the `logits`, unless they do not repeat, as with a dropout that stays on."""
    return {name: first for name, (first, second) in _outputs(network, 2).items() if _close(first, second)}


def check_trial(network: Network, stored: dict[str, Tensor]) -> None:
    """Raise `ValueError` unless `network` gives the `stored` outputs. An older file has none."""
    outputs = _outputs(network, 1) if stored else {}
    if wrong := [name for name in stored if not _close(outputs[name][0], stored[name])]:
        raise ValueError(f"with the same weights, a trial image now gets other {' and '.join(wrong)} values")


@torch.no_grad()
def _outputs(network: Network, times: int) -> dict[str, Tensor]:
    encoder = network.encoder
    assert isinstance(encoder, Encoder)
    height, width = encoder.preprocessing.shape
    # Noise on a slope, made without a generator, whose numbers another version may change.
    places = torch.arange(3 * height * width, device="cpu")
    pixels = (places**2 % 251 * (places + len(places) // 2) // (len(places) * 3 // 2 + 1)).view(1, 3, height, width)
    with ExitStack() as modes, private_draws(encoder.device), exact_float32(encoder.device):
        modes.enter_context(torch.autocast(encoder.device.type, enabled=False))
        for layer in network.modules():
            modes.callback(setattr, layer, "training", layer.training)
            layer.training = False
        embeddings = encoder(pixels.float().repeat(times, 1, 1, 1).to(encoder.device))
        return {"embedding": embeddings.cpu(), "logits": network.on_embeddings()(embeddings).cpu()}


def _close(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and bool((ours - theirs).norm() <= _TOLERANCE * theirs.norm() + 1e-5)
