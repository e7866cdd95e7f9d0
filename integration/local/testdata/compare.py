"""Compares each container of a mount with what its writer said that it holds."""

import sys
from pathlib import Path

import numpy as np

source, mount = Path(sys.argv[1]), Path(sys.argv[2])
for expected_file in sorted(source.glob("*.expected.npz")):
    container = mount / expected_file.name.removesuffix(".expected.npz")
    expected = np.load(expected_file)
    assert sorted(p.stem for p in container.iterdir()) == sorted(expected), container
    for name, want in expected.items():
        for mode in [None, "r"] if want.size else [None]:
            got = np.load(container / f"{name}.npy", mmap_mode=mode)
            assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes()), (
                container,
                name,
            )
        assert (container / f"{name}.raw").read_bytes() == want.tobytes(), (container, name)
    print(container.name, len(expected))
