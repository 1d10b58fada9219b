"""Tiny Hugging Face models with random weights, saved as a download would be."""

import torch
import transformers

CLASSES = ["glass", "metal", "paper"]
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = LAYERS | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
HUB = {
    "vit": ("ViT", VIT, "ViT", {"size": {"height": 32, "width": 32}}),
    "dinov2": ("Dinov2", VIT, "Bit", {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}),
    "convnext": (
        "ConvNext",
        {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2, "initializer_range": 0.3},
        "ConvNext",
        {"size": {"shortest_edge": 32}, "crop_pct": 0.8},
    ),
}


def save_classifier(family, folder):
    kind, settings, processor_kind, options = HUB[family]
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**settings, id2label=dict(enumerate(CLASSES)))
    net = getattr(transformers, f"{kind}ForImageClassification")(config).eval()
    processor = getattr(transformers, f"{processor_kind}ImageProcessor")(**options)
    net.save_pretrained(folder)
    processor.save_pretrained(folder)
    return net, processor


def save_matcher(folder):
    """A tiny CLIP with random weights, and a tokenizer of a few words. Returns its own way to logits."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = ["?", "a", "photo", "of", ".", "glass", "metal", "paper", "tin", "can", "end"]
    tokens = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token="?"))
    tokens.pre_tokenizer = pre_tokenizers.Whitespace()
    tokens.post_processor = processors.TemplateProcessing("$A end", special_tokens=[("end", len(words) - 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokens, pad_token="?")
    torch.manual_seed(0)
    text = LAYERS | {"vocab_size": len(words), "eos_token_id": len(words) - 1, "max_position_embeddings": 8}
    net = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=VIT, projection_dim=8)).eval()
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    for part in tokenizer, net, processor:
        part.save_pretrained(folder)

    def logits(photos, texts):
        inputs = {**processor(photos, return_tensors="pt"), **tokenizer(texts, padding=True, return_tensors="pt")}
        return net(**inputs).logits_per_image

    return logits
