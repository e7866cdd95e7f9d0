"""A job that a test drives. A line of input is code, as a JSON string, and a line of output its outcome."""

import gc
import json
import sys
import time
import traceback
import zlib

import ndfs


def sums(arrays):
    return {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}


def count_shared(arrays):
    return sum(map(ndfs.is_shared, arrays.values()))


scope = {"ndfs": ndfs, "sums": sums, "count_shared": count_shared}
replies, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    reply, start = {}, time.perf_counter()
    try:
        exec(json.loads(line), scope)
        reply = {"seconds": time.perf_counter() - start, "result": scope.pop("result", None)}
    except ndfs.Error as error:
        reply["error"] = str(error)
    except Exception:
        reply["crash"] = traceback.format_exc()
    gc.collect()
    print(json.dumps(reply), file=replies, flush=True)
