"""The `.dhd` file: safetensors, with one JSON record. docs/file-format.md describes it."""

import copy
import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor, nn

from dhd.data.preprocessing import Preprocessing
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.attached import ModuleSource, attached_network, own_copies
from dhd.model.backbones import ATTACHED, Architecture
from dhd.model.backbones.limits import InProportionTo
from dhd.model.container import FORMAT_VERSION, read_container, write_container
from dhd.model.encoder import Encoder
from dhd.model.heads import ScalarHead, two_layer_head
from dhd.model.memory import Memory
from dhd.model.model import Model
from dhd.model.network import Network, fresh_network
from dhd.model.profile import ClassStatistics, SourceProfile


def save(model: Model, path: StrPath) -> None:
    """Write `model` under a temporary name, and rename it."""
    groups = {
        "weights": model.modules.state_dict(),
        "memory": model.memory.tensors(),
        "statistics": vars(model.statistics),
        "profile": vars(model.profile),
    }
    # Copies, since safetensors refuses tied weights and channels-last strides.
    tensors = {
        f"{group}.{name}": tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    write_container(path, _record(model), tensors)


def load(path: StrPath, module: ModuleSource | None = None) -> Model:
    """Open a `.dhd` file. It runs no code from the file and fetches nothing.

    A model made by `attach` needs `module`: its (features, classifier), or a function that builds them.
    Their weights come from the file.
    """
    record, tensors = read_container(path)
    architecture = record.get("architecture")
    attached = isinstance(architecture, dict) and architecture.get("library") == ATTACHED
    if attached and module is None:
        raise DhdError(
            f"{path}: holds the weights of your own modules, but not their code. Pass a function that builds "
            "(features, classifier): --module package:factory, or dhd.load(path, module=factory)."
        )
    # Building a module draws random weights, which must not move the caller's generator.
    with torch.random.fork_rng([]), torch.inference_mode(False):
        modules = own_copies(module) if attached else None
        try:
            with InProportionTo(tensors.values()):
                return _assemble(record, _grouped(tensors), modules)
        except Exception as error:  # timm and transformers raise many types on settings that they cannot use.
            cause = " ".join(str(error).split())[:300]
            fault = "does not fit the given modules" if attached else "is damaged, or needs another library version"
            raise DhdError(f"{path}: {fault} ({cause}).") from error


def describe(model: Model) -> dict[str, Any]:
    """What `Model.info` returns."""
    return _summary(_record(model), model.memory, model.profile)


def describe_file(path: StrPath) -> dict[str, Any]:
    """The same for a file, without building its network."""
    record, tensors = read_container(path)
    groups = _grouped(tensors)
    try:
        return _summary(record, Memory(**groups["memory"]), SourceProfile(**groups["profile"]))
    except (KeyError, TypeError, RuntimeError, ZeroDivisionError) as error:
        raise DhdError(f"{path}: is damaged ({error}).") from error


def _record(model: Model) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "dhd_version": version("dhd-adapt"),
        "classes": model.classes,
        "architecture": asdict(model.encoder.architecture),
        "preprocessing": asdict(model.preprocessing),
        "augment": model.augment,
        "gamma": model.gamma,
        "scalar_heads": list(model.scalar_heads),
        "scalar_target_head": model.target_head.kind if isinstance(model.target_head, ScalarHead) else None,
        "history": model.history,
    }


def _summary(record: dict[str, Any], memory: Memory, profile: SourceProfile) -> dict[str, Any]:
    architecture = record["architecture"]
    summary = {
        **{key: record[key] for key in ("format_version", "classes", "preprocessing", "augment", "history")},
        "backbone": architecture["name"],
        "source_heads": ["margin", *record["scalar_heads"]],
        "library": architecture["library"],
        "library_version": architecture["version"],
        "images": len(memory),
        "check_images": int(memory.check.sum()),
        "target_images": int((memory.stage > 0).sum()),
        "source_accuracy": profile.accuracy,
        "source_images_scored": profile.n,
        "held_out": bool(profile.held_out),
    }
    return json.loads(json.dumps(summary))


def _grouped(tensors: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition(".")
        groups.setdefault(group, {})[name] = tensor
    return groups


def _assemble(
    record: dict[str, Any], groups: dict[str, dict[str, Tensor]], modules: tuple[nn.Module, nn.Module] | None
) -> Model:
    architecture = Architecture(**record["architecture"])
    settings = record["preprocessing"].items()
    preprocessing = Preprocessing(**{key: tuple(v) if isinstance(v, list) else v for key, v in settings})  # type: ignore[arg-type]
    weights, statistics = groups["weights"], ClassStatistics(**groups["statistics"])
    classes = len(record["classes"])
    if modules:
        network = attached_network(modules, architecture, preprocessing)
    else:
        encoder = Encoder(architecture.rebuild(), architecture, preprocessing)
        network = fresh_network(encoder, statistics.mean.shape[1], classes)
    features = weights["source_head.0.weight"].shape[1]
    target_head = two_layer_head(features, classes) if "target_head.0.weight" in weights else None
    if kind := record["scalar_target_head"]:
        target_head = ScalarHead(kind, features, classes)
    model = Model(
        classes=record["classes"],
        network=network,
        source_head=two_layer_head(features, classes),
        memory=Memory(**groups["memory"]),
        statistics=statistics,
        profile=SourceProfile(**groups["profile"]),
        augment=tuple(record["augment"]),
        history=record["history"],
        target_head=target_head,
        gamma=record["gamma"],
        scalar_heads=nn.ModuleDict({kind: ScalarHead(kind, features, classes) for kind in record["scalar_heads"]}),
        peers=_peers(network, weights),
    )
    model.modules.eval().load_state_dict(weights)
    return model


def _peers(network: Network, weights: dict[str, Tensor]) -> nn.ModuleList:
    """As many learners like `network` as `weights` has, with a backbone each if it has those."""
    count = len({name.split(".")[1] for name in weights if name.startswith("peers.")})
    own_backbones = any(name.startswith("peers.0.encoder.") for name in weights)
    return nn.ModuleList(copy.deepcopy(network if own_backbones else network.on_embeddings()) for _ in range(count))
