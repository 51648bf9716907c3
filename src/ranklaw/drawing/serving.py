"""Figures for choosing what to serve: samplers and quantisations."""

from itertools import product

import numpy as np

from ranklaw.analysis.measures.coverage import Coverage
from ranklaw.analysis.measures.divergence import Divergence
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RATE, columns, model_label, ramp, thinned
from ranklaw.grouping import grouped_by
from ranklaw.results import Results


def sampling_figures(results: Results[Coverage]) -> Figures:
    grid = Grid()
    for (corpus, sampler), rows in grouped_by(results, "corpus", "sampler").items():
        name = sampler.replace("_", "-")
        if panel := grid.panel(
            corpus, f"true tokens that survive {name}", name, f"coverage{RATE}", log_y=False
        ):
            models = grouped_by(sorted(rows, key=lambda row: row.params), "model", "family")
            for model, colour in ramp(thinned(list(models))).items():
                own = models[model]
                panel.plot(
                    *columns(own, "value", "coverage"),
                    "o-",
                    ms=3,
                    color=colour,
                    label=model_label(own[0]),
                )
            if sampler == "top_p":
                panel.set_xscale("linear")
    yield from grid.finish(
        "sampling", "Each sampler on its own, at temperature 1, for up to eight models."
    )


def divergence_figures(results: Results[Divergence]) -> Figures:
    """Quality against file size."""
    grid = Grid()
    for (corpus, base), rows in grouped_by(results, "corpus", "base").items():
        title, x = f"{base.rpartition('/')[2]} on {corpus}", "bytes of weights"
        panels = {
            "kl": grid.panel(title, "KL from it, against file size", x, "nats per token"),
            "top1_agreement": grid.panel(
                title, "the same first choice", x, f"agreement{RATE}", log_y=False
            ),
        }
        colours = ramp(sorted(rows, key=lambda row: row.file_bytes or 0))
        for (name, panel), (row, colour) in product(panels.items(), colours.items()):
            if panel and row.file_bytes and getattr(row, name) > 0:
                value, low, high = np.ravel(columns([row], name, f"{name}_low", f"{name}_high"))
                panel.plot(row.file_bytes, value, "o", color=colour, label=model_label(row))
                panel.vlines(row.file_bytes, low, high, color=colour, lw=0.8)
                if row.quantization and len(rows) <= 10:
                    place = {"xytext": (4, 2), "textcoords": "offset points", "fontsize": 6.5}
                    panel.annotate(row.quantization, (row.file_bytes, value), **place)
                    panel.margins(x=0.2, y=0.12)
    yield from grid.finish("divergence", "Quality against file size.", columns=2)
