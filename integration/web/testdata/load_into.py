"""Compares load_into with from_pretrained: load_into.py URL ITS_FOLDER EMPTY_FOLDER."""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

import ndfs

url, gpt2, llama = sys.argv[1:]
# This one comes in shards, and has buffers that are not saved.
sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
LlamaForCausalLM(LlamaConfig(vocab_size=500, **sizes)).save_pretrained(llama, max_shard_size="40KB")

tokens, compared = torch.tensor([[464, 206, 7, 318]]), 0
for path, folder in ((url, gpt2), (llama, llama)):
    want = AutoModelForCausalLM.from_pretrained(folder)
    for device in ("cpu", "meta"):
        with torch.device(device):
            model = AutoModelForCausalLM.from_config(want.config).eval()
        assert ndfs.load_into(model, path).missing_keys == []
        assert model(tokens).logits.equal(want(tokens).logits), (path, device)
        compared += 1
print(compared, "models have equal logits")
