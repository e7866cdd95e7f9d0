"""Load, share and save the tensors of checkpoints, wherever they are.

    weights = ndfs.load("s3://models/llama")               # private and trainable
    weights = ndfs.share("resnet-0000.params")             # one copy for every job on the host
    ndfs.load_into(model, "s3://models/llama")             # fills a torch model's own tensors
    ndfs.save("s3://models/tuned.safetensors", weights)
    records = ndfs.Records("s3://data/train.rec")          # a torch Dataset

No mount is needed. All calls are safe in threads and in forked or spawned workers.
"""

from ._arrays import DeviceArray, is_shared
from ._errors import CheckpointWarning, Error, SharingWarning
from ._into import load_into
from ._read import load, share
from ._records import Records
from ._save import save

__all__ = [
    "CheckpointWarning",
    "DeviceArray",
    "Error",
    "Records",
    "SharingWarning",
    "is_shared",
    "load",
    "load_into",
    "save",
    "share",
]
