"""From windows to the bytes of shards, which may be made before their folder is known."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ranklaw.scoring.run.job import Job, library_versions
from ranklaw.scoring.run.plan import describe, shard_parts
from ranklaw.scoring.run.rows import Lexicon, shard_table
from ranklaw.scoring.run.scores import ScoreShards
from ranklaw.scoring.text.window import Window
from ranklaw.spool import Spool
from ranklaw.store import shards
from ranklaw.store.listing import readable_measurements


@dataclass(frozen=True)
class ScoredShard:
    key: str
    content: bytes
    tokens: int
    tied: int  # Of those tokens.


def scored_shards(
    job: Job, parts: Iterable[range], columns: Sequence[str], score_shards: ScoreShards
) -> Generator[ScoredShard, None, None]:
    given: deque[tuple[range, list[Window]]] = deque()  # An engine may read some shards ahead.
    versions, lexicon = library_versions(), Lexicon(job.tokenizer, job.model.vocab_size)

    def loaded() -> Iterator[list[Window]]:
        for part in parts:
            job.check_ids()
            given.append((part, job.windows.load(part)))
            yield given[-1][1]

    def encoded(part: range, table: pa.Table, ties: Any) -> ScoredShard:
        key = job.shard_key(part)
        content = shards.encode(table, key, columns, versions)
        return ScoredShard(key, content, len(table), int(np.count_nonzero(ties)))

    # Beside a GPU, one shard is compressed while the next is laid out.
    lag = 1 if job.on_gpu and not job.is_server else 0
    encoding: deque[Future[ScoredShard]] = deque()
    with closing(score_shards(loaded())) as results, ThreadPoolExecutor(1, "ranklaw") as pool:
        for scores in results:
            part, windows = given.popleft()
            table = shard_table(windows, scores, lexicon, job.settings.keep_top)
            encoding.append(pool.submit(encoded, part, table, scores.get("ties", 0)))
            if len(encoding) > lag:
                yield encoding.popleft().result()
        for last in encoding:
            yield last.result()


def head_start(job: Job, store: Path, score_shards: ScoreShards) -> Iterable[ScoredShard]:
    """The first shards, scored while the rest is tokenised, unless the store has begun on them.

    They wait in a temporary file, since a measurement's identity covers all of its windows.
    """
    early: Iterable[ScoredShard] = ()
    if not job.windows.is_finished:
        first = describe(job, next(shard_parts(job)))
        if all([first] != other.manifest.shards[:1] for other in readable_measurements(store)):
            parts = takewhile(lambda _: not job.windows.is_finished, shard_parts(job))
            early = Spool(scored_shards(job, parts, job.columns, score_shards))
    job.windows.finish()
    return early
