"""load_records.py JSON PATH… reads each PATH under a DataLoader, with forked and with spawned workers."""

import json
import sys
import zlib

import torch

import ndfs


class Decoded(ndfs.Records):
    def __getitem__(self, i):
        return zlib.crc32(super().__getitem__(i)), self.label(i).tolist(), zlib.crc32(self.image(i))


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        want = [(each["crc"], each["labels"], each["picture"]) for each in json.load(file)]
    # One loader of each kind takes all the paths, since a spawned worker is slow to start.
    datasets = [Decoded(path) for path in sys.argv[2:]]
    assert all(dataset[-1] == want[-1] for dataset in datasets)

    def check(dataset, want, method):
        order = torch.randperm(len(want)).tolist()
        options = {"num_workers": 2, "collate_fn": list, "multiprocessing_context": method}
        batches = torch.utils.data.DataLoader(dataset, 64, sampler=order, **options)
        assert [item for batch in batches for item in batch] == [want[i] for i in order]
        print(method, len(order))

    for dataset in datasets:
        check(dataset, want, "fork")
    check(torch.utils.data.ConcatDataset(datasets), want * len(datasets), "spawn")
