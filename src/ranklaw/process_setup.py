"""Settings for a process that is ours: the command, or a Ray worker. The library sets none."""

import ctypes
import logging
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def prepare_process() -> None:
    # oneDNN compiles each shape of product, and by default keeps a thousand: 400 MB, for no gain.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
    os.environ.setdefault("TQDM_DISABLE", "1")  # Other libraries' bars would cross ours.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # It remarks on its own casts.
    if platform.libc_ver()[0] == "glibc":
        # It would return each layer's activations to the system, and fault them in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 64 << 20)
        mallopt(_MMAP_THRESHOLD, 32 << 20)
