"""Ranks from logits that a training loop already has. It needs torch and nothing else."""

import torch
from torch import Tensor

from ranklaw.errors import RanklawError, note

IGNORED = -100
_ROWS_AT_ONCE = 128
_TIES_TO_MENTION = 0.01


@torch.no_grad()
def token_ranks(logits: Tensor, labels: Tensor, shift: bool) -> Tensor:
    if logits.shape[:-1] != labels.shape:
        raise RanklawError(
            f"Logits of shape {tuple(logits.shape)} do not fit labels of shape "
            f"{tuple(labels.shape)}. Give logits the labels' shape, plus the vocabulary."
        )
    labels = labels.to(logits.device, torch.int64)
    counts = labels != IGNORED
    if shift:
        counts[..., 0] = False
    if ((labels < 0) | (labels >= logits.shape[-1]))[counts].any():
        raise RanklawError(
            f"A label lies outside the vocabulary of {logits.shape[-1]}. "
            f"Mark positions to ignore with {IGNORED}."
        )
    ranks = torch.full_like(labels, IGNORED)
    tied = 0
    for places in counts.nonzero().split(_ROWS_AT_ONCE):
        *outer, position = places.T
        rows = logits[(*outer, position - int(shift))]
        own = rows.gather(1, labels[(*outer, position)][:, None])
        if not (rows.amax(1).isfinite().all() and own.isfinite().all()):
            raise RanklawError("NaN or infinite logits have no rank. Run the model in float32.")
        ranks[(*outer, position)] = (rows >= own).sum(1)
        tied += int(((rows == own).sum(1) > 1).sum())
    if tied > _TIES_TO_MENTION * int(counts.sum()):
        note(
            "Many labels tie with other tokens, and ties count against the model. Logits of 16 "
            "bits do that, as under autocast. ranklaw.evaluate computes them in float32."
        )
    return ranks
