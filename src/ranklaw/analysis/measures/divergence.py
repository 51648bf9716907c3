"""How far a model's whole distribution is from a base's, on average and at worst."""

from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.resampling import bounded, positive_ratio, ratio, share
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.quantiles import quantiles
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.breakdowns import OfAPart
from ranklaw.errors import NotApplicableError
from ranklaw.results import Results

COLUMNS = ("kl", "acceptance", "logprob", "base_logprob", "top_token_id", "base_top_token_id")


@dataclass(frozen=True, kw_only=True)
class Divergence(OfAPart):
    """p is the base's distribution of the next token, and q the model's."""

    base: str
    model: str
    corpus: str
    tokens: int
    kl: float  # Σ p · log(p / q), in nats.
    kl_low: float | None
    kl_high: float | None
    kl_median: float
    kl_p99: float
    kl_max: float
    delta_p: float  # q − p of the true token.
    delta_p_low: float | None
    delta_p_high: float | None
    delta_p_rms: float
    delta_p_rms_low: float | None
    delta_p_rms_high: float | None
    top1_agreement: float
    top1_agreement_low: float | None
    top1_agreement_high: float | None
    acceptance: float  # Σ min(p, q): how often speculative sampling keeps the model's draft.
    acceptance_low: float | None
    acceptance_high: float | None
    quantization: str | None
    file_bytes: int | None
    engine: str  # What ran the model.
    dtype: str = "float32"
    context: int | None  # None where every example was read whole.
    deployment: str | None


def divergences(views: list[View], by: str | None) -> Results[Divergence]:
    return Results(map(_row, split(views, by)))


def views_with_base(store: Source) -> list[View]:
    views = [view for view in store.views(every_base=True) if view.manifest.base]
    if not views:
        raise NotApplicableError(
            f"{store} holds no divergence. Run `ranklaw divergence BASE MODEL`."
        )
    return views


def _row(view: View) -> Divergence:
    manifest, sums = view.manifest, np.zeros((6, view.units))
    assert manifest.base
    is_stored = "delta_p" in manifest.columns
    columns = [*COLUMNS, "delta_p"] if is_stored else COLUMNS
    for chunk in view.read(*columns):
        ours, theirs = (np.exp(chunk[name].astype(float)) for name in ("logprob", "base_logprob"))
        change = chunk["delta_p"].astype(float) if is_stored else ours - theirs
        agrees = chunk["top_token_id"] == chunk["base_top_token_id"]
        values = None, chunk["kl"], change, change**2, agrees, chunk["acceptance"]
        sums += [view.total(chunk["unit"], value) for value in values]
    tokens, kl, change, squares, agreeing, accepted = sums
    square = positive_ratio(squares, tokens)
    median, p99, most = quantiles(
        lambda: (chunk["kl"] for chunk in view.read("kl")), [0.5, 0.99, 1]
    )
    rms = np.sqrt(np.array([square.value, *square.interval()], dtype=float))
    return Divergence(
        base=manifest.base.name,
        model=manifest.model.name,
        corpus=manifest.corpus.name,
        tokens=int(tokens.sum()),
        **positive_ratio(kl, tokens).keyed("kl"),
        kl_median=median,
        kl_p99=p99,
        kl_max=most,
        **ratio(change, tokens).keyed("delta_p"),
        **bounded("delta_p_rms", rms[0], rms[1:]),
        **share(agreeing, tokens).keyed("top1_agreement"),
        **share(accepted, tokens).keyed("acceptance"),
        quantization=manifest.model.quantization,
        file_bytes=manifest.model.file_bytes,
        engine=manifest.settings.engine,
        deployment=view.names["deployment"],
        context=manifest.context,
        dtype=manifest.settings.dtype,
        **view.part,
    )
