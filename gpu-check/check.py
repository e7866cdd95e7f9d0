"""Check staging and loading on this host's GPU, and measure them. Use a GPU that nothing else is using.

The exit status is 0 if all passed on a real GPU, 1 if a check failed or a target was missed,
and 3 if all that ran passed but something could not run.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import loading
import sharing
import speed
import torch
from host import Host
from rig import Failed, NotRun

import ndfs


def run(host: Host) -> int:
    outcomes = set()
    for check in (*sharing.CHECKS, *loading.CHECKS, *speed.CHECKS):
        try:
            outcome, detail = "passed", check(host)
        except NotRun as reason:
            outcome, detail = "NOT RUN", str(reason)
        except (Failed, OSError, RuntimeError, subprocess.TimeoutExpired) as error:
            outcome, detail = "FAILED", str(error)
        outcomes.add(outcome)
        print(f"{outcome:8}{check.__name__.replace('_', ' ')}: {detail}", flush=True)
        # The next check may count the device's free memory.
        gc.collect()
        torch.cuda.empty_cache()
    return 1 if "FAILED" in outcomes else 3 if "NOT RUN" in outcomes else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        "run", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", type=int, default=0, help="the N of cuda:N")
    parser.add_argument(
        "--mib", type=int, default=1024, help="the size of the large checkpoint, a multiple of 4"
    )
    options = parser.parse_args()
    if options.mib < 4 or options.mib % 4:
        parser.error("--mib is a positive multiple of 4")
    with tempfile.TemporaryDirectory() as folder:
        try:
            host = Host(Path(folder), options.device, options.mib)
        except ndfs.Error as error:
            sys.exit(f"gpu-check: {error}")
        print(f"{host.gpu.name}; {os.cpu_count()} cores; torch {torch.__version__}; {options.mib} MiB")
        return run(host)


if __name__ == "__main__":
    sys.exit(main())
