#!/usr/bin/env bash
# Published models, in a real Hugging Face cache with its links.
. "$(dirname "$0")/common.sh"

HF_HUB_DISABLE_PROGRESS_BARS=1 "$tools/conda/bin/python" - "$tools/models" <<'PYTHON'
import sys
from huggingface_hub import snapshot_download

files = ["config.json", "generation_config.json", "model.safetensors", "onnx/model.onnx", "onnx/model_quantized.onnx"]
for model, revision in {
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
}.items():
    snapshot_download(model, revision=revision, cache_dir=sys.argv[1], allow_patterns=files)
PYTHON
mark_done
