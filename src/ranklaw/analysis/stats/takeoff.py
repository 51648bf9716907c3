"""Answers can improve much faster than very small models show, though seldom more slowly."""

from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.prediction import Bounded, Prediction, Predictor
from ranklaw.analysis.stats.resampling import Array

_TAKEN_OFF = np.log(3e8)  # By this size.
# A short answer rests on one skill, which may come at once. A long one averages over many.
_FADE_WITH_LENGTH = 0.15


@dataclass(frozen=True)
class MayTakeOff:
    """A law whose interval also allows for that, in the part of a step that lies below 300M."""

    law: Predictor
    largest: float  # The log(size) that it goes on from.
    answer_tokens: float
    takeoff: float  # In log(loss), for answers of one token, over one e-fold of size.

    @property
    def residuals(self) -> Array:
        return self.law.residuals

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        plain = self.law.predict(log_size, log_tokens)
        stretch = (np.minimum(log_size, _TAKEN_OFF) - self.largest).clip(0)
        further = self.takeoff * max(self.answer_tokens, 1) ** -_FADE_WITH_LENGTH * np.sqrt(stretch)
        _, low, high = plain.losses()
        bounds = np.array([low * np.exp(-further), high])
        return Bounded(plain.log_loss, plain.form, plain.scatter, plain.draws, bounds)
