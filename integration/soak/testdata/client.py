"""A reader that uses the Python client, by the rules of content_test.go and reader_test.go."""

import random
import sys
import time

import numpy as np

import ndfs

MATRICES, COLUMNS, MIN_ROWS, VALUE_MASK = 6, 512, 64, 2**24 - 1
mount, *containers = sys.argv[1:]


def generation_of(array, source, index):
    elements = np.arange(array.size, dtype=np.uint32) + np.uint32((source * MATRICES + index) << 22)
    salts = elements * np.uint32(2654435761) >> 8
    generation = (int(array.flat[0]) - int(salts[0])) & VALUE_MASK
    assert array.shape == ((MIN_ROWS << index) + generation % 5, COLUMNS), (array.shape, generation)
    assert np.array_equal(array.ravel(), (salts + np.uint32(generation)) & VALUE_MASK), "wrong bytes"
    return generation


def job():
    source, indices = random.randrange(len(containers)), random.sample(range(MATRICES), random.randint(1, 3))
    names = [f"t{index}{random.choice(['', '', '@float64'])}" for index in indices]
    arrays = random.choice([ndfs.load, ndfs.share])(f"{mount}/{containers[source]}", names=names)
    # Whatever is evicted or replaced meanwhile, the arrays must stay as they are.
    time.sleep(random.choice([0.1, 0.1, 0.3, 3]))
    generations = {generation_of(arrays[f"t{index}"], source, index) for index in indices}
    assert len(generations) == 1, generations
    return sum(array.nbytes for array in arrays.values())


print("starts 0", flush=True)
while True:
    try:
        print("right", job(), flush=True)
    except ndfs.Error as error:
        if error.kind == "changed":
            print("ESTALE 0", error, flush=True)
        elif error.kind == "unavailable":
            print("EIO 0", error, flush=True)
        else:
            raise
