"""Building the model that a `.dhd` file describes."""

import copy

import torch
from torch import Tensor, nn

from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.images.marks import unpack
from dhd.devices import private_draws
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model import foreign
from dhd.model.attached import Modules, ModuleSource, attached_network, own_copies
from dhd.model.backbones import ATTACHED, Architecture
from dhd.model.backbones.from_transformers import under_todays_names
from dhd.model.backbones.limits import InProportionTo
from dhd.model.calibration import Calibration
from dhd.model.encoder import Encoder
from dhd.model.file.contents import Contents
from dhd.model.file.tensor_types import check_weight_types
from dhd.model.growing import add_outputs
from dhd.model.heads import ScalarHead, two_layer_head
from dhd.model.knowledge import SourceKnowledge
from dhd.model.memory import Memory
from dhd.model.model import Model
from dhd.model.network import Network, Standardise, fresh_network
from dhd.model.profile import ClassStatistics, SourceProfile
from dhd.model.trial import check_trial


def load(path: StrPath, module: ModuleSource | None = None) -> Model:
    """Open a `.dhd` file. It runs no code from the file and fetches nothing.

    A model that was attached as your own modules needs `module`: those again, or a function that builds them.
    Their weights come from the file.
    """
    contents = Contents.read(path)
    architecture = contents.record.get("architecture")
    attached = isinstance(architecture, dict) and architecture.get("library") == ATTACHED
    if attached and module is None:
        raise DhdError(
            f"{path}: holds the weights of your own modules, but not their code. Pass a function that builds "
            "them: --module package:factory, or dhd.load(path, module=factory)."
        )
    # Building a module draws random weights, which must not move the caller's generator.
    with private_draws(), torch.inference_mode(False):
        modules = own_copies(module) if attached else None
        try:
            with InProportionTo([tensor for group in contents.groups.values() for tensor in group.values()]):
                model = _assemble(contents, modules)
            check_trial(model.network, contents.groups.get("trial", {}))
        except Exception as error:  # timm and transformers raise many types on settings that they cannot use.
            cause = " ".join(str(error).split())[:300]
            fault = "does not fit the given modules" if attached else "is damaged, or needs another library version"
            raise DhdError(f"{path}: {fault} ({cause}).") from error
    model.origin = str(path)
    return model


def _assemble(contents: Contents, modules: Modules | None) -> Model:
    record, groups = contents
    architecture = Architecture(**record["architecture"])
    settings = record["preprocessing"].items()
    preprocessing = Preprocessing(**{key: tuple(v) if isinstance(v, list) else v for key, v in settings})  # type: ignore[arg-type]
    weights, statistics = groups["weights"], ClassStatistics(**groups["statistics"])
    classes = len(record["classes"])
    if architecture.has_own_classifier:
        network = attached_network(modules or foreign.rebuild(architecture), architecture, preprocessing)
        add_outputs(network.classifier, sum(len(stage.get("new_classes", ())) for stage in record["history"]))
    else:
        encoder = Encoder(architecture.rebuild(), architecture, preprocessing)
        width = statistics.mean.shape[1]
        first = Standardise(torch.zeros(width), torch.ones(width)) if "network.neck.0.mean" in weights else None
        network = fresh_network(encoder, width, classes, first)
    profile = SourceProfile(**groups["profile"])
    features = (weights["source_head.0.weight"] if profile.n else statistics.mean).shape[1]
    target_head = two_layer_head(features, classes) if "target_head.0.weight" in weights else None
    if kind := record["scalar_target_head"]:
        target_head = ScalarHead(kind, features, classes)
    source_head = two_layer_head(features, classes) if profile.n else None
    scalar_heads = nn.ModuleDict({kind: ScalarHead(kind, features, classes) for kind in record["scalar_heads"]})
    model = Model(
        classes=record["classes"],
        network=network,
        source=SourceKnowledge(Memory(**groups["memory"]), statistics, profile, source_head, scalar_heads),
        augment=tuple(record["augment"]),
        history=record["history"],
        target_head=target_head,
        gamma=record["gamma"],
        peers=_peers(network, weights),
        calibration=record["calibration"] and Calibration(**record["calibration"]),
        learnt_from=unpack(record["learnt_from"], groups["marks"]["pixels"].numpy().tobytes()),
        predicts_exactly="precision" not in record,
    )
    weights = under_todays_names(weights, model.modules)
    check_weight_types(weights, model.modules.state_dict())
    model.modules.eval().load_state_dict(weights)
    return model


def _peers(network: Network, weights: dict[str, Tensor]) -> nn.ModuleList:
    """As many learners like `network` as `weights` has, with a backbone each if it has those."""
    count = len({name.split(".")[1] for name in weights if name.startswith("peers.")})
    own_backbones = any(name.startswith("peers.0.encoder.") for name in weights)
    return nn.ModuleList(copy.deepcopy(network if own_backbones else network.on_embeddings()) for _ in range(count))
