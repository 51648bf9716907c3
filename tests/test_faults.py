"""Real processes, killed at seeded random moments."""

import random
import signal
import time

import pandas as pd
import pytest

import ranklaw
from processes import shards, start, wait_for_shards
from support import stored_tokens


@pytest.mark.slow
def test_killed_runs_resume_to_the_numbers_of_an_unbroken_one(model, corpus, unbroken, tmp_path):
    store, moments, finished = tmp_path / "store", random.Random(0), {}
    for how in signal.SIGKILL, signal.SIGINT:
        process = start(model, corpus, store)
        wait_for_shards(store, len(finished) + moments.randint(1, 40), process)
        time.sleep(moments.uniform(0, 0.02))
        process.send_signal(how)
        errors = process.communicate()[1]
        assert process.returncode == (130 if how == signal.SIGINT else -how), errors
        assert "Traceback" not in errors
        assert ranklaw.measurements(store)[0].status == "unfinished"
        assert finished.items() < shards(store).items()
        finished = shards(store)
    (entry,) = ranklaw.score(model, corpus, store)
    assert finished.items() < shards(store).items()
    pd.testing.assert_frame_equal(stored_tokens(entry), unbroken, check_exact=True)


@pytest.mark.slow
def test_two_processes_share_a_store(model, corpus, unbroken, tmp_path):
    processes = [start(model, corpus, tmp_path / "store") for _ in range(2)]
    errors = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], errors
    assert sum("already in the store" in text for text in errors) == 1
    (entry,) = ranklaw.measurements(tmp_path / "store")
    pd.testing.assert_frame_equal(stored_tokens(entry), unbroken, check_exact=True)
