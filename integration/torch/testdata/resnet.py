"""Saves timm/resnet18.a1_in1k as a module, traced and quantized. The second argument is its cache."""

import sys
from pathlib import Path

import timm
import torch
from expected import expect, finish, folder, save_script
from safetensors.torch import load_file
from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

(weights,) = Path(sys.argv[2]).glob("snapshots/*/model.safetensors")
model, image = timm.create_model("resnet18").eval(), torch.randn(1, 3, 64, 64)
model.load_state_dict(load_file(weights))

torch.save(model, folder / "module.pt")
expect("module.pt", torch.load(folder / "module.pt", weights_only=False))
save_script("traced.pt", torch.jit.trace(model, image, check_trace=False))

observed = quantize_fx.prepare_fx(model, get_default_qconfig_mapping(), (image,))
observed(image)
quantized = quantize_fx.convert_fx(observed)
torch.save(quantized.state_dict(), folder / "quantized-state.pt")
state = torch.load(folder / "quantized-state.pt")
expect("quantized-state.pt", state, metadata={"fc._packed_params.dtype": "torch.qint8"})
# torch.load cannot restore a quantized convolution that was pickled, so the judge is its state.
torch.save(quantized, folder / "quantized.pt")
expect("quantized.pt", state)
finish()
