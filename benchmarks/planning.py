"""The backtests of planning a real run, which calibration.py runs on the tables beside runs.csv."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.interpolate import griddata

import ranklaw
from ranklaw.analysis.laws.methods import CALIBRATED
from ranklaw.analysis.laws.progress import runs_in_progress
from ranklaw.analysis.laws.schedules import PLANNED, scheduled, up_to
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.annealing import AnnealingCalibration
from ranklaw.analysis.views.source import Source
from ranklaw.questions.backtest import backtests_of

ALPHAS, GAINS, SPREADS = [0.45, 0.55], [0.04, 0.05, 0.06], [0.2, 0.3, 0.4]
SHARES = (0.2, 0.3, 0.5)
SETTINGS = ["learning_rate", "batch_size"]


def histories(shared):
    """Each source's finished runs. OLMo's ten other test sets are never tuned on."""
    olmo = shared / "results" / "olmo-histories"
    sources = {
        "schedules": Source.open(shared / "ladders" / "schedules.csv"),
        "OLMo": Source.open(olmo, columns={"cross_entropy": "eval/*-validation/CrossEntropyLoss"}),
    }
    for source, opened in sources.items():
        for series in runs_in_progress(opened, Request(axis="step")):
            yield (
                ("other text" if source == "OLMo" and series.corpus != "c4_en" else source),
                series,
            )


def run_ends(runs, calibration, knows):
    """`knows` is the whole plan, the rates so far, or nothing."""
    rows, known = [], replace(CALIBRATED, annealing=calibration)
    for (source, series), share in product(runs, SHARES):
        rates, end = series.points[-1].schedule, series.points[-1].size
        schedules = {PLANNED: rates}
        if knows != "plan":
            last = series.up_to(share * end).points[-1]
            last = replace(last, schedule=up_to(rates, last.size) if knows == "past" else None)
            schedules = scheduled(replace(series, points=[last]), end, None).schedules
        tests = list(backtests_of(replace(series, schedules=schedules), "calibrated", known))
        test = min(tests, key=lambda test: abs(1 / test.extrapolation - share))
        width = np.log(test.predicted_high / test.predicted_low) / 2
        rows.append((source, abs(test.error), test.covered, width))
    return pd.DataFrame(rows, columns=["source", "error", "covered", "width"])


def tuned(runs):
    """The constants with the least error, then the least spread that covers all."""

    def error(constants):
        tests = run_ends(runs, AnnealingCalibration(*constants, 0), "plan")
        return tests.groupby("source").error.mean().mean()

    constants = min(product(ALPHAS, GAINS), key=error)
    calibrations = [AnnealingCalibration(*constants, spread) for spread in SPREADS]
    covering = (c for c in calibrations if run_ends(runs, c, "plan").covered.all())
    return next(covering, calibrations[-1])


def print_run_ends(shared):
    runs = list(histories(shared))
    of = {name: [run for run in runs if run[0] == name] for name, _ in runs}
    held_out = {"schedules": tuned(of["OLMo"]), "OLMo": tuned(of["schedules"])}
    print("\n| Runs | Known | Backtests | Mean error | Coverage | Median half-width |")
    print("| --- " * 6 + "|")
    for knows in "plan", "past", "nothing":
        both = pd.concat(run_ends(of[name], held_out[name], knows) for name in held_out)
        other = run_ends(of["other text"], CALIBRATED.annealing, knows)
        for title, tests in ("Both sources", both), ("OLMo on other text", other):
            figures = len(tests), tests.error.mean(), tests.covered.mean(), tests.width.median()
            print("| {} | {} | {} | {:.2%} | {:.0%} | {:.3f} |".format(title, knows, *figures))
    print(f"\nTuned on both: {tuned(of['schedules'] + of['OLMo'])}. Held out: {held_out}")


def loss_given_up(sweep, small, large):
    """At the settings that are forecast from `small`, by interpolating each sweep of `large`."""
    shares = []
    for (size, tokens), runs in sweep.query(large).groupby(["params", "training_tokens"]):
        (row,) = ranklaw.forecast(sweep.query(small), size=size, training_tokens=tokens)
        picked = np.log([[row.learning_rate, row.batch_size]])
        loss = griddata(np.log(runs[SETTINGS]), runs.cross_entropy, picked)[0]
        shares.append(loss / runs.cross_entropy.min() - 1)
    return np.mean(shares)


def experts_error(runs):
    largest = runs[runs.params == runs.params.max()]
    rows = ranklaw.forecast(runs.drop(largest.index), size=largest.params.iloc[0])
    forecast = {int(row.family.partition("=")[2]): row.cross_entropy for row in rows}
    return (largest.experts.map(forecast) / largest.cross_entropy - 1).abs().mean()


def delphi_error(runs):
    """The worst of its three large runs, from the seven small ones."""
    budgets = runs.get("compute", 6 * runs.params * runs.training_tokens)
    rows = [ranklaw.forecast(runs[:7], compute=budget)[0] for budget in budgets[7:]]
    return (np.array([row.bits_per_byte for row in rows]) / runs.bits_per_byte[7:] - 1).abs().max()


def in_step_backtests(runs, dropped):
    """Each set of published runs with one number of tokens per parameter, and four sizes."""
    finished = runs[runs.regime.isin(["grid", "fixed_ratio"])]
    ratios = np.log(finished.training_tokens / finished.total_params).round(1)
    for (source, *_), ladder in finished.groupby(["source", "family", "corpus", ratios]):
        if ladder.params.is_unique and len(ladder) > 3 and np.ptp(np.log(ladder.params)) > 2:
            tests = ranklaw.backtest(ladder.drop(columns=dropped))
            yield tests.to_frame().assign(source=source)


def main(shared, runs):
    print_run_ends(shared)
    sweep, experts, delphi = (
        pd.read_csv(shared / "ladders" / f"{name}.csv") for name in ("sweep", "experts", "delphi")
    )
    small, large = (
        "params < 2.7e8 and training_tokens <= 2e10",
        "params > 1e9 or training_tokens >= 1e11",
    )
    print(f"The settings from a sweep give up {loss_given_up(sweep, small, large):.2%} of loss.")
    print(f"With a family for each number of experts, they err by {experts_error(experts):.2%}.")
    errors = delphi_error(delphi), delphi_error(delphi.drop(columns="compute"))
    print("Delphi errs by at most {:.2%}, or by {:.2%} without its compute.".format(*errors))
    for title, dropped in ("Along compute", []), ("Over size alone", ["training_tokens"]):
        tests = pd.concat(in_step_backtests(runs, dropped))
        by_source = tests[["error", "covered"]].abs().groupby(tests.source).mean()
        error, coverage = by_source.mean()
        print(f"{title}, {len(tests)} backtests err by {error:.2%}, and cover {coverage:.0%}.")
