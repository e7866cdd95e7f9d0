"""Whole modules, pickled and as TorchScript."""

import torch
from expected import expect, folder, save, save_script
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

NO_STATE = "not in its module's state_dict()"


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.SiLU())
        self.gain = nn.Parameter(torch.randn(1))
        self.register_buffer("mask", torch.ones(1), persistent=False)
        self.register_buffer("graph", torch.eye(2).to_sparse())
        self.register_buffer("rows", torch.eye(2).to_sparse_csr())
        self.stride = torch.tensor([8.0])
        self.anchors = [torch.ones(1)]
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        return self.head(self.body(x)) * self.gain * self.mask * self.stride + self.anchors[0]


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.ones(2))

    @torch.jit.export
    def __getstate__(self):
        return self.weight, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[torch.Tensor, bool]):
        self.weight, self.training = state[0], state[1]


class Static(nn.Module):
    def __init__(self):
        super().__init__()
        self.quantize, self.dequantize = quantization.QuantStub(), quantization.DeQuantStub()
        self.conv = torch.ao.nn.intrinsic.ConvReLU2d(nn.Conv2d(3, 2, 1), nn.ReLU())
        self.sum = torch.ao.nn.quantized.FloatFunctional()
        self.linear = nn.Linear(8, 2, bias=False)

    def forward(self, x):
        x = self.conv(self.quantize(x))
        return self.dequantize(self.linear(self.sum.add(x, x)))


def rename(module, state, prefix, metadata):
    pass


def pickled(model):
    aside = {"mask": NO_STATE, "stride": NO_STATE, "anchors.0": NO_STATE}
    save("module", model, protocols=(2, 5), warned=aside)
    plain = {"epoch": -1, "ema": None, "train_args": {"imgsz": 640}}
    warned = {f"model.{name}": reason for name, reason in aside.items()}
    save("yolo", plain | {"model": model}, warned=warned, metadata=plain)
    save("compiled", torch.compile(model.head, backend="eager"))
    save("fx", torch.fx.symbolic_trace(model.body))

    shared = nn.Linear(2, 2)
    shared.weight.scale = torch.ones(1)
    zoo = nn.ModuleDict(
        {
            "a": shared,
            "b": shared,
            "lstm": nn.LSTM(2, 2),
            "list": nn.ParameterList([torch.ones(2)]),
            "checkpointed": checkpoint_wrapper(nn.Linear(1, 1)),
            "spectral": nn.utils.spectral_norm(nn.Linear(2, 2)),
            "hooked": nn.Linear(1, 1),
        }
    )
    zoo["hooked"].register_state_dict_post_hook(rename)
    zoo["hooked"].parents = [zoo]
    warned = {"a.weight.scale": NO_STATE, "hooked": "hook"}
    save("zoo", zoo, ties={"b.weight": "a.weight", "b.bias": "a.bias"}, warned=warned)
    save("lazy", nn.LazyLinear(2, bias=False), listed={}, skipped={"weight": "uninitialized"})


def scripted(model, image):
    save_script("scripted.pt", torch.jit.script(model), warned={"stride": NO_STATE, "anchors.0": NO_STATE})
    traced = torch.jit.trace(model, image)
    save_script("traced.pt", traced, warned={"CONSTANTS.c0": "constant", "CONSTANTS.c1": "constant"})
    frozen = torch.jit.freeze(torch.jit.trace(model.head, torch.ones(1, 4, 1, 1)))
    save_script("frozen.pt", frozen, warned={"CONSTANTS.c0": "constant", "CONSTANTS.c1": "constant"})
    torch.jit.script(Restored()).save(folder / "restored.pt")
    expect("restored.pt", [torch.ones(2)], warned={"data": "__setstate__"})


def quantized(image):
    model = Static().eval()
    model.qconfig = quantization.get_default_qconfig()
    model = quantization.prepare(model)
    model(image)
    model = quantization.convert(model)
    save("static", model)
    dtypes = {
        "linear._packed_params.dtype": "torch.qint8",
        "linear._packed_params._packed_params": [None, None],
    }
    save("static-state", model.state_dict(), metadata=dtypes)
    packed = dict.fromkeys(["conv.10", "conv.11"], NO_STATE)
    packed["linear._packed_params._packed_params.0"] = "before you script it"
    save_script("static-scripted.pt", torch.jit.script(model), warned=packed)

    graph = nn.Sequential(nn.Conv2d(3, 2, 1)).eval()
    graph = quantize_fx.prepare_fx(graph, quantization.get_default_qconfig_mapping(), (image,))
    graph(image)
    save("static-fx", quantize_fx.convert_fx(graph))

    layers = nn.ModuleList([nn.Linear(4, 2), nn.Linear(4, 2), nn.Embedding(3, 4), nn.EmbeddingBag(3, 4)])
    schemes = {
        "0": quantization.per_channel_dynamic_qconfig,
        "1": quantization.float16_dynamic_qconfig,
        "2": quantization.float_qparams_weight_only_qconfig,
        "3": quantization.float_qparams_weight_only_qconfig_4bit,
    }
    save("dynamic", quantization.quantize_dynamic(layers, schemes))
    cell = quantization.quantize_dynamic(nn.Sequential(nn.GRUCell(2, 2)))
    save("cell", cell, warned={"0.bias_ih": NO_STATE, "0.bias_hh": NO_STATE})


def write():
    model, image = Detector(), torch.randn(2, 3, 8, 8)
    model(image)  # moves the running statistics
    pickled(model.eval())
    scripted(model, image)
    quantized(image)
