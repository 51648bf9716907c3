"""A GPT that owes nothing to transformers, with the habits of nanoGPT, for tests."""

import torch
from torch import nn


class SmallGpt(nn.Module):
    def __init__(self, vocabulary=400, width=16, context=64, dropout=0.1):
        super().__init__()
        self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.block = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout, batch_first=True)
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.is_causal = True

    def logits(self, ids):
        length = ids.shape[1]
        hidden = self.tokens(ids) + self.places(torch.arange(length))
        mask = torch.ones(length, length, dtype=torch.bool).triu(1) if self.is_causal else None
        return self.head(self.block(hidden, mask))

    def forward(self, ids, targets=None):
        logits = self.logits(ids)
        if targets is None:
            return logits[:, -1:], None
        return logits, nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
