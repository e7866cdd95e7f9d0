"""Puts the ndfs command into the wheel. pyproject.toml has all else.

NDFS_WHEEL_BINARY names the command. If it is unset, the command is built, given the repository and a Go
that can build it. If it is empty, or there is no such Go, the client will look on PATH.
"""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import setup  # type: ignore[import-untyped]
from setuptools.command.build_py import build_py  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[1]
GIVEN = os.environ.get("NDFS_WHEEL_BINARY")


def can_build() -> bool:
    if not (ROOT / "cmd/ndfs").is_dir() or not shutil.which("go"):
        return False
    return subprocess.run(["go", "list", "-m"], cwd=ROOT, stdout=subprocess.DEVNULL).returncode == 0


HAS_COMMAND = can_build() if GIVEN is None else bool(GIVEN)


class BuildWithCommand(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        command = Path(self.build_lib, "ndfs/bin/ndfs").resolve()
        command.unlink(missing_ok=True)  # an earlier build may have left it
        if not HAS_COMMAND or self.editable_mode:
            return
        command.parent.mkdir(exist_ok=True)
        if GIVEN:
            shutil.copy(GIVEN, command)
            return
        flags = [
            "-trimpath",
            "-buildvcs=false",
            f"-ldflags=-X main.version={self.distribution.get_version()}",
        ]
        if subprocess.run(["go", "build", *flags, "-o", command, "./cmd/ndfs"], cwd=ROOT).returncode != 0:
            raise SystemExit("cannot build the ndfs command: to install without it, set NDFS_WHEEL_BINARY=''")


setup(
    cmdclass={"build_py": BuildWithCommand},
    options={"bdist_wheel": {"plat_name": sysconfig.get_platform()}} if HAS_COMMAND else {},
)
