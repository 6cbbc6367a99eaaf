"""Tacotron 2 from torchaudio."""

import torch
from torchaudio.models import Tacotron2

from harness.workloads.parts import Setup, Step

_SYMBOLS, _MEL_BINS = 148, 80
_WIDTHS = (
    "symbol_embedding_dim",
    "encoder_embedding_dim",
    "decoder_rnn_dim",
    "attention_rnn_dim",
    "postnet_embedding_dim",
)


def tacotron2(setup: Setup) -> Step:
    batch, characters, frames = setup.pick((64, 150, 200), (2, 20, 10))
    model = setup.model(lambda: Tacotron2(**setup.pick({}, dict.fromkeys(_WIDTHS, 64))))
    # Its prenet drops out even in evaluation, with numbers that differ from one kind of device to another.
    model.decoder.prenet = torch.nn.Sequential(
        *(part for layer in model.decoder.prenet.layers for part in (layer, torch.nn.ReLU()))
    )
    text, mels = setup.integers(_SYMBOLS, batch, characters), setup.normal(batch, _MEL_BINS, frames)
    text_lengths, mel_lengths = (torch.full((batch,), length).to(setup.device) for length in (characters, frames))
    return lambda: model(text, text_lengths, mels, mel_lengths)[:3]
