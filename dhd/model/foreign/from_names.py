"""A classifier made of class names, by a model that matches images with text, such as SigLIP or CLIP."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.errors import DhdError
from dhd.model.backbones import Architecture, pretrained_backbone
from dhd.model.backbones.fetched import Config, agree, as_input, trial_image
from dhd.model.foreign.found import Found
from dhd.model.foreign.hub import processor_inputs
from dhd.model.network import UnitScale

USUAL_PROMPT = "a photo of {}."
_TEXTS_AT_ONCE = 64


def from_names(name: str, settings: Any, classes: Mapping[str, str], prompts: Sequence[str]) -> Found:
    """Each of the `classes` is matched by its description, or else its name, in the mean of the `prompts`."""
    from transformers import AutoModel, AutoTokenizer

    if len(classes) < 2:
        raise DhdError(f"{name}: has no classes of its own. Name two or more, as in --classes glass,metal.")
    if broken := [prompt for prompt in prompts if "{}" not in prompt]:
        raise DhdError(f"A prompt has {{}} where the class goes, as in {USUAL_PROMPT!r}, and {broken[0]!r} has not.")
    subjects = [description or label.replace("_", " ") for label, description in classes.items()]
    texts = [prompt.replace("{}", subject) for subject in subjects for prompt in prompts]
    # SigLIP was trained on lower case, and the tokenizer that comes with SigLIP 2 leaves capitals as they are.
    texts = [text.lower() for text in texts] if settings.model_type.startswith("siglip") else texts
    # SigLIP reads its last token, and was trained with all texts padded to one length.
    longest = settings.text_config.max_position_embeddings
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    tokens = tokenizer(texts, padding="max_length", max_length=longest, truncation=True, return_tensors="pt")
    _check_distinct(list(classes), tokens["input_ids"].reshape(len(classes), -1))

    tower, architecture, preprocessing = pretrained_backbone(name, None)
    model = AutoModel.from_pretrained(name, trust_remote_code=False, use_kernels=False, dtype="float32").eval()
    with torch.no_grad():
        pixels = as_input(trial_image(*preprocessing.shape), preprocessing)
        parts = zip(*(rows.split(_TEXTS_AT_ONCE) for rows in tokens.values()), strict=True)
        outputs = [model(pixel_values=pixels, **dict(zip(tokens, part, strict=True))) for part in parts]
        embeddings, features = torch.cat([output.text_embeds for output in outputs]), tower(pixels)
        widths = {"width": features.shape[1], "matched": embeddings.shape[1], "classes": len(classes)}
        projection = getattr(model, "visual_projection", None)
        config = architecture.config | {"names": widths | {"projected": projection is not None}}
        head = _matching_head(config["names"])
        if projection is not None:
            head[0].load_state_dict(projection.state_dict())
        # A `UnitScale` row is this much longer than a unit vector.
        length = widths["matched"] ** 0.5
        if not agree(head[:2](features) / length, outputs[0].image_embeds):
            raise ValueError("its way of matching images with text is not that of CLIP or SigLIP")
        means = functional.normalize(embeddings.unflatten(0, (len(classes), -1)).mean(1))
        head[2].load_state_dict({"weight": model.logit_scale.exp() * means / length, "bias": torch.zeros(len(means))})
    inputs, _ = processor_inputs(name, settings)
    return Found((tower, head), replace(architecture, config=config), list(classes), inputs)


def rebuild(architecture: Architecture) -> tuple[nn.Module, nn.Module]:
    """The image tower and the classifier, with weights still to be loaded."""
    return architecture.rebuild(), _matching_head(architecture.config["names"])


def _matching_head(sizes: Config) -> nn.Sequential:
    projection = nn.Linear(sizes["width"], sizes["matched"], bias=False) if sizes["projected"] else nn.Identity()
    return nn.Sequential(projection, UnitScale(), nn.Linear(sizes["matched"], sizes["classes"])).eval()


def _check_distinct(classes: list[str], tokens: Tensor) -> None:
    first_with: dict[tuple[int, ...], str] = {}
    for label, row in zip(classes, tokens.tolist(), strict=True):
        if (first := first_with.setdefault(tuple(row), label)) != label:
            raise DhdError(f"The model reads the classes {first!r} and {label!r} alike. Describe them in English.")
