"""What a benchmark ran on."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import jax


def describe() -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpy", "numba"))
    return (
        f"{_processor()}, {os.cpu_count()} cores; JAX on {jax.devices()[0].device_kind}\n"
        f"Python {platform.python_version()}, {versions}"
    )


def _processor() -> str:
    # On Linux, `platform.processor` gives no more than the architecture.
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return named[1] if named else platform.processor()
