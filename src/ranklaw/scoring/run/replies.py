"""A measurement's tokens, summed up as lm-eval's models reply to each request."""

from ranklaw.corpus.grading import Replies, Reply
from ranklaw.store import Measurement


def replies_of(measurement: Measurement) -> Replies:
    stored = measurement.manifest.columns
    optional = [name for name in ("choice", "top_token_id") if name in stored]
    replies: dict[tuple[int, int], Reply] = {}
    for table in measurement.read(["document", "logprob", "rank", "token_id", *optional]):
        rows = table.to_pandas()
        # At a tie, greedy decoding still chooses one token.
        is_first = (
            rows.top_token_id == rows.token_id if "top_token_id" in stored else rows["rank"] == 1
        )
        rows = rows.assign(logprob=rows.logprob.astype(float), is_first=is_first)
        requests = rows.assign(choice=rows.get("choice", 0)).groupby(["document", "choice"])
        for key, logprob, is_greedy in requests.agg(
            {"logprob": "sum", "is_first": "all"}
        ).itertuples():
            earlier, was_greedy = replies.get(key, (0.0, True))  # A request may span tables.
            replies[key] = earlier + logprob, was_greedy and is_greedy
    return replies
