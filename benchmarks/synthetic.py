"""Stores with ranks that are made up, for benchmarks and for tests with a known answer."""

from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ranklaw.store import CorpusInfo, Manifest, ModelInfo, Settings, ShardInfo, shards, writing
from ranklaw.store.manifest import fingerprint


def write_measurement(
    store,
    ranks,
    *,
    model="model",
    params=1_000_000,
    family="family",
    corpus="corpus",
    vocab_size=1000,
    shard_tokens=1 << 16,
    is_task=False,
    tokenizer=None,
):
    """`ranks` is [documents, tokens], or a list of documents of any lengths."""
    lengths = [len(document) for document in ranks]
    rank = np.concatenate(ranks).astype(np.int32)
    document = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(rank)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    parts = list(pairwise([*range(0, len(rank), shard_tokens), len(rank)]))
    text = fingerprint(corpus, lengths)
    manifest = Manifest(
        ModelInfo(
            model, family, model, "none", model, tokenizer or family, params, params * 2, vocab_size
        ),
        CorpusInfo(
            corpus, corpus, ["text"], 42, is_task, len(lengths), 0, text, text, cut_prompts=0
        ),
        Settings(512, 512, False, "float32"),
        [ShardInfo(1, stop - start, fingerprint(model, text, start)) for start, stop in parts],
        {},
        datetime.now(UTC).isoformat(),
    )
    measurement = writing.begin(store / manifest.folder_name, manifest, donors=[])
    for index, (start, stop) in enumerate(parts):
        table = _table(rank[start:stop], document[start:stop], position[start:stop], is_task)
        content = shards.encode(table, manifest.shards[index].key, manifest.columns, {})
        writing.write_shard(measurement, index, content)
    return measurement


def lognormal_ranks(rng, shape, mu, sigma, vocab_size):
    rank = np.arange(1, vocab_size + 1)
    density = np.exp(-((np.log(rank) - mu) ** 2) / (2 * sigma**2)) / rank
    return rng.choice(rank, shape, p=density / density.sum())


def _table(rank, document, position, is_task):
    def constant(value):
        return pa.repeat(value, len(rank))

    # The jitter makes the column as hard to compress as a real one.
    logprob = -0.5 - np.log(rank) + np.random.default_rng(0).uniform(-0.1, 0.1, len(rank))
    return pa.table(
        {
            "document": document,
            "position": position,
            "context": position,
            "token_id": position,
            "rank": rank,
            "ties": constant(0),
            "logprob": logprob.astype(np.float32),
            "top_token_id": rank,
            "is_answer": constant(is_task),
            "bytes": constant(5),
            "text": constant(" word"),
            "top_text": constant(" other"),
            "lead_text": constant(""),
            "document_id": document,
            "document_hash": document,
            "group": pa.nulls(len(rank)),
        }
    )
