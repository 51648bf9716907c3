"""The store: a folder per measurement, with a JSON manifest and numbered Parquet shards."""

from ranklaw.store.listing import all_measurements, current_measurements
from ranklaw.store.manifest import CorpusInfo, Manifest, ModelInfo, Settings, ShardInfo
from ranklaw.store.measurement import Measurement

__all__ = [
    "CorpusInfo",
    "Manifest",
    "Measurement",
    "ModelInfo",
    "Settings",
    "ShardInfo",
    "all_measurements",
    "current_measurements",
]
