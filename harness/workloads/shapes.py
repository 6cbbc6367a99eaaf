"""The sizes of models that are built both with torch and without it."""

from harness.plan.model import Size

LLAMA: dict[Size, dict[str, int]] = {
    # That of Llama 3.2 1B.
    "full": {
        "num_hidden_layers": 16,
        "hidden_size": 2048,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "intermediate_size": 8192,
        "vocab_size": 128_256,
    },
    "small": {
        "num_hidden_layers": 2,
        "hidden_size": 128,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "intermediate_size": 512,
        "vocab_size": 1000,
    },
}
