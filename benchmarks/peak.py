"""Peak memory for the benchmarks, on Linux."""

import re
from pathlib import Path


def peak_memory():
    """This process's highest resident size in MiB. getrusage would count its parent's too."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
