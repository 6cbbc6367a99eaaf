"""The shipped server: `transformers serve`, with a Llama of seeded random weights. Its files are made without torch."""

import json
import math
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from harness.plan.model import DType, Size
from harness.plan.programs import SHIPPED_CONTEXT
from harness.workloads.prompts import WORDS
from harness.workloads.shapes import LLAMA

_PLACE = "--device {device} --host 127.0.0.1 --port {port}"
_DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
# Prime, so that no two rows of a weight are alike.
_POOL_SIZE = 1_000_003


def prepare_server(scratch: Path, size: Size, dtype: DType, seed: int) -> str:
    """Writes the model, and gives the command that serves it."""
    folder, shape = Path(tempfile.mkdtemp(dir=scratch)), LLAMA[size]
    # With no token that ends an answer, each is as long as was asked.
    config: dict[str, object] = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "eos_token_id": None,
        "bos_token_id": None,
    }
    config = {**config, **shape, "tie_word_embeddings": True, "max_position_embeddings": SHIPPED_CONTEXT}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    _tokenizer(shape["vocab_size"]).save(str(folder / "tokenizer.json"))
    save_file(_weights(shape, seed), folder / "model.safetensors", {"format": "pt"})
    words = [
        sys.executable,
        "-P",
        "-m",
        "transformers.cli.transformers",
        "serve",
        str(folder),
        "--dtype",
        _DTYPES[dtype],
    ]
    # Kernels from the Hub would be fetched, and only for the devices that it knows.
    return with_temporary_files_in(scratch, f"HF_HUB_OFFLINE=1 USE_HUB_KERNELS=0 exec {shlex.join(words)} {_PLACE}")


def with_temporary_files_in(folder: Path, line: str) -> str:
    """By a short name, since a socket's path has 107 bytes at most. A server that cannot make one never answers."""
    return f"exec 9<{shlex.quote(str(folder))}; export TMPDIR=/proc/$$/fd/9; {line}"


def _tokenizer(count: int) -> Tokenizer:
    words = [*WORDS, *(f"w{number}" for number in range(len(WORDS), count))]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, WORDS[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def _weights(shape: dict[str, int], seed: int) -> dict[str, np.ndarray]:
    """All are cut from one small pool, since drawing them all takes seconds."""
    width, inner = shape["hidden_size"], shape["intermediate_size"]
    keys = width // shape["num_attention_heads"] * shape["num_key_value_heads"]
    of_a_layer = {
        **{f"self_attn.{name}_proj": (width, width) for name in "qo"},
        **{f"self_attn.{name}_proj": (keys, width) for name in "kv"},
        **{f"mlp.{name}_proj": (inner, width) for name in ("gate", "up")},
        "mlp.down_proj": (width, inner),
        **dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (width,)),
    }
    sizes = {"embed_tokens": (shape["vocab_size"], width), "norm": (width,)} | {
        f"layers.{layer}.{name}": size
        for layer in range(shape["num_hidden_layers"])
        for name, size in of_a_layer.items()
    }
    generator = np.random.default_rng(seed)
    pool = generator.normal(0, width**-0.5, _POOL_SIZE).astype(np.float16)
    pool = np.resize(pool, _POOL_SIZE + max(map(math.prod, sizes.values())))

    def weight(size: tuple[int, ...]) -> np.ndarray:
        return pool[generator.integers(_POOL_SIZE) :][: math.prod(size)].reshape(size)

    return {
        f"model.{name}.weight": weight(size) if size[1:] else np.ones(size, np.float16) for name, size in sizes.items()
    }
