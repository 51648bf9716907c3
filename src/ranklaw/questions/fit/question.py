"""`fit`: its function, and how it is shown."""

from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_STORE, Repeats
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.questions.common.question import Question
from ranklaw.questions.fit.joint import JOINT_LAWS, JointLaw, fit_joint
from ranklaw.questions.fit.over_size import LAWS, Law, fit_series
from ranklaw.results import Results


def fit(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    floor: bool = False,
    n: Counts | None = None,
    answers: bool = False,
    metric: str | None = None,
    joint: bool = False,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    by: str | None = None,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Law] | Results[JointLaw]:
    """Fit the law per corpus, family and k, and for cross-entropy.

    `source` is a store, or a table as a file or DataFrame. The default `k` is 1, 10 and 100 for a
    store, and every k of a table. `floor` adds a loss that no size removes, which takes four sizes.
    With `joint`, the rows are `JointLaw`s.
    """
    if floor and joint:
        raise RanklawError("The joint law has a floor already. Drop --floor.")
    request = Request.of(k, n, answers, metric, joint, axis, repeats, checkpoints, by)
    opened = Source.open(source, where, columns, encoding, axis_table, min_context)
    all_series = load_series(opened, request)
    return fit_joint(all_series) if joint else fit_series(all_series, floor)


FIT = Question(
    fit,
    "runs.csv --joint",
    [Flag("floor", bool, "Add a loss that no size removes.")],
    [
        LAWS,
        JOINT_LAWS,
    ],
)
