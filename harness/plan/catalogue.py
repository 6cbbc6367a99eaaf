"""The workloads that can be named."""

from typing import NamedTuple

from harness.plan.model import DType, Workload


class Entry(NamedTuple):
    # In harness.workloads. Its function has the workload's name, in lower case and with _ for -.
    module: str
    gpu_dtype: DType
    description: str
    # A module, and the optional extra that installs it.
    needs: tuple[str, str] | None = None
    uses_loadgen: bool = False
    trains: bool = False

    @property
    def loadgen_caption(self) -> str:
        return f"{self.description}: p90 latency, with random weights. This is not an MLPerf result."


# In the order of NexusGPU/benchmark's table.
_SUITE = {
    "basic_gnn_edgecnn": Entry("graphs", "fp32", "EdgeCNN on 10,000 nodes and 200,000 edges"),
    "BERT_pytorch": Entry("text", "fp32", "BERT-Base with pre-training heads, 16 × 128 tokens"),
    "basic_gnn_gcn": Entry("graphs", "fp32", "GCN on 10,000 nodes and 200,000 edges"),
    "basic_gnn_gin": Entry("graphs", "fp32", "GIN on 10,000 nodes and 200,000 edges"),
    "hf_Albert": Entry("text", "fp16", "ALBERT-Base, 1 × 512 tokens"),
    "hf_Bart": Entry("text", "fp16", "BART-Base, 1 × 512 tokens"),
    "hf_Bert": Entry("text", "fp16", "BERT-Base, 1 × 512 tokens"),
    "llama": Entry("text", "fp32", "8-layer Llama, 32 × 32 tokens"),
    "hf_distil_whisper": Entry("media", "fp16", "Whisper-Medium's encoder, 1 × 30 s of audio"),
    "hf_clip": Entry("media", "fp32", "CLIP ViT-B/32, 32 images and captions"),
    "hf_Whisper": Entry("media", "fp16", "Whisper-Tiny's encoder, 8 × 30 s of audio"),
}
_MORE = {
    "resnet50": Entry("media", "fp16", "ResNet-50, 32 images"),
    "hf_Bert_large": Entry("text", "fp16", "BERT-Large, 1 × 512 tokens"),
    "tacotron2": Entry("speech", "fp32", "Tacotron 2, teacher-forced, 64 × 200 frames", ("torchaudio", "speech")),
    "stable_diffusion": Entry("diffusion", "fp16", "One denoising step of SD 2's UNet", ("diffusers", "diffusion")),
}
_LLM = {
    "llm-first-token": Entry("decoding", "fp16", "1B-parameter Llama: time to first token, 512-token prompt"),
    "llm-next-token": Entry("decoding", "fp16", "1B-parameter Llama: time a token after that prompt"),
}
_PROBES = {
    "probe-launch": Entry("probes", "fp32", "500 tiny kernels, then one wait"),
    "probe-sync": Entry("probes", "fp32", "One tiny kernel and one wait"),
    "probe-alloc": Entry("probes", "fp32", "Allocate 64 MiB and give it back to the driver"),
    "probe-upload-small": Entry("probes", "fp32", "Copy 4 KiB to the device"),
    "probe-upload-large": Entry("probes", "fp32", "Copy 64 MiB to the device"),
    "probe-download-small": Entry("probes", "fp32", "Copy 4 KiB from the device"),
    "probe-download-large": Entry("probes", "fp32", "Copy 64 MiB from the device"),
}
_UNGROUPED = {
    "bert-qa": Entry(
        "text", "fp32", "BERT-Large QA, single stream (LoadGen)", ("mlperf_loadgen", "loadgen"), uses_loadgen=True
    ),
    "llm-serve": Entry("served", "fp16", "1B-parameter Llama behind `transformers serve`", ("fastapi", "serving")),
    "train-bert": Entry("text", "fp32", "One AdamW step of BERT-Base, 8 × 128 tokens", trains=True),
}

CATALOGUE = _SUITE | _MORE | _LLM | _PROBES | _UNGROUPED
GROUPS = {"suite": list(_SUITE), "more": list(_MORE), "llm": list(_LLM), "probes": list(_PROBES)}
# The suite by how busy a native step keeps an H100, the busiest first. The last are bound by their launches.
SUITE_BY_LOAD = (
    *("BERT_pytorch", "basic_gnn_edgecnn", "basic_gnn_gin", "hf_clip", "hf_Whisper", "basic_gnn_gcn"),
    *("llama", "hf_distil_whisper", "hf_Albert", "hf_Bart", "hf_Bert"),
)


def module_name(workload: Workload) -> str:
    """Of a shipped or a Hugging Face model."""
    return f"harness.workloads.{'hub' if workload.source else CATALOGUE[workload.name].module}"


def imported_ahead(workload: Workload, device: str) -> str:
    """Before a fork. The graph library can start CUDA as it is imported, so a GPU run takes only its slowest need."""
    name = module_name(workload)
    return "torch._dynamo" if name.endswith(".graphs") and device != "cpu" else name
