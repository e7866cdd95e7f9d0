"""A reader that uses the Python client, by the rules of content_test.go and reader_test.go."""

import json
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


def send(report, **changes):
    report.update(changes, At=time.monotonic_ns())
    print(json.dumps(report), flush=True)


def job(report):
    source, indices = random.randrange(len(containers)), random.sample(range(MATRICES), random.randint(1, 3))
    names = [f"t{index}{random.choice(['', '', '@float64'])}" for index in indices]
    read = random.choice([ndfs.load, ndfs.share])
    send(report, Call=read.__name__, Source=source, Called=time.monotonic_ns())
    arrays = read(f"{mount}/{containers[source]}", names=names)
    send(report, Call="")
    # Whatever is evicted or replaced meanwhile, the arrays must stay as they are.
    time.sleep(random.choice([0.1, 0.3, 0.5, 3]))
    generations = {generation_of(arrays[f"t{index}"], source, index) for index in indices}
    assert len(generations) == 1, generations
    checked = sum(array.nbytes for array in arrays.values())
    send(report, Outcome="right", Generation=generations.pop(), Checked=checked)


while True:
    report = {"Began": time.monotonic_ns()}
    try:
        job(report)
    except ndfs.Error as error:
        outcome = {"changed": "ESTALE", "unavailable": "EIO"}.get(error.kind, f"error ({error.kind})")
        send(report, Call="", Outcome=outcome, Error=str(error))
        time.sleep(0.3)
