"""Files, folders, iterables and Hub datasets as a seeded sample of documents."""

from ranklaw.corpus.documents import Document
from ranklaw.corpus.sampling import Sample, draw_sample, draw_samples
from ranklaw.corpus.spec import Corpus
from ranklaw.corpus.spool import Spool

__all__ = ["Corpus", "Document", "Sample", "Spool", "draw_sample", "draw_samples"]
