"""The defaults and choices of options. It imports nothing heavy, so that --help is quick."""

from typing import Literal

DEFAULT_MODELS = "pythia:160m"
DEFAULT_CORPUS = "pydoc"
DEFAULT_STORE = "ranklaw-out"
DEFAULT_CONTEXT = 512
DEFAULT_KS = (1, 10, 100)
PYTHIA_VOCABULARY = 50_304

By = Literal["group", "position"]
DocumentPer = Literal["file", "paragraph", "line"]
Dtype = Literal["float32", "bfloat16", "float16"]
Fetch = Literal["download", "stream"]
Format = Literal["text", "json", "jsonl", "csv", "parquet", "xlsx"]
Method = Literal["calibrated", "line", "floor"]
