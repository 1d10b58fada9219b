"""A classifier from elsewhere, fitted into a `Network` without changing what they compute."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.data.batches.preprocessing import Preprocessing
from dhd.errors import DhdError
from dhd.model.backbones import ATTACHED, Architecture
from dhd.model.backbones.fetched import Config, agree, as_input, trial_image
from dhd.model.encoder import Encoder
from dhd.model.foreign.found import Found
from dhd.model.foreign.splitting import Head, find_head, split, tensors_in
from dhd.model.foreign.weights import MODULE_ADVICE
from dhd.model.network import Network

Modules = tuple[nn.Module, ...]
"""A whole classifier, or its features and its classifier."""
ModuleSource = nn.Module | Modules | Callable[[], nn.Module | Modules]

_ADAPTER_WIDTH = 256


def own_copies(modules: object) -> Modules:
    """Float32 copies in eval mode of a `ModuleSource`'s modules, so that the user's are never touched."""
    if callable(modules) and not isinstance(modules, nn.Module):
        modules = modules()
    given = tuple(modules) if isinstance(modules, tuple | list) else (modules,)
    if len(given) not in (1, 2) or not all(isinstance(module, nn.Module) for module in given):
        found = ", ".join(type(module).__name__ for module in given)
        raise DhdError(
            f"Two torch modules are needed, the features and the classifier, or one whole classifier, not ({found})."
        )
    return tuple(map(_copy, given)) if len(given) == 2 else (_copy(_unwrapped(given[0])),)


def _unwrapped(module: nn.Module) -> nn.Module:
    """Without the wrappers of DataParallel and `torch.compile`."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    return _unwrapped(module.get_submodule("_orig_mod")) if hasattr(module, "_orig_mod") else module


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


def wrap(found: Found, preprocessing: Preprocessing, classes: int | None, head: str | None) -> tuple[Network, int]:
    """The network of a classifier that is being attached, and its number of classes, which must be any that is given.

    A whole classifier is cut in two before its `head`, which is sought if it is not named.
    """
    modules, cut = found.modules, {}
    architecture = found.architecture or Architecture(ATTACHED, type(modules[0]).__name__, str(torch.__version__), {})
    image = as_input(trial_image(*preprocessing.shape), preprocessing)
    inputs = torch.cat([image, image.flip(2)]).contiguous()
    if len(modules) == 1:
        last = find_head(modules[0], inputs, classes, head)
        if found.original is not None:
            _check_alike(modules[0], found.original, inputs, architecture.name)
        modules, cut = split(modules[0], last), {"head": last._asdict()}
    elif head is not None:
        raise DhdError("head names the last layer of one whole classifier, and this model comes in two parts.")
    config, classes = _how_they_meet(modules, inputs, classes)
    architecture = replace(architecture, config=architecture.config | config | cut)
    return attached_network(modules, architecture, preprocessing), classes


@torch.no_grad()
def _check_alike(module: nn.Module, original: nn.Module, inputs: Tensor, name: str) -> None:
    fault = f"{name}: the saved network"
    try:
        # One at a time, since tracing may have fixed the size of a batch.
        ours, theirs = _answer(module(inputs)), torch.cat([_answer(original(one[None])) for one in inputs])
    except Exception as error:  # It can raise anything.
        raise DhdError(f"{fault} failed on images of shape {list(inputs.shape)}. Give its own --size.") from error
    if not any(agree(form, theirs) for form in (ours, ours.softmax(-1), ours.log_softmax(-1), ours.sigmoid())):
        raise DhdError(f"{fault} gives other answers than the plain one with its weights. {MODULE_ADVICE}")


def _how_they_meet(modules: Modules, inputs: Tensor, classes: int | None) -> tuple[Config, int]:
    try:
        features = _answer(modules[0](inputs))
        shape, logits = list(features.shape[1:]), _answer(modules[1](features)).reshape(len(inputs), -1)
    except Exception as error:  # A user's module can raise anything.
        raise DhdError(
            f"classifier(features(images)) must map a tensor to a tensor, and failed on images of shape "
            f"{list(inputs.shape)}: {error}"
        ) from error
    outputs = logits.shape[1]
    if classes is not None and outputs != classes and (outputs, classes) != (1, 2):
        raise DhdError(
            f"The classifier has {outputs} outputs, for {classes} classes. Name them all with --classes or classes=."
        )
    if _last_operation(logits).startswith(("Sigmoid", "Softmax")):
        raise DhdError("The classifier gives probabilities. Leave out its last softmax or sigmoid, to give logits.")
    return {"feature_shape": shape, "single_logit": outputs == 1}, max(2, outputs)


def _answer(output: object) -> Tensor:
    """The logits or pooled features in an output object, or else the first tensor that a module returned."""
    for tensor in tensors_in(output):
        return tensor
    raise TypeError(f"it returned a {type(output).__name__}, with no tensor in it")


def _last_operation(tensor: Tensor) -> str:
    """Autograd's name for the last step that computed `tensor`, changes of shape aside."""
    step = tensor.grad_fn
    while step and step.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze", "Select")):
        step = step.next_functions[0][0]
    return step.name() if step else ""


def attached_network(modules: Modules, architecture: Architecture, preprocessing: Preprocessing) -> Network:
    """A network that computes what `modules` do. The architecture's config says how they meet."""
    if len(modules) == 1:
        modules = split(modules[0], Head(**architecture.config["head"]))
    shape, single_logit = architecture.config["feature_shape"], architecture.config["single_logit"]
    encoder = Encoder(AttachedBackbone(modules[0]), architecture, preprocessing)
    return Network(encoder, Adapter(math.prod(shape)), AttachedClassifier(modules[1], shape, single_logit)).eval()


class AttachedBackbone(nn.Module):
    """A user's features. Their inputs are contiguous, since their code may call `view`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: Tensor) -> Tensor:
        return _answer(self.module(pixels.contiguous()))


class AttachedClassifier(nn.Module):
    """A user's classifier, on features of the `shape` it expects, giving one logit a class."""

    def __init__(self, module: nn.Module, shape: Sequence[int], single_logit: bool) -> None:
        super().__init__()
        self.module = module
        self.shape = tuple(shape)
        self.single_logit = single_logit

    def forward(self, features: Tensor) -> Tensor:
        logits = _answer(self.module(features.unflatten(1, self.shape)))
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


def suit_adapters(modules: Iterable[nn.Module], embeddings: Tensor) -> None:
    """Give each adapter among `modules` that is still the identity the scale of a target, where no source gave one."""
    for adapter in modules:
        if isinstance(adapter, Adapter) and not adapter.up.weight.any():
            adapter.scale.fill_(float(embeddings.square().mean().sqrt().clamp(min=1e-6)))
