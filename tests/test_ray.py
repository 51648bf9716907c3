"""A real two-node Ray cluster. Ray listens on every interface, so only loopback may exist."""

import random
import signal
import uuid

import numpy as np
import pandas as pd
import pytest

import ranklaw
from processes import shards, start, wait_for_shards
from ranklaw import RanklawError
from ranklaw.errors import collected_notes
from support import TEXTS, stored_tokens
from tiny import save, tiny_model

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")
from ray._common.usage.usage_lib import usage_stats_enabled  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

from ranklaw.scoring.engines.hf.cluster import WorkerPlan, plan_workers  # noqa: E402
from ranklaw.scoring.engines.hf.worker import Parcel  # noqa: E402


@pytest.fixture(scope="module")
def loopback_only():
    if any(name != "lo" and stats.isup for name, stats in psutil.net_if_stats().items()):
        pytest.skip("needs a network namespace with only loopback; see .ci/run")


@pytest.fixture(scope="module")
def cluster(loopback_only):
    node = {"num_cpus": 1, "object_store_memory": 200_000_000}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


def assert_equals(store, expected):
    (entry,) = ranklaw.measurements(store)
    pd.testing.assert_frame_equal(stored_tokens(entry), expected, check_exact=True)


def test_a_killed_worker_and_a_killed_driver_change_nothing(
    cluster, model, corpus, unbroken, tmp_path
):
    store, moments = tmp_path / "store", random.Random(0)
    options = ["--ray", cluster.address, "--workers", "2"]
    driver = start(model, corpus, store, *options)
    wait_for_shards(store, moments.randint(10, 40), driver)
    ours = psutil.Process().children(recursive=True)
    workers = [process for process in ours if "ray::Worker" in " ".join(process.cmdline())]
    assert len({worker.ppid() for worker in workers}) == 2  # One on each node.
    workers[0].kill()
    wait_for_shards(store, len(shards(store)) + moments.randint(30, 60), driver)
    driver.send_signal(signal.SIGKILL)
    driver.wait()
    finished = shards(store)
    ranklaw.score(model, corpus, store, ray=cluster.address, workers=2)
    assert finished.items() < shards(store).items()
    assert_equals(store, unbroken)


def test_one_worker_needs_no_shared_disk(cluster, corpus, unbroken, tmp_path, monkeypatch):
    real = Parcel.of

    def pack_and_remove(checkpoint):
        parcel = real(checkpoint)
        (checkpoint.folder / "model.safetensors").unlink()
        return parcel

    monkeypatch.setattr(Parcel, "of", pack_and_remove)
    ranklaw.score(save(tmp_path / "m"), corpus, tmp_path / "store", ray=cluster.address, workers=1)
    assert_equals(tmp_path / "store", unbroken)
    names = [
        sorted(path.name for path in shards(tmp_path / name)) for name in ("store", "unbroken")
    ]
    assert names[0] == names[1]


def test_a_sample_of_token_ids_grows_as_it_does_here(cluster, model, tmp_path):
    ids, options = np.arange(4000) % 7, {"context": 32, "precision": "1%"}
    (here,) = ranklaw.score(model, ids, tmp_path / "here", **options)
    ranklaw.score(model, ids, tmp_path / "store", ray=cluster.address, workers=1, **options)
    assert_equals(tmp_path / "store", stored_tokens(here))


def test_a_workers_error_reaches_the_user(loopback_only, tmp_path):
    broken = tiny_model()
    broken.model.norm.weight.data.fill_(float("nan"))
    with pytest.raises(RanklawError, match="gives NaN"):
        ranklaw.score(save(tmp_path / "m", broken), TEXTS, tmp_path, ray="local")


def test_ray_starts_without_usage_statistics(model, tmp_path, monkeypatch):
    def init(*_, **options):
        raise OSError(f"enabled: {usage_stats_enabled()}, {options['include_dashboard']}")

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(RanklawError, match="enabled: False, False"):
        ranklaw.score(model, TEXTS, tmp_path, ray="local")
    assert usage_stats_enabled()


def test_workers_share_out_gpus_and_cores():
    nodes = [{"CPU": 16, "GPU": 4}, {"CPU": 8, "GPU": 4}, {}]
    assert plan_workers(nodes, {}, None, "auto") == WorkerPlan("GPU", 8, 1)
    assert plan_workers(nodes, {}, 3, "mps") == WorkerPlan("GPU", 3, 2)
    assert plan_workers(nodes, {}, None, "cpu") == WorkerPlan("CPU", 6, 4)
    with pytest.raises(RanklawError, match="8 GPUs, too few for 9"):
        plan_workers(nodes, {}, 9, "auto")


def test_an_autoscaling_cluster_at_zero_is_asked_for_gpus():
    assert plan_workers([{"CPU": 4}], {"GPU": 16, "CPU": 64}, 6, "auto") == WorkerPlan("GPU", 6, 1)


def test_a_held_core_holds_nothing_up_and_the_wait_is_explained(
    cluster, model, ladder, tmp_path, monkeypatch
):
    @ray.remote(num_cpus=1)
    class Other:
        def ready(self):
            pass

    def release_one(message):
        if "Waiting for Ray to find 1 free CPU" in message:
            ray.kill(others.pop())

    monkeypatch.setattr("ranklaw.scoring.engines.hf.cluster._SECONDS_OF_PATIENCE", 0.5)
    expected = ranklaw.divergence(model, ladder[0], TEXTS, tmp_path / "local")
    with ray.init(cluster.address, log_to_driver=False), collected_notes(release_one):
        others = [Other.remote() for _ in range(2)]
        ray.get([other.ready.remote() for other in others])
        found = ranklaw.divergence(
            model, ladder[0], TEXTS, tmp_path, ray=cluster.address, workers=2
        )
    assert (found, len(others)) == (expected, 1)


def test_the_workers_of_a_node_share_one_copy_of_the_weights(monkeypatch):
    fetched = []
    monkeypatch.setattr(ray, "get", lambda chunk: fetched.append(chunk) or chunk)
    parcel = Parcel(uuid.uuid4().hex, {"weights": [b"a", b"b"]})
    with parcel.unpacked() as first:
        with parcel.unpacked() as second:
            assert first == second
        assert (first / "weights").read_bytes() == b"ab"
    assert (fetched, first.exists()) == ([b"a", b"b"], False)
