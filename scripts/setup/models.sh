#!/usr/bin/env bash
# Two published models, in a real Hugging Face cache with its links.
. "$(dirname "$0")/common.sh"

HF_HUB_DISABLE_PROGRESS_BARS=1 "$tools/conda/bin/python" - "$tools/models" <<'PYTHON'
import sys
from huggingface_hub import snapshot_download

for model, revision in {
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}.items():
    snapshot_download(model, revision=revision, cache_dir=sys.argv[1], allow_patterns=["config.json", "generation_config.json", "model.safetensors"])
PYTHON
mark_done
