"""Saves twice into each of some files in the current folder."""

import numpy as np

arrays = [np.ones(3), np.zeros(5)]
for name, save in {
    "save.npy": np.save,
    "savez.npz": np.savez,
    "savez_compressed.npz": np.savez_compressed,
}.items():
    with open(name, "wb") as file:
        for array in arrays:
            save(file, array)
with open("savez-appended.npz", "wb") as file:
    for array in arrays:
        np.savez("one.npz", array)
        with open("one.npz", "rb") as one:
            file.write(one.read())
