"""A user's own features and classifier, fitted into a `Network` without changing what they compute."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.data.preprocessing import Preprocessing
from dhd.errors import DhdError
from dhd.model.backbones import ATTACHED, Architecture
from dhd.model.encoder import Encoder
from dhd.model.network import Network

Modules = tuple[nn.Module, nn.Module]
ModuleSource = Modules | Callable[[], Modules]

_ADAPTER_WIDTH = 256


def own_copies(modules: object) -> Modules:
    """Float32 copies in eval mode of a `ModuleSource`'s pair, so that the user's are never touched."""
    if callable(modules) and not isinstance(modules, nn.Module):
        modules = modules()
    pair = modules if isinstance(modules, tuple | list) else (modules,)
    if len(pair) != 2 or not all(isinstance(module, nn.Module) for module in pair):
        found = ", ".join(type(module).__name__ for module in pair)
        raise DhdError(f"Two torch modules are needed, the features and the classifier, not ({found}).")
    return _copy(pair[0]), _copy(pair[1])


def _copy(module: nn.Module) -> nn.Module:
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise DhdError("A TorchScript module cannot be adapted. Attach the Python module that it was made from.")
    try:
        return copy.deepcopy(module).cpu().float().eval().requires_grad_()
    except (RuntimeError, TypeError) as error:
        raise DhdError(
            f"{type(module).__name__} cannot be copied ({str(error).split('. ')[0]}). If it uses nn.utils.weight_norm, "
            "call nn.utils.remove_weight_norm first, which keeps its outputs."
        ) from error


def inspect_modules(modules: Modules, inputs: Tensor, classes: int) -> Architecture:
    """Run the modules once, to learn how they meet and to refuse those that don't fit the classes."""
    try:
        features = modules[0](inputs)
        shape, logits = list(features.shape[1:]), modules[1](features).reshape(len(inputs), -1)
    except Exception as error:  # A user's module can raise anything.
        raise DhdError(
            f"classifier(features(images)) must map a tensor to a tensor, and failed on images of shape "
            f"{list(inputs.shape)}: {error}"
        ) from error
    outputs = logits.shape[1]
    if outputs != classes and (outputs, classes) != (1, 2):
        raise DhdError(f"The classifier has {outputs} outputs, for {classes} classes. Name them all with classes=.")
    if _last_operation(logits).startswith(("Sigmoid", "Softmax")):
        raise DhdError("The classifier gives probabilities. Leave out its last softmax or sigmoid, to give logits.")
    config = {"feature_shape": shape, "single_logit": outputs == 1}
    return Architecture(ATTACHED, type(modules[0]).__name__, str(torch.__version__), config)


def _last_operation(tensor: Tensor) -> str:
    """Autograd's name for the last step that computed `tensor`, changes of shape aside."""
    step = tensor.grad_fn
    while step and step.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze", "Select")):
        step = step.next_functions[0][0]
    return step.name() if step else ""


def attached_network(modules: Modules, architecture: Architecture, preprocessing: Preprocessing) -> Network:
    """A network that computes what `modules` do. The architecture's config says how they meet."""
    shape, single_logit = architecture.config["feature_shape"], architecture.config["single_logit"]
    encoder = Encoder(AttachedBackbone(modules[0]), architecture, preprocessing)
    return Network(encoder, Adapter(math.prod(shape)), AttachedClassifier(modules[1], shape, single_logit)).eval()


class AttachedBackbone(nn.Module):
    """A user's features. Their inputs are contiguous, since their code may call `view`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: Tensor) -> Tensor:
        return self.module(pixels.contiguous())


class AttachedClassifier(nn.Module):
    """A user's classifier, on features of the `shape` it expects, giving one logit a class."""

    def __init__(self, module: nn.Module, shape: Sequence[int], single_logit: bool) -> None:
        super().__init__()
        self.module = module
        self.shape = tuple(shape)
        self.single_logit = single_logit

    def forward(self, features: Tensor) -> Tensor:
        logits = self.module(features.unflatten(1, self.shape))
        if self.single_logit:
            # softmax([0, x]) = [1 − σ(x), σ(x)]
            return functional.pad(logits.reshape(-1, 1), (1, 0))
        return logits.reshape(features.shape[0], -1)


class Adapter(nn.Module):
    """A neck that starts as the identity, so that features can adapt behind a frozen backbone."""

    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, _ADAPTER_WIDTH)
        self.up = nn.Linear(_ADAPTER_WIDTH, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)
        # The embeddings' typical size, which lets one learning rate suit every backbone.
        self.register_buffer("scale", torch.ones(()))

    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings + self.scale * self.up(self.down(embeddings / self.scale).relu())
