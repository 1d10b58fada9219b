"""Sending a model or a backbone to a cluster's workers."""

import io
import pickle
from typing import Any, TypeVar, cast

from torch import Tensor

from dhd.cluster import sendable
from dhd.data.batches.preprocessing import Preprocessing
from dhd.model import foreign
from dhd.model.attached import attached_network
from dhd.model.backbones import ATTACHED, Architecture
from dhd.model.encoder import Encoder

Thing = TypeVar("Thing")


def portable(thing: Thing) -> Thing:
    """What unpickles as `thing`, and is good for nothing else. A library's backbone is built anew, as from a file.

    transformers' models would not survive pickling: they count on what their constructors told the process.
    """
    from ray import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if not isinstance(part, Encoder) or part.architecture.library == ATTACHED:
                return super().reducer_override(part)
            weights = {name: weight.cpu() for name, weight in part.state_dict().items()}
            return _rebuilt, (part.architecture, part.preprocessing, weights)

    with sendable():
        Pickler(content := io.BytesIO()).dump(thing)
    return cast(Thing, _Pickled(content.getvalue()))


class _Pickled:
    def __init__(self, content: bytes) -> None:
        self._content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._content,)


def _rebuilt(architecture: Architecture, preprocessing: Preprocessing, weights: dict[str, Tensor]) -> Any:
    if architecture.has_own_classifier:
        encoder = attached_network(foreign.rebuild(architecture), architecture, preprocessing).encoder
    else:
        encoder = Encoder(architecture.rebuild(), architecture, preprocessing)
    encoder.load_state_dict(weights)
    return encoder
