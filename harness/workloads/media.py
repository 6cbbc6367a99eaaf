"""Audio and image models from transformers."""

import torch
from transformers import (
    CLIPConfig,
    CLIPModel,
    ResNetConfig,
    ResNetForImageClassification,
    WhisperConfig,
    WhisperForAudioClassification,
)

from harness.workloads.parts import Forward, Setup, Step
from harness.workloads.text import SMALL_ENCODER

_MEL_BINS = 80
_CAPTION_TOKENS = 6
_SMALL_CAPTION_VOCABULARY = {"vocab_size": 1000, "bos_token_id": 998, "eos_token_id": 999}


def hf_whisper(setup: Setup) -> Step:
    return _whisper_encoder(setup, *setup.pick((8, 4, 384, 6), (2, 2, 96, 3)))


def hf_distil_whisper(setup: Setup) -> Step:
    return _whisper_encoder(setup, *setup.pick((1, 24, 1024, 16), (1, 4, 128, 4)))


def hf_clip(setup: Setup) -> Step:
    small = {
        "text_config": SMALL_ENCODER | _SMALL_CAPTION_VOCABULARY,
        "vision_config": SMALL_ENCODER | {"image_size": 128},
    }
    config = CLIPConfig(**setup.pick({}, small))
    batch, pixels, text = setup.pick(32, 4), config.vision_config.image_size, config.text_config
    captions = torch.randint(text.bos_token_id, (batch, _CAPTION_TOKENS))
    captions[:, 0], captions[:, -1] = text.bos_token_id, text.eos_token_id
    inputs = {
        "pixel_values": setup.normal(batch, 3, pixels, pixels),
        "input_ids": captions.to(setup.device),
        "attention_mask": torch.ones_like(captions).to(setup.device),
    }
    return Forward(setup.model(lambda: CLIPModel(config)), inputs, ("logits_per_image", "text_embeds", "image_embeds"))


def resnet50(setup: Setup) -> Step:
    config = ResNetConfig(
        num_labels=1000, **setup.pick({}, {"depths": [1, 1, 1, 1], "hidden_sizes": [32, 64, 128, 256]})
    )
    images = setup.normal(*setup.pick((32, 3, 224, 224), (2, 3, 64, 64)))
    return Forward(setup.model(lambda: ResNetForImageClassification(config)), {"pixel_values": images})


def _whisper_encoder(setup: Setup, batch: int, layers: int, width: int, heads: int) -> Step:
    frames = setup.pick(3000, 200)
    config = WhisperConfig(
        encoder_layers=layers,
        d_model=width,
        encoder_attention_heads=heads,
        encoder_ffn_dim=4 * width,
        num_mel_bins=_MEL_BINS,
        max_source_positions=frames // 2,
    )
    model = setup.model(lambda: WhisperForAudioClassification(config))
    return Forward(model, {"input_features": setup.normal(batch, _MEL_BINS, frames)})
