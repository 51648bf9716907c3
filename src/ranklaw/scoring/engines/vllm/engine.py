"""A vLLM server as an engine. Only the model's tokenizer and configuration are read here."""

from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ranklaw.errors import RanklawError
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.hf.loading import Recipe
from ranklaw.scoring.engines.vllm.client import Client
from ranklaw.scoring.engines.vllm.server import Server
from ranklaw.scoring.run.engine import Engine, Prepared, Role, Served
from ranklaw.scoring.run.scores import Scores, join
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store import Settings
from ranklaw.store.manifest import ModelInfo, fingerprint

_REQUESTS_AT_ONCE = 8


@contextmanager
def started(options: ScoringOptions) -> Iterator[Engine]:
    if options.keep_top:
        raise RanklawError("--keep-top needs the engine transformers or llama.cpp. Drop it.")
    yield _Vllm(options, Client(str(options.server)))


@dataclass
class _Vllm:
    options: ScoringOptions
    client: Client

    def prepare(self, name: str, source: str, settings: Settings) -> Prepared:
        recipe = Recipe.locate(
            name, source, settings, self.options.trust_remote_code, needs_weights=False
        )
        model, tokenizer = recipe.preview(self.options.family or recipe.checkpoint.family)
        server = Server(self.client, source, tokenizer, settings.context)
        model = replace(
            model, weights=fingerprint(model.source, model.total_params, server.identity)
        )
        requests = self.options.workers or _REQUESTS_AT_ONCE
        return _Model(model, tokenizer, settings, recipe.context_limit, server, requests)


@dataclass
class _Model:
    model: ModelInfo
    tokenizer: Tokenizer
    settings: Settings
    context_limit: ContextLimit
    server: Server
    requests: int
    columns: Collection[str] = ("rank", "logprob")
    on_gpu: bool = True
    is_altered: bool = False

    def fetch(self) -> None:
        """The weights stay on the server."""

    def identified(self) -> ModelInfo:
        return self.model

    @contextmanager
    def serving(self, settings: Settings, role: Role = None) -> Iterator[Served]:
        self.server.check_room(settings.context)
        yield Served(self._score, lambda: None)

    def _score(self, shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
        pool = ThreadPoolExecutor(self.requests, "ranklaw")
        queued: deque[list[Future[Scores]]] = deque()
        try:
            for windows in shards:
                queued.append([pool.submit(self.server.score, window) for window in windows])
                # Wait for a shard only once later ones can keep the server busy.
                while sum(map(len, queued)) - len(queued[0]) >= self.requests:
                    yield _collected(queued.popleft())
            yield from map(_collected, queued)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _collected(shard: list[Future[Scores]]) -> Scores:
    return join([window.result() for window in shard])
