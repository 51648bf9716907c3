"""Files, folders, iterables and Hub datasets as a seeded sample of documents."""

from ranklaw.corpus.documents import Document
from ranklaw.corpus.sample import Sample
from ranklaw.corpus.samples import draw_sample, draw_samples
from ranklaw.options.corpus import Corpus

__all__ = ["Corpus", "Document", "Sample", "draw_sample", "draw_samples"]
