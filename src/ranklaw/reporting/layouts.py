"""Results as tables for people to read, the same in the terminal and on the page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ranklaw.analysis.laws.backtest import Backtest
from ranklaw.analysis.laws.emergence import Emergence, EmergenceLaw
from ranklaw.analysis.laws.fit import Law
from ranklaw.analysis.laws.outlook import Forecast
from ranklaw.analysis.laws.simulation import Simulation
from ranklaw.analysis.laws.sweep import SweepPoint
from ranklaw.analysis.laws.tradeoff import Tradeoff
from ranklaw.analysis.measures.answers import AnswerRate
from ranklaw.analysis.measures.changes import ChangedDocument, ChangedToken
from ranklaw.analysis.measures.compare import Difference
from ranklaw.analysis.measures.inventory import StoreEntry
from ranklaw.analysis.measures.lognormal import RankFit
from ranklaw.analysis.measures.metrics import Metrics
from ranklaw.analysis.results import Results
from ranklaw.printable import printable
from ranklaw.quantities import format_size

MISSING = "–"


@dataclass(frozen=True)
class Column:
    key: str
    header: str
    format: Callable[[Any], str] | str = "{}"
    is_label: bool = False  # A label that is the same in every row moves to the caption.

    def cell(self, record: dict[str, Any]) -> str:
        value, low, high = (record.get(self.key + end) for end in ("", "_low", "_high"))
        if low is None and high is None:
            return self._text(value)
        return f"{self._text(value)} [{self._text(low)}, {self._text(high)}]"

    def _text(self, value: Any) -> str:
        if value is None:
            return MISSING
        return printable(
            self.format.format(value) if isinstance(self.format, str) else self.format(value)
        )


@dataclass(frozen=True)
class Table:
    caption: str
    headers: list[str]
    rows: list[list[str]]
    is_numeric: list[bool]


def tabulate(results: Results[Any], extra: dict[Column, list[Any]] | None = None) -> Table:
    """Values carry their 95% interval in brackets. Columns that say nothing are left out."""
    title, columns = _LAYOUTS[type(results[0])]
    records = results.to_records()
    for column, values in (extra or {}).items():
        columns = [*columns, column]
        for record, value in zip(records, values, strict=True):
            record[column.key] = value
    shown, constants = {}, []
    for column in columns:
        cells = [column.cell(record) for record in records]
        if set(cells) == {MISSING}:
            continue
        if column.is_label and len(set(cells)) == 1:
            constants.append(f"{column.header} {cells[0]}")
        else:
            shown[column] = cells
    return Table(
        caption=f"{title} ({', '.join(constants)})" if constants else title,
        headers=[column.header for column in shown],
        rows=[list(row) for row in zip(*shown.values(), strict=True)],
        is_numeric=[not any(isinstance(r[column.key], str) for r in records) for column in shown],
    )


def _rate(value: float) -> str:
    """Enough digits to tell a rate from 0 and from 1."""
    if 0 < value < 0.001:
        return f"{value:.1e}"
    return f"{value:.5f}" if 0.9995 <= value < 1 else f"{value:.3f}"


def _label(key: str, header: str = "") -> Column:
    return Column(key, header or key, is_label=True)


_LADDER = [_label("corpus"), _label("family")]
_MODEL = [_label("corpus"), Column("model", "model"), Column("params", "S", format_size)]
_QUANTITY = [Column("k", "k"), Column("n", "N"), Column("answer_length", "answer tokens")]
_ALPHA, _R2 = Column("alpha", "α", "{:.3f}"), Column("r2", "R²", "{:.3f}")
_CROSS_ENTROPY = Column("cross_entropy", "cross-entropy", "{:.3f}")
_REACH = Column("extrapolation", "reach", "{:.3g}×")

_LAYOUTS: dict[type, tuple[str, list[Column]]] = {
    Metrics: ("Metrics", [
        *_MODEL, _label("dtype"), Column("group", "group"), Column("position", "position"),
        Column("tokens", "tokens", "{:,}", is_label=True), _label("k"), Column("rbp", "RBP", _rate),
        _CROSS_ENTROPY, Column("perplexity", "perplexity", "{:.4g}"),
        Column("bits_per_byte", "bits/byte", "{:.3f}"),
    ]),
    Law: ("The law", [
        *_LADDER, _label("axis"), _label("models"), Column("metric", "metric"), *_QUANTITY, _ALPHA,
        Column("c", "C", "{:.3g}"), Column("floor", "floor", "{:.3g}"), _R2,
        Column("gap", "α − α(CE)", "{:+.3f}"),
    ]),
    SweepPoint: ("The law at each k", [
        *_LADDER, _label("k_limit", "holds up to k ="), Column("k", "k"), _ALPHA, _R2,
        Column("regime", "regime"),
    ]),
    Tradeoff: ("The law over k", [
        *_MODEL, Column("alpha_k", "α_k", "{:.3f}"), _R2,
        Column("exchange_rate", "α_k / α", "{:.2f}"),
        Column("size_per_doubling", "size worth 2k", "{:.3g}×"),
    ]),
    Emergence: ("N tokens in a row", [
        *_MODEL, _label("k"), Column("n", "N"), Column("successes", "successes", "{:,}"),
        Column("measured", "measured", _rate), Column("independent", "independent", _rate),
        Column("correlated", "correlated", _rate),
    ]),
    EmergenceLaw: ("Emergence over size", [
        *_LADDER, _label("target"), _label("k"), Column("n", "N"), Column("hits", "hits"), _ALPHA,
        Column("c", "C", "{:.3g}"), _R2, Column("params", "S at target", format_size),
        Column("verdict", "verdict"),
    ]),
    RankFit: ("Rank distributions", [
        *_MODEL, Column("verdict", "verdict"), Column("mu", "μ", "{:.1f}"),
        Column("sigma", "σ", "{:.2f}"), Column("gain", "gain, nats", "{:.4f}"),
        Column("neg_log_rbp_error", "−log RBP error", "{:+.0%}"),
        Column("cross_entropy_error", "CE error", "{:+.0%}"),
    ]),
    Simulation: ("Simulated laws", [
        Column("alpha_rbp", "α of RBP", "{:.3f}", is_label=True),
        Column("alpha_cross_entropy", "α of cross-entropy", "{:.3f}", is_label=True),
        Column("params", "S", format_size), Column("mu", "μ", "{:.2f}"),
        Column("sigma", "σ", "{:.2f}"), Column("neg_log_rbp", "−log RBP", "{:.3f}"), _CROSS_ENTROPY,
    ]),
    Forecast: ("Forecast", [
        *_LADDER, _label("method"), _label("target"), _label("axis"), *_QUANTITY,
        Column("size", "size", format_size, is_label=True),
        Column("extrapolation", "reach", "{:.3g}×", is_label=True),
        Column("success", "success", _rate), Column("rbp", "RBP", _rate),
        Column("cross_entropy", "cross-entropy", "{:.3f}", is_label=True), _label("verdict"),
        Column("backtest_error", "backtest error", "{:.1%}"),
    ]),
    Backtest: ("Backtests", [
        *_LADDER, _label("method"), _label("metric"), *_QUANTITY,
        Column("models", "fitted"), _REACH,
        Column("predicted", "predicted loss", "{:.3f}"), Column("measured", "measured", "{:.3f}"),
        Column("error", "error", "{:+.1%}"),
        Column("covered", "covered", lambda covered: "yes" if covered else "no"),
    ]),
    AnswerRate: ("Whole answers in the top k", [
        *_MODEL, _label("k"), Column("answer_length", "answer tokens"),
        Column("examples", "examples", "{:,}"), Column("rate", "rate", _rate),
    ]),
    Difference: ("B against A", [
        _label("corpus"), _label("model_a", "A"), _label("model_b", "B"),
        Column("top1_agreement", "top-1 agreement", "{:.1%}", is_label=True),
        Column("metric", "metric"), Column("k", "k"), Column("a", "of A", "{:.4f}"),
        Column("b", "of B", "{:.4f}"), Column("difference", "B − A", "{:+.4f}"),
    ]),
    ChangedToken: ("Tokens that changed most", [
        _label("corpus"), Column("document_id", "document"),
        Column("preceding_text", "after", lambda text: repr(text[-24:])),
        Column("text", "token", repr), Column("rank_a", "rank A"), Column("rank_b", "rank B"),
        Column("top_text_a", "A chose", repr), Column("top_text_b", "B chose", repr),
        Column("logprob_difference", "Δ log p", "{:+.2f}"),
    ]),
    ChangedDocument: ("Documents that changed most, in bits per byte", [
        _label("corpus"), Column("document_id", "document"),
        Column("bits_per_byte_a", "A", "{:.3f}"), Column("bits_per_byte_b", "B", "{:.3f}"),
        Column("difference", "B − A", "{:+.3f}"),
    ]),
    StoreEntry: ("Measurements", [
        *_MODEL, _label("family"), _label("dtype"), _label("context"), _label("stride"),
        _label("truncate"), _label("documents"), Column("tokens", "tokens", "{:,}"),
        _label("status"), Column("folder", "folder"),
    ]),
}  # fmt: skip
