"""The defaults and choices of options."""

from typing import Literal

DEFAULT_MODELS = "pythia:160m"
DEFAULT_CORPUS = "pydoc"
DEFAULT_ENGINE = "transformers"
DEFAULT_STORE = "ranklaw-out"
TEXT_CONTEXT = 512  # The paper's.
DEFAULT_KS = (1, 10, 100)
DEFAULT_NS = (1, 2, 4, 8, 16, 32)
SWEEP_KS = tuple(step * 10**power for power in range(7) for step in (1, 2, 3, 5))
PYTHIA_VOCABULARY = 50_304

ByGroup = Literal["group"]
DocumentPer = Literal["file", "paragraph", "line"]
Dtype = Literal["float32", "bfloat16", "float16"]
Form = Literal["paper", "shifted"]
Fetch = Literal["download", "stream"]
Format = Literal["text", "json", "jsonl", "csv", "parquet", "xlsx"]
TokenDtype = Literal["uint8", "uint16", "int32", "uint32", "int64", "uint64"]
Repeats = Literal["best", "mean"]
Measure = Literal["rbp", "cross_entropy", "bits_per_byte", "accuracy", "accuracy_norm"]
