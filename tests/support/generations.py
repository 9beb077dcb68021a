"""Older generations of kernel, each a few packages laid over the test environment."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "current": [],
    "6.30": ["ipykernel==6.30.*", "nest-asyncio"],
    "colab": [
        *["ipykernel==6.17.*", "ipython==7.34.*", "ipywidgets==7.7.1", "jupyterlab-widgets==1.1.*"],
        *["backcall", "decorator", "ipython-genutils", "nest-asyncio", "pickleshare"],
    ],
}
GENERATIONS = list(PACKAGES)


def overlay(generation):
    """The folder with that generation's packages, installed on first use."""
    packages = PACKAGES[generation]
    stamp = zlib.crc32(repr([packages, sys.version_info[:2]]).encode())
    folder = ROOT / ".venv-kernels" / f"{generation}-{stamp:08x}"
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
            options = ["--quiet", "--no-deps", "--compile-bytecode", "--target", folder]
            subprocess.run([*install, *options, *packages], check=True)
            (folder / "ready").touch()
    return folder


def kernel_spec(generation):
    """What goes in that generation's kernel.json."""
    paths = [overlay(generation)] if PACKAGES[generation] else []
    return {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Python 3" if generation == "current" else f"Python 3 ({generation})",
        "language": "python",
        "env": {
            "PYTHONPATH": os.pathsep.join(map(str, [*paths, ROOT])),
            "PYDEVD_DISABLE_FILE_VALIDATION": "1",
        },
    }
