"""Scores a model that is already in memory, and leaves it as it was."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import tokenizers
import torch
import transformers
from accelerate.utils import align_module_device
from torch import Tensor
from transformers.utils import cached_file

from ranklaw.corpus import Sample
from ranklaw.corpus.samples import draw_samples
from ranklaw.errors import RanklawError
from ranklaw.options.corpus import Corpus
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.hf import adapters, configuration
from ranklaw.scoring.engines.hf.distributed import on_all_ranks, whole_weights
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.window import Window
from ranklaw.store import Measurement, Settings
from ranklaw.store.manifest import fingerprint

Result = TypeVar("Result")


class InMemory:
    """Reads and tokenises the corpora once, for a model whose weights may go on changing."""

    def __init__(
        self, model: Any, tokenizer: Any, corpora: list[Corpus], options: ScoringOptions
    ) -> None:
        self._original, self._corpora, self._options = tokenizer, corpora, options
        self.use(model)
        self._limit = configuration.context_limit(self._model.config, tokenizer)
        configuration.check_scorable(self._model.config, "The model")
        self._limit.check("The model", options.context)

    def use(self, model: Any) -> None:
        self._model = _bare_model(model)
        dtype: Any = str(self._model.dtype).removeprefix("torch.")
        self._settings = Settings.of(replace(self._options, dtype=dtype))

    def measure(
        self,
        store: Path,
        read: Callable[[list[Measurement]], Result],
        together: bool,
        **identity: Any,
    ) -> Result:
        """`identity` has the model's name and family, and may have its step and training tokens.

        `together` means that every rank makes this call. Only the first writes, and calls `read`.
        """
        model, name = self._model, identity["name"]
        scorer = cache(lambda: Scorer(model, name, self._settings))

        def score(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
            yield from scorer().score(shards)

        def lead(score_shards: ScoreShards) -> Result:
            return read([measure(job, store, score_shards) for job in self._jobs(**identity)])

        with whole_weights(model), _evaluating(model):
            return on_all_ranks(lead, score) if together else lead(score)

    def try_out(self) -> None:
        """Reads the corpora and scores the longest window. Every rank must call it."""
        longest = self.on_first_rank(
            lambda: max((cut.longest_window() for cut in self._cut), key=lambda w: len(w.ids))
        )
        with whole_weights(self._model), _evaluating(self._model):
            list(Scorer(self._model, "The model", self._settings).score([[longest]]))

    def on_first_rank(self, work: Callable[[], Result]) -> Result:
        """Every rank must call it, and gets the first one's result or error."""
        return on_all_ranks(lambda _: work(), cast(ScoreShards, None))

    @cached_property
    def samples(self) -> list[Sample]:
        return draw_samples(self._corpora)

    @cached_property
    def _tokenizer(self) -> HubTokenizer:
        return HubTokenizer(self._original, "the model", _file_of(self._original))

    @cached_property
    def _cut(self) -> list[CutSample]:
        return [CutSample(s, self._tokenizer, self._settings_for(s)) for s in self.samples]

    def _settings_for(self, sample: Sample) -> Settings:
        return self._limit.settings_for(sample, self._settings, self._options)

    def _jobs(self, name: str, family: str | None, **progress: Any) -> list[Job]:
        model, config = self._model, self._model.config
        # Quantised, adapted or with eyes, its own parameters would not give the text model's S.
        is_plain = not hasattr(model, "peft_config") and not hasattr(config, "quantization_config")
        is_plain &= config.get_text_config() is config
        counted = (
            model if is_plain else configuration.text_skeleton(config, trust_remote_code=False)
        )
        info = configuration.describe(counted, config, self._tokenizer, name, family, "memory")
        generation = getattr(model, "generation_config", None)
        sampler = configuration.sampler_of(generation.to_dict() if generation else {})
        info = replace(info, weights=_fingerprint(model), sampler=sampler, **progress)
        on_gpu = model.device.type == "cuda"
        return [
            Job(info, self._tokenizer, cut, self._settings_for(sample), True, on_gpu)
            for sample, cut in zip(self.samples, self._cut, strict=True)
        ]


def _file_of(tokenizer: Any) -> Path | None:
    """The tokenizer.json that it was loaded from, unless its vocabulary has changed since."""
    source = getattr(tokenizer, "name_or_path", "")
    try:
        path = cached_file(source, "tokenizer.json", local_files_only=True) if source else None
    except OSError:
        return None
    if path is None:
        return None
    saved = tokenizers.Tokenizer.from_file(path).get_vocab()
    return Path(path) if saved.items() <= tokenizer.get_vocab().items() else None


def _bare_model(model: Any) -> Any:
    """The model within DistributedDataParallel, DeepSpeed or torch.compile."""
    if not isinstance(model, torch.nn.Module):
        raise RanklawError("This takes a model in memory. For a name or a folder, use score.")
    while not isinstance(model, transformers.PreTrainedModel):
        inner = model._modules.get("module") or model._modules.get("_orig_mod")
        if inner is None:
            break
        model = inner
    return model


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Modes are restored module by module, since a frozen part may be in evaluation mode."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            # Mixed-precision training leaves an autocast wrapper in place of this method.
            if original := vars(module).get("_original_forward"):
                stack.callback(setattr, module, "forward", module.forward)
                module.forward = original
        if configuration.caps_attention(model.config):
            stack.callback(model.set_attn_implementation, model.config._attn_implementation)
            model.set_attn_implementation("eager")
        stack.enter_context(
            torch.random.fork_rng([model.device] if model.device.type == "cuda" else [])
        )
        model.eval()
        yield


def _fingerprint(model: Any) -> str:
    weights = hashlib.sha256()
    for name, value in model.state_dict().items():
        weights.update(name.encode())
        if isinstance(value, Tensor):
            if value.is_meta:
                value = _offloaded(model, name)
            plain = value if type(value) is Tensor else value.dequantize()
            weights.update(
                plain.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
            )
    config = model.config.to_json_string()
    return fingerprint(weights.hexdigest(), config, *adapters.switches(model))


def _offloaded(model: Any, name: str) -> Tensor:
    owner, _, attribute = name.rpartition(".")
    with align_module_device(model.get_submodule(owner), "cpu"):
        return getattr(model.get_submodule(owner), attribute).detach()
