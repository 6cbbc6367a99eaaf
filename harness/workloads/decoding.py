"""Token-by-token decoding, as a server streams it: each token comes back to the host."""

from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from harness.workloads.parts import Setup, Step, reads_back
from harness.workloads.shapes import LLAMA


def llm_first_token(setup: Setup) -> Step:
    model, prompt = _model_and_prompt(setup)
    return reads_back(lambda: _decode(model, prompt.to(setup.device), None))


def llm_next_token(setup: Setup) -> Step:
    model, prompt = _model_and_prompt(setup)
    with torch.no_grad():
        cache = model(prompt[:, :-1].to(setup.device), logits_to_keep=1).past_key_values
    token = prompt[:, -1:].to(setup.device)

    def step() -> torch.Tensor:
        logits = _decode(model, token, cache)
        cache.crop(-1)  # Every step decodes at the same length.
        return logits

    return reads_back(step)


def _model_and_prompt(setup: Setup) -> tuple[Any, torch.Tensor]:
    config = LlamaConfig(**LLAMA[setup.size], tie_word_embeddings=True)
    return setup.model(lambda: LlamaForCausalLM(config)), torch.randint(config.vocab_size, (1, setup.pick(512, 64)))


def _decode(model: Any, tokens: torch.Tensor, cache: Any) -> torch.Tensor:
    """Gives the logits to check, since rounding can change which token wins."""
    logits: torch.Tensor = model(tokens, past_key_values=cache, logits_to_keep=1).logits
    logits.argmax().item()
    return logits
