"""Language models from transformers."""

import torch
from transformers import (
    AlbertConfig,
    AlbertForMaskedLM,
    BartConfig,
    BartForConditionalGeneration,
    BertConfig,
    BertForMaskedLM,
    BertForPreTraining,
    BertForQuestionAnswering,
    LlamaConfig,
    LlamaForCausalLM,
)

from harness.workloads.parts import LOADGEN_SAMPLES, Forward, Setup, Step, reads_back

SMALL_ENCODER = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 512}
_BASE_ENCODER = {"num_hidden_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
_LARGE = {"num_hidden_layers": 24, "hidden_size": 1024, "num_attention_heads": 16}
_SMALL_VOCABULARY = 1000


def bert_pytorch(setup: Setup) -> Step:
    config = BertConfig(**_encoder(setup, vocabulary=20_005), attn_implementation="eager")
    shape = setup.pick((16, 128), (4, 32))
    inputs = {
        "input_ids": setup.integers(config.vocab_size, *shape),
        "token_type_ids": setup.integers(2, *shape),
        "labels": setup.integers(config.vocab_size, *shape),
        "next_sentence_label": setup.integers(2, shape[0]),
    }
    return Forward(setup.model(lambda: BertForPreTraining(config)), inputs, ("loss", "prediction_logits"))


def hf_bert(setup: Setup) -> Step:
    config = BertConfig(**_encoder(setup, vocabulary=30_522))
    return Forward(setup.model(lambda: BertForMaskedLM(config)), {"input_ids": _sequence(setup, config.vocab_size)})


def hf_albert(setup: Setup) -> Step:
    config = AlbertConfig(**_encoder(setup, vocabulary=30_000), embedding_size=setup.pick(128, 32))
    return Forward(setup.model(lambda: AlbertForMaskedLM(config)), {"input_ids": _sequence(setup, config.vocab_size)})


def hf_bart(setup: Setup) -> Step:
    layers, width, heads, vocabulary = setup.pick((6, 768, 12, 50_265), (2, 128, 4, _SMALL_VOCABULARY))
    half = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    halves = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in half.items()}
    config = BartConfig(vocab_size=vocabulary, d_model=width, max_position_embeddings=1024, **halves)
    tokens = _sequence(setup, vocabulary)
    model = setup.model(lambda: BartForConditionalGeneration(config))
    return Forward(model, {"input_ids": tokens, "decoder_input_ids": tokens})


def llama(setup: Setup) -> Step:
    layers, width, heads, vocabulary = setup.pick((8, 512, 8, 32_000), (2, 128, 4, _SMALL_VOCABULARY))
    config = LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=heads,
        intermediate_size=3 * width,
        vocab_size=vocabulary,
        rms_norm_eps=1e-5,
        tie_word_embeddings=False,
    )
    tokens = setup.integers(vocabulary, setup.pick(32, 4), 32)
    return Forward(setup.model(lambda: LlamaForCausalLM(config)), {"input_ids": tokens, "logits_to_keep": 1})


def hf_bert_large(setup: Setup) -> Step:
    # TorchBench leaves the feed-forward width at BERT-Base's.
    config = BertConfig(**_encoder(setup, vocabulary=30_522, **_LARGE))
    return Forward(setup.model(lambda: BertForMaskedLM(config)), {"input_ids": _sequence(setup, config.vocab_size)})


def bert_qa(setup: Setup) -> Step:
    config = BertConfig(**_encoder(setup, vocabulary=30_522, **_LARGE, intermediate_size=4096))
    model, length = setup.model(lambda: BertForQuestionAnswering(config)), setup.pick(384, 96)
    positions = torch.arange(length)[None]
    questions = [
        {
            "input_ids": torch.randint(config.vocab_size, (1, length)),
            "attention_mask": (positions < torch.randint(length // 3, length, ())).long(),
            "token_type_ids": (positions > length // 16).long(),
        }
        for _ in range(LOADGEN_SAMPLES)
    ]

    def answer(sample: int = 0) -> torch.Tensor:
        result = model(**{name: tensor.to(setup.device) for name, tensor in questions[sample].items()})
        return torch.stack([result.start_logits[0], result.end_logits[0]], dim=-1).cpu()

    return reads_back(answer)


def train_bert(setup: Setup) -> Step:
    config = BertConfig(**_encoder(setup, vocabulary=30_522))
    model = setup.model(lambda: BertForMaskedLM(config))
    tokens = setup.integers(config.vocab_size, *setup.pick((8, 128), (2, 32)))
    # torch would choose by device type, and a product's own device would then run other kernels.
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, eps=1e-4, foreach=True)

    def step() -> torch.Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            optimizer.zero_grad()
            loss: torch.Tensor = model(input_ids=tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
        return loss

    return step


def _encoder(setup: Setup, vocabulary: int, **changes: int) -> dict[str, int]:
    return setup.pick(
        _BASE_ENCODER | changes | {"vocab_size": vocabulary}, SMALL_ENCODER | {"vocab_size": _SMALL_VOCABULARY}
    )


def _sequence(setup: Setup, vocabulary: int) -> torch.Tensor:
    return setup.integers(vocabulary, 1, setup.pick(512, 128))
