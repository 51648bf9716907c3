"""The columns that need a token's whole row of logits: divergence, and the largest few."""

from torch import Tensor

from ranklaw.scoring.kernels.portable import Columns, Kernel

_CPU_LOGITS_AT_ONCE, _GPU_LOGITS_AT_ONCE = 1 << 24, 1 << 27
_TOKEN_MULTIPLE = 64


def blocks(tokens: int, vocabulary: int, on_cpu: bool) -> list[slice]:
    """Runs of tokens whose logits may be held at once."""
    budget = _CPU_LOGITS_AT_ONCE if on_cpu else _GPU_LOGITS_AT_ONCE
    size = max(1, budget // vocabulary // _TOKEN_MULTIPLE) * _TOKEN_MULTIPLE
    return [slice(start, start + size) for start in range(0, tokens, size)]


def score_rows(
    kernel: type[Kernel], logits: Tensor, targets: Tensor, base: Tensor | None, keep_top: int
) -> Columns:
    """`base` holds the logits of a model to diverge from."""
    scores = kernel.reduce(logits, targets)
    if keep_top:
        largest = logits.topk(min(keep_top, logits.shape[1])).values
        scores["top_logprobs"] = largest - largest[:, :1] + scores["top_logprob"][:, None]
    if base is None:
        return scores
    # Where one head has more rows than the other, those are left out of its softmax.
    shared = min(base.shape[1], logits.shape[1])
    ours = scores if shared == logits.shape[1] else kernel.reduce(logits[:, :shared], targets)
    theirs = kernel.reduce(base[:, :shared], targets)
    kl, overlap = kernel.compare(
        base[:, :shared], logits[:, :shared], theirs["log_norm"], ours["log_norm"]
    )
    return scores | {
        "kl": kl.clamp(min=0),
        "acceptance": overlap.clamp(max=1),
        "delta_p": ours["logprob"].exp() - theirs["logprob"].exp(),
        "base_p_of_top": _probability(base, theirs["log_norm"], ours["top_token_id"]),
    }


def _probability(logits: Tensor, log_norm: Tensor, ids: Tensor) -> Tensor:
    return (logits.gather(1, ids[:, None])[:, 0] - log_norm).exp()
