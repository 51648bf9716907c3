"""The layouts in which tools export results. Any other file is read as a plain table."""

from ranklaw.tables.layouts import chart, lm_eval, long, tensorboard, trainer

LAYOUTS = [lm_eval.LAYOUT, trainer.LAYOUT, chart.LAYOUT, tensorboard.LAYOUT, long.LAYOUT]
