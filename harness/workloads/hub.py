"""A Hugging Face model with its real weights, and seeded inputs of the kind that it takes."""

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from harness.errors import HarnessError
from harness.plan.model import HubModel
from harness.plan.user_files import digest_of
from harness.workloads.parts import Setup, Step

_DEFAULT_TOKENS = 128
_SAMPLES_A_SECOND = 16_000
_MODEL_FILES = (".json", ".safetensors", ".bin")

transformers.logging.disable_progress_bar()


def fetch(source: HubModel) -> str:
    """Workers may be in a namespace with no network, so this downloads first. Gives the model's revision."""
    try:
        model = _load(source, "auto", local_files_only=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise HarnessError(f"{reason}; check the name or folder, and HF_TOKEN for a private model") from error
    _inputs(model, source)
    folder = Path(source.name_or_folder)
    if not folder.is_dir():
        # The hub's cache keeps each revision in a folder that is named after it.
        return Path(cached_file(source.name_or_folder, "config.json", local_files_only=True)).parent.name
    return digest_of({path.name: path for path in folder.iterdir() if path.suffix in _MODEL_FILES})


def pretrained(setup: Setup, source: HubModel) -> Step:
    model = _load(source, setup.dtype, local_files_only=True).to(setup.device)
    inputs = {
        name: tensor.to(setup.device, setup.dtype if tensor.is_floating_point() else None)
        for name, tensor in _inputs(model, source).items()
    }

    def step() -> list[torch.Tensor]:
        return [value for value in model(**inputs).values() if isinstance(value, torch.Tensor)]

    return step


def _load(source: HubModel, dtype: torch.dtype | str, local_files_only: bool) -> Any:
    # Code from a model's repository is never run.
    options = {"local_files_only": local_files_only, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source.name_or_folder, **options)
    architecture = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
    return architecture.from_pretrained(source.name_or_folder, dtype=dtype, **options).eval()


def _inputs(model: Any, source: HubModel) -> dict[str, torch.Tensor]:
    config, takes = model.config, inspect.signature(model.forward).parameters
    kinds = {model.main_input_name} | ({"input_ids", "pixel_values"} if hasattr(config, "vision_config") else set())
    if "input_ids" in kinds and hasattr(config, "image_token_id"):
        kinds.discard("pixel_values")  # A chat model takes an image only with its placeholder tokens.
    kinds |= {"decoder_input_ids"} & takes.keys()
    inputs = {kind: _input(kind, config, source) for kind in sorted(kinds)}
    if source.length and not inputs.keys() & {"input_ids", "decoder_input_ids", "input_values"}:
        raise HarnessError("its input has a fixed size; give only a batch, as in @8")
    return inputs


def _input(kind: str, config: Any, source: HubModel) -> torch.Tensor:
    if kind in ("input_ids", "decoder_input_ids"):
        text = getattr(config, "text_config", config)
        limit = getattr(text, "max_target_positions", None) or getattr(text, "max_position_embeddings", None)
        if source.length and limit and source.length > limit:
            raise HarnessError(f"it takes at most {limit} tokens; ask for a shorter length")
        length = source.length or min(_DEFAULT_TOKENS, limit or _DEFAULT_TOKENS)
        tokens = torch.randint(text.vocab_size, (source.batch, length))
        # Classifiers of the BART family pool at the end token, and want the same number of them in each row.
        if isinstance(end := getattr(text, "eos_token_id", None), int) and end < text.vocab_size:
            tokens[tokens == end] = (end + 1) % text.vocab_size
            tokens[:, -1] = end
        return tokens
    if kind == "pixel_values":
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        side = getattr(vision, "image_size", 224)
        sides = side if isinstance(side, list | tuple) else (side, side)
        return torch.randn(source.batch, getattr(vision, "num_channels", 3), *sides)
    if kind == "input_features" and hasattr(config, "num_mel_bins"):
        return torch.randn(source.batch, config.num_mel_bins, 2 * config.max_source_positions)
    if kind == "input_values":
        return torch.randn(source.batch, source.length or _SAMPLES_A_SECOND)
    raise HarnessError(f"the harness cannot make its input, {kind}; wrap it in a function and pass file.py:fn")
