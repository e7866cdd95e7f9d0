"""Calls the functions of a module for a test. A line of input is a name and arguments, in JSON."""

import importlib
import json
import sys
import traceback

replies, sys.stdout = sys.stdout, sys.stderr
module = importlib.import_module(sys.argv[1])
for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        reply = {"result": getattr(module, name)(*arguments)}
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), file=replies, flush=True)
