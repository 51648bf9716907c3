"""Which columns each kind of row shows, and what their headers mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ranklaw.analysis.laws.fitting.joint import JointLaw
from ranklaw.analysis.laws.fitting.over_size import Law
from ranklaw.analysis.laws.fitting.simulation import Simulation
from ranklaw.analysis.laws.fitting.sweep import SweepPoint
from ranklaw.analysis.laws.fitting.tradeoff import Tradeoff
from ranklaw.analysis.laws.forecasting.backtest import Backtest
from ranklaw.analysis.laws.forecasting.emergence import Emergence, EmergenceLaw
from ranklaw.analysis.laws.forecasting.forecaster import Forecast
from ranklaw.analysis.laws.forecasting.surface import SurfacePoint
from ranklaw.analysis.measures.answers import AnswerRate
from ranklaw.analysis.measures.changes import ChangedDocument, ChangedToken
from ranklaw.analysis.measures.choices import ChoiceAccuracy
from ranklaw.analysis.measures.compare import Difference
from ranklaw.analysis.measures.divergence import Divergence
from ranklaw.analysis.measures.drafts import Draft
from ranklaw.analysis.measures.inventory import StoreEntry
from ranklaw.analysis.measures.lognormal import RankFit
from ranklaw.analysis.measures.metrics import Metrics
from ranklaw.analysis.measures.sampling import Coverage
from ranklaw.printable import printable
from ranklaw.quantities import format_rate, format_size

MISSING = "–"


@dataclass(frozen=True)
class Column:
    key: str
    header: str
    format: Callable[[Any], str] | str = "{}"
    meaning: str = ""
    is_key: bool = False  # It says what the row is of. Keys and labels come first.
    is_label: bool = False  # A key that moves to the caption if it is the same in every row.
    is_bare: bool = False  # Without its interval, to save room.

    def cell(self, record: dict[str, Any]) -> str:
        value, low, high = (record.get(self.key + end) for end in ("", "_low", "_high"))
        if self.is_bare or (low is None and high is None):
            return self._text(value)
        return f"{self._text(value)} [{self._text(low)}, {self._text(high)}]"

    def _text(self, value: Any) -> str:
        if value is None:
            return MISSING
        text = self.format.format(value) if isinstance(self.format, str) else self.format(value)
        return printable(text)


def _label(key: str, header: str = "", format: Any = "{}") -> Column:
    return Column(key, header or key, format, is_label=True)


def _key(key: str, header: str = "", format: Any = "{}") -> Column:
    return Column(key, header or key, format, is_key=True)


def _yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


def _unless_plain(verdict: str) -> str:
    """The reach says more than either of these words."""
    return MISSING if verdict in ("interpolation", "extrapolation") else verdict


_LADDER = [_label("corpus"), _label("family")]
_NAME = [_label("corpus"), _key("model"), _key("quantization", "quantised")]
_AXIS = _label(
    "axis", "over", lambda axis: "non-embedding parameters" if axis == "params" else axis
)
_QUANTITY = [_key("k"), _key("n", "N"), _key("answer_length", "answer tokens")]
_S = Column("params", "S", format_size, "parameters, without embeddings")
_RBP = Column("rbp", "RBP", format_rate, "the share of true tokens in the top k")
_ALPHA = Column("alpha", "α", "{:.3f}", "the loss, −log RBP or cross-entropy, falls as size^−α")
_R2 = Column("r2", "R²", "{:.3f}")
_CROSS_ENTROPY = Column("cross_entropy", "cross-entropy", "{:.3f}")
_BITS = Column("bits_per_byte", "bits/byte", "{:.3f}")
_TOKENS = Column("training_tokens", "training tokens", format_size)
_REACH = Column("extrapolation", "reach", "{:,.3g}×", "the size over the largest that was fitted")

LAYOUTS: dict[type, tuple[str, list[Column]]] = {
    Metrics: ("Metrics", [
        *_NAME, _label("dtype"), _key("group"), _key("position"), _label("k"),
        _label("tokens", format="{:,}"), _S, _RBP, _CROSS_ENTROPY, _BITS,
        Column("perplexity", "perplexity", "{:.4g}", is_bare=True),
    ]),
    Law: ("The law", [
        *_LADDER, _AXIS, _label("models"), _key("metric"), *_QUANTITY, _ALPHA,
        Column("c", "C", "{:.3g}"), Column("floor", "floor", "{:.3g}"), _R2,
        Column("gap", "α − α(CE)", "{:+.3f}", "α less the exponent of cross-entropy"),
    ]),
    JointLaw: ("loss = floor + A / size^α + B / tokens^β", [
        *_LADDER, _AXIS, _label("models", "runs"), _label("metric"), *_QUANTITY,
        Column("floor", "floor", "{:.3f}"), Column("a", "A", "{:.3g}"),
        Column("alpha", "α", "{:.3f}"), Column("b", "B", "{:.3g}"), Column("beta", "β", "{:.3f}"),
        _R2,
    ]),
    SweepPoint: ("The law at each k", [
        *_LADDER, _key("k"), _ALPHA, _R2, Column("regime", "regime"),
    ]),
    SurfacePoint: ("Exponents from one surface RBP(S, k)", [
        *_LADDER, _key("metric"), _key("k"), _ALPHA,
        Column("alpha_predicted", "implied α", "{:.3f}"),
        Column("holds", "law holds", _yes_or_no),
        Column("holds_predicted", "should hold", _yes_or_no, "20 misses are still expected"),
        Column("backtest_error", "surface error", "{:.1%}", "in predicting the largest model"),
        Column("calibrated_error", "forecast error", "{:.1%}"),
    ]),
    Tradeoff: ("The law over k", [
        _label("corpus"), _key("model"), _S,
        Column("alpha_k", "α_k", "{:.3f}", "−log RBP falls as k^−α_k"), _R2,
        Column("exchange_rate", "α_k / α", "{:.2f}"),
        Column("size_per_doubling", "2k is worth", "{:.3g}×", "this much more size"),
    ]),
    Emergence: ("N tokens in a row", [
        *_NAME, _label("k"), _key("n", "N"), Column("successes", "successes", "{:,}"),
        Column("measured", "measured", format_rate),
        Column("independent", "independent", format_rate, "RBP^N, as in the paper"),
        Column("correlated", "correlated", format_rate, "from easy and hard stretches of text"),
    ]),
    EmergenceLaw: ("Emergence over size", [
        *_LADDER, _label("target"), _label("k"), _key("n", "N"), _key("hits"),
        replace(_ALPHA, meaning="−log success = C · S^−α"), Column("c", "C", "{:.3g}"), _R2,
        replace(_S, header="S at target"), Column("verdict", "verdict", _unless_plain),
    ]),
    RankFit: ("Rank distributions", [
        *_NAME, _label("form"),
        Column("verdict", "fit", lambda v: MISSING if v == "lognormal" else v),
        Column("mu", "μ", "{:.2f}"), Column("sigma", "σ", "{:.2f}"),
        Column("shift", "shift", "{:.2f}", is_bare=True),
        Column("neg_log_rbp_error", "k = 1", "{:+.1%}", "the error in −log RBP there"),
        Column("error_up_to_10", "k ≤ 10", "{:+.1%}"), Column("error_at_100", "k = 100", "{:+.1%}"),
        Column("cross_entropy_error", "CE", "{:+.0%}", "the entropy's error as cross-entropy"),
    ]),
    Simulation: ("Simulated losses", [
        _S, Column("mu", "μ", "{:.2f}"), Column("sigma", "σ", "{:.2f}"),
        Column("neg_log_rbp", "−log RBP", "{:.3f}"), _CROSS_ENTROPY,
    ]),
    Forecast: ("Forecast", [
        *_LADDER, _AXIS, _label("method"), _label("target"), _label("versus"), *_QUANTITY,
        Column("size", "size", format_size), _TOKENS,
        Column("compute", "FLOPs", "{:.2g}", "6 × size × training tokens"),
        Column("success", "success", format_rate), _RBP, _CROSS_ENTROPY, _BITS,
        Column("difference", "difference", "{:+.3f}", "this family's loss less the other's"),
        Column("standing", "standing"), Column("crossover", "cross at", format_size),
        _REACH, Column("verdict", "verdict", _unless_plain),
        Column("backtest_error", "backtest", "{:.1%}", "the mean error in the loss, on your runs"),
    ]),
    Backtest: ("Backtests", [
        *_LADDER, _label("method"), _label("metric"), *_QUANTITY, _key("models", "fitted"),
        _TOKENS, _REACH, Column("predicted", "predicted loss", "{:.3f}"),
        Column("measured", "measured", "{:.3f}"), Column("error", "error", "{:+.1%}"),
        Column("covered", "covered", _yes_or_no),
    ]),
    AnswerRate: ("Whole answers in the top k", [
        *_NAME, _label("k"), _key("answer_length", "answer tokens"),
        Column("examples", "examples", "{:,}"), Column("rate", "rate", format_rate),
        Column("answer_perplexity", "perplexity", "{:.4g}",
               "per answer, as in lm-eval", is_bare=True),
    ]),
    ChoiceAccuracy: ("Multiple choice", [
        *_NAME, _label("examples"), _label("chance", format=format_rate), _S,
        Column("accuracy", "accuracy", format_rate),
        Column("accuracy_norm", "normalised", format_rate, "by each choice's characters"),
    ]),
    Coverage: ("True tokens that survive", [
        *_NAME, _label("temperature", format="{:g}"), _label("target"), _key("sampler"),
        Column("value", "setting", "{:.6g}"), Column("coverage", "coverage", format_rate),
    ]),
    Divergence: ("Divergence", [
        _label("base"), *_NAME, _label("tokens", format="{:,}"),
        Column("file_bytes", "MB", lambda size: f"{size / 1e6:,.0f}"),
        Column("kl", "KL", "{:.3g}", "from the base, in nats per token"),
        Column("top1_agreement", "same top", format_rate),
        Column("acceptance", "accepted", format_rate, "of drafts in speculative sampling"),
        Column("kl_median", "KL median", "{:.3g}"), Column("kl_p99", "KL p99", "{:.3g}"),
        Column("kl_max", "KL max", "{:.3g}"),
        Column("delta_p_rms", "RMS Δp", format_rate, "the change in the true token's probability"),
    ]),
    Draft: ("Drafts, estimated on this text", [
        _label("base"), *_NAME,
        Column("cost", "cost", "{:.2f}", "of a step, as a share of the base's"),
        Column("length", "best length"), Column("tokens_per_step", "tokens a step", "{:.2f}"),
        Column("speedup", "speed-up", "{:.2f}"),
    ]),
    Difference: ("B against A", [
        _label("corpus"), _label("model_a", "A"), _label("quantization_a", "A quantised"),
        _label("model_b", "B"), _label("quantization_b", "B quantised"), _key("metric"), _key("k"),
        Column("a", "A", "{:.4f}"), Column("b", "B", "{:.4f}"),
        Column("difference", "B − A", "{:+.4f}"), Column("verdict", "B is"),
        Column("text_needed", "needs", "{:,.2g}×", "so many times the text would settle it"),
    ]),
    ChangedToken: ("Tokens that changed most", [
        _label("corpus"), _key("document_id", "document"),
        Column("preceding_text", "after", lambda text: repr(text[-12:])),
        Column("text", "token", repr), Column("rank_a", "A", meaning="its rank under A"),
        Column("rank_b", "B"),
        Column("top_text_a", "A chose", repr), Column("top_text_b", "B chose", repr),
        Column("logprob_difference", "Δ log p", "{:+.2f}"),
    ]),
    ChangedDocument: ("Documents that changed most, in bits per byte", [
        _label("corpus"), _key("document_id", "document"),
        Column("bits_per_byte_a", "A", "{:.3f}"), Column("bits_per_byte_b", "B", "{:.3f}"),
        Column("difference", "B − A", "{:+.3f}"),
    ]),
    StoreEntry: ("Measurements", [
        *_NAME, _label("base"), _label("family"), _label("dtype"), _label("context"),
        _label("stride"), _label("truncate", format=_yes_or_no), _label("documents"),
        _label("status"), _S, _TOKENS, Column("tokens", "tokens", "{:,}"),
        Column("folder", "folder ends in", lambda folder: folder.rpartition("--")[2]),
    ]),
}  # fmt: skip
