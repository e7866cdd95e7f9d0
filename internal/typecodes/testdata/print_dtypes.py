"""Prints the type table of the Python client as JSON. The argument is the directory that holds the client."""

import importlib
import json
import sys

sys.path.insert(0, sys.argv[1])
table = {
    name: {
        "size": dtype.size,
        "safetensors": dtype.safetensors_name,
        "npy": dtype.to_numpy().str[1:] if dtype.in_numpy else None,
    }
    for name, dtype in importlib.import_module("ndfs._dtypes").DTYPES.items()
}
print(json.dumps(table))
