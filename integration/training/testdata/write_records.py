"""write_records.py STEM COUNT BYTES has MXNet write STEM.rec and STEM.idx.

Record i has the key 3i+1, the label i and a picture of about BYTES. Every seventh has three labels,
and every fifth holds the magic, at which MXNet splits it. STEM.json has what MXNet reads back.
"""

import json
import random
import sys
import zlib

import numpy
from mxnet import recordio

MAGIC = b"\x0a\x23\xd7\xce"

stem, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
random.seed(0)
noise = numpy.random.RandomState(0).bytes(2 * size + count)
writer = recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w")
for i in range(count):
    picture = noise[i : i + random.randrange(size // 2, size * 3 // 2)]
    if i % 5 == 0 and "--whole" not in sys.argv:
        picture = MAGIC + picture[:8] + 2 * MAGIC + picture
    header = recordio.IRHeader(0, [i, 0.5, -1] if i % 7 == 0 else i, i, 0)
    writer.write_idx(3 * i + 1, recordio.pack(header, picture))
writer.close()

reader = recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "r")
read = []
for key in reader.keys:
    record = reader.read_idx(key)
    header, picture = recordio.unpack(record)
    labels = numpy.ravel(header.label).tolist()
    read.append({"key": key, "crc": zlib.crc32(record), "labels": labels, "picture": zlib.crc32(picture)})
with open(f"{stem}.json", "w") as file:
    json.dump(read, file)
