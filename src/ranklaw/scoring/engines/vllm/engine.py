"""A vLLM server as an engine. Only the model's tokenizer and configuration are read here."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing.pool import AsyncResult, ThreadPool

from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.engines.vllm.cards import find_card
from ranklaw.scoring.engines.vllm.client import Client
from ranklaw.scoring.engines.vllm.server import Server
from ranklaw.scoring.run.engine import ALONE, Prepare, Prepared, Role, Served
from ranklaw.scoring.run.scores import Scores, join
from ranklaw.scoring.text.window import Window
from ranklaw.store import Settings
from ranklaw.store.columns import SCORES
from ranklaw.store.manifest import fingerprint

_REQUESTS_AT_ONCE = 8


@contextmanager
def started(options: ScoringOptions) -> Iterator[Prepare]:
    yield partial(_Model, options, Client(str(options.server)))


class _Model(Prepared):
    on_gpu = True

    def __init__(
        self, options: ScoringOptions, client: Client, name: str, source: str, settings: Settings
    ) -> None:
        loader = Loader.locate(
            name, source, settings, options.trust_remote_code, needs_weights=False
        )
        model, self.tokenizer = loader.preview()
        card = find_card(client, loader.checkpoint, options.served_name)
        self._server = Server(client, card, self.tokenizer, model.vocab_size, options.keep_top)
        self._requests = options.workers or _REQUESTS_AT_ONCE
        self.deployment = self._server.deployment()
        weights = fingerprint(model.source, model.total_params, card.root, str(self.deployment))
        self.model = replace(model, weights=weights)
        self.settings = replace(loader.settings, keep_top=self._server.top)
        self.context_limit = loader.context_limit(self.tokenizer)
        if not self._server.top:
            self.lacking = set(SCORES) - {"rank", "logprob"}

    @contextmanager
    def serving(self, settings: Settings, role: Role = ALONE) -> Iterator[Served]:
        self._server.check_room(settings.context)
        yield Served(self._score)

    def _score(self, shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
        queued: deque[list[AsyncResult[Scores]]] = deque()
        # Unlike an executor's, its threads do not keep the process waiting for a stalled server.
        with ThreadPool(self._requests) as pool:
            for number, windows in enumerate(shards):
                if number == 0:
                    self._server.watch(max(windows, key=lambda window: len(window.ids)))
                queued.append([pool.apply_async(self._server.score, [w]) for w in windows])
                # Wait for a shard only once later ones can keep the server busy.
                while sum(map(len, queued)) - len(queued[0]) >= self._requests:
                    yield self._collected(queued.popleft())
            yield from map(self._collected, queued)

    def _collected(self, shard: "list[AsyncResult[Scores]]") -> Scores:
        scores = join([window.get() for window in shard])
        self._server.check_unchanged()
        return scores
