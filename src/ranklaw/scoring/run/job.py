"""One model on one sample, and the manifest that describes it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path

from ranklaw.corpus import Sample
from ranklaw.corpus.samples import origin_of
from ranklaw.errors import RanklawError, note
from ranklaw.options.defaults import TEXT_CONTEXT
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.template import DATE
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store import CorpusInfo, Manifest, ModelInfo, Settings
from ranklaw.store.caveats import could_have_leaked, has_mistaken_divergence
from ranklaw.store.columns import SCORES, current_names
from ranklaw.store.manifest import Deployment, fingerprint

_SCORING_VERSION = 4
_LIBRARIES = ("ranklaw", "torch", "transformers", "tokenizers")


@dataclass(frozen=True)
class Job:
    model: ModelInfo
    tokenizer: Tokenizer
    windows: CutSample
    settings: Settings
    is_altered: bool = False  # Adapted, quantised, or handed over in memory.
    on_gpu: bool = False
    refresh: bool = False  # Whether a measurement that lacks today's columns is scored anew.
    base: ModelInfo | None = None
    scores: Collection[str] = SCORES  # The columns that its engine gives.
    is_server: bool = False  # As its engine declares, like the next.
    breaks_ties: bool = False
    deployment: Deployment | None = None
    precision: float | None = None  # That its sample is being grown to.
    extends: Path | None = None  # The measurement of a smaller sample, whose place it takes.

    @property
    def sample(self) -> Sample:
        return self.windows.sample

    @property
    def columns(self) -> tuple[str, ...]:
        features = {
            "choices": self.sample.documents[0].choices,
            "base": self.base,
            "keep_top": self.settings.keep_top,
        }
        return current_names([name for name in features if features[name]], self.scores)

    def __str__(self) -> str:
        return f"{self.model.name} on {self.sample.name}"

    def check_ids(self) -> None:
        """Those of the windows that are cut so far."""
        highest, rows = self.windows.highest_id, self.model.vocab_size
        if highest < rows:
            return
        cause = f"its tokenizer gives the id {highest}. Use the tokenizer that it was trained with"
        if self.sample.has_ids:
            cause = (
                f"{self.sample.name} holds the id {highest}. Check that its own tokenizer made "
                "those ids, and that they have no padding. If a file's are bytes, or wider than "
                "they were taken to be, give --token-dtype"
            )
        raise RanklawError(f"{self.model.name} has {rows} vocabulary entries, but {cause}.")

    def trusts(self, stored: Manifest) -> bool:
        """Whether the code that made `stored` is known to score this model rightly."""
        if self.is_server:
            return False
        is_delicate = self.is_altered or self.settings.dtype != "float32"
        return stored.scoring_version >= 2 or not is_delicate

    def rejects(self, stored: Manifest) -> bool:
        """Whether the code that made `stored` may have gone wrong in any one of its shards."""
        return could_have_leaked(stored) or has_mistaken_divergence(stored)

    def shard_key(self, part: range) -> str:
        """A fingerprint of all that determines the rows of these windows."""
        model, settings = self.model, self.settings
        windows = self.windows.fingerprint(part)
        departures = sorted(settings.departures().items())
        departures += [("base", self.base.weights)] if self.base else []
        departures += [("deployment", str(self.deployment))] if self.deployment else []
        return fingerprint(model.weights, model.tokenizer, settings.dtype, windows, *departures)

    def manifest(self, stored: list[CorpusInfo]) -> Manifest:
        """Without shards, which depend on what the store can supply."""
        sample = self.sample
        template = sample.documents[0].conversation and self.tokenizer.original.chat_template
        corpus = CorpusInfo(
            name=sample.name,
            source=sample.source,
            fields=list(sample.fields),
            seed=sample.seed,
            is_task=sample.is_task,
            documents=len(sample.documents),
            skipped=self.windows.skipped.total(),
            text=sample.fingerprint,
            windows=self.windows.fingerprint(range(len(self.windows))),
            origin=sample.origin,
            prompting=sample.prompting,
            cut_prompts=self.windows.cut_prompts,
            unknown_share=self.windows.unknown_share,
            task_versions=sample.task_versions,
            grading=sample.grader.fingerprint if sample.grader else "",
            chat_template=fingerprint(template) if template else "",
            template_date=str(DATE.date()) if "strftime_now" in str(template) else None,
            unrendered=dict(self.windows.unrendered),
            stretch=1 if sample.token_windows is None else sample.token_windows.stretch,
            precision=self.precision,
        )
        return Manifest(
            model=self.model,
            corpus=replace(corpus, name=_free_name(corpus, stored)),
            settings=self.settings,
            shards=[],
            versions=library_versions(),
            requested=datetime.now(UTC).isoformat(timespec="microseconds"),
            columns=self.columns,
            base=self.base,
            deployment=self.deployment,
            scoring_version=_SCORING_VERSION,
        )


def library_versions() -> dict[str, str]:
    return {library: version(library) for library in _LIBRARIES}


def with_stored_top(job: Job, stored: list[Manifest]) -> Job:
    """A job that keeps fewer top log-probabilities than before would hide those that are stored."""
    kept = [
        other.settings.keep_top
        for other in stored
        if (other.model.weights, other.corpus.origin) == (job.model.weights, job.sample.origin)
        and other.settings.variant == job.settings.variant
    ]
    return replace(
        job, settings=replace(job.settings, keep_top=max([job.settings.keep_top, *kept]))
    )


def settings_to_serve(jobs: Sequence[Job]) -> Settings:
    """What one loaded model needs for all of them. Memory follows the examples, not their limit."""
    context = max(map(_context_needed, jobs))
    keep_top = max(job.settings.keep_top for job in jobs)
    return replace(jobs[0].settings, context=context, stride=context, keep_top=keep_top)


def _context_needed(job: Job) -> int:
    if not job.windows.is_finished:
        return job.settings.context
    return min(job.settings.context, max(job.windows.longest, TEXT_CONTEXT))


def _free_name(corpus: CorpusInfo, existing: list[CorpusInfo]) -> str:
    """Two files called test.jsonl are two corpora, and the later must not hide the earlier."""

    def is_free(name: str) -> bool:
        holders = [other for other in existing if other.name == name]
        return not holders or any(
            other.text == corpus.text
            or (
                other.origin or origin_of(other.source),
                other.fields,
                other.is_task,
                other.prompting,
            )
            == (corpus.origin, corpus.fields, corpus.is_task, corpus.prompting)
            for other in holders
        )

    if is_free(corpus.name):
        return corpus.name
    name = next(filter(is_free, (f"{corpus.name}-{number}" for number in count(2))))
    note(f"The store has another corpus named {corpus.name}, so this one is called {name}.")
    return name
