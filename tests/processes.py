"""Runs the command as a real process that a test can kill."""

import subprocess
import sys
import time

# The command itself, with shards so small that a kill lands between many of them.
WITH_SMALL_SHARDS = (
    "from ranklaw.scoring.run import plan; plan.MAX_SHARD_TOKENS = 200;"
    # In a shell's background job, Python would ignore Ctrl-C.
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "from ranklaw.cli import main; main()"
)


def start(model, corpus, store, *options):
    arguments = ["score", model, "--corpus", corpus, "--out", store, *options]
    return subprocess.Popen(
        [sys.executable, "-c", WITH_SMALL_SHARDS, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def shards(store):
    return {path: path.stat().st_mtime_ns for path in store.glob("*/tokens/*.parquet")}


def wait_for_shards(store, count, process):
    while len(shards(store)) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
