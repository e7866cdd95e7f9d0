"""Load, share and save the tensors of checkpoints that ndfs serves.

    weights = ndfs.load("/mnt/m/resnet-0000.params")       # private and trainable
    weights = ndfs.share("/mnt/m/resnet-0000.params")      # one copy for every job on the host
    ndfs.load_into(model, "s3://models/llama")             # fills a torch model's own tensors
    ndfs.save("s3://models/tuned.safetensors", weights)

Each call makes its own connection, so all are safe in threads and in forked or spawned workers.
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
