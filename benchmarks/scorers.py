"""Each scorer of the benchmarks, loaded once, in float32 on the CPU and at its fastest path."""

import tempfile
from pathlib import Path

import torch
import transformers

from ranklaw.corpus import Corpus, draw_sample
from ranklaw.process_setup import prepare_process
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.store import Settings


class Ranklaw:
    """All that the command does once the model is loaded, writing the store included."""

    def __init__(self, model, context):
        prepare_process()
        self._settings = Settings(context, context, truncate=False, dtype="float32")
        loader = Loader(model, Checkpoint.locate(model), self._settings, trust_remote_code=False)
        self._model, self._tokenizer = loader.preview()
        self._scorer = loader.scorer("cpu")

    def store(self, corpus, folder):
        sample = draw_sample(corpus)
        windows = CutSample(sample, self._tokenizer, self._settings)
        job = Job(self._model, self._tokenizer, windows, self._settings)
        return measure(job, Path(folder), self._scorer.score)

    def score(self, texts, _batch_size):
        with tempfile.TemporaryDirectory() as folder:
            self.store(Corpus(texts), folder)


class LmEval:
    """Through `loglikelihood`, which sorts by length. Its rolling path does not."""

    def __init__(self, model, context):
        from lm_eval.models.huggingface import HFLM

        self.lm = HFLM(model, device="cpu", dtype="float32", max_length=context)

    def loglikelihood(self, pairs, batch_size):
        from lm_eval.api.instance import Instance

        self.lm.batch_size_per_gpu = batch_size
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        return self.lm.loglikelihood(requests, disable_tqdm=True)

    def score(self, texts, batch_size):
        self.loglikelihood([("", text) for text in texts], batch_size)


class PlainLoop:
    """What anyone would write to get ranks and log-probabilities."""

    def __init__(self, model, _context):
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="right")
        self._tokenizer.pad_token = self._tokenizer.eos_token
        self._lm = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)

    @torch.inference_mode()
    def score(self, texts, batch_size):
        texts = sorted(texts, key=len)
        for start in range(0, len(texts), batch_size):
            part = texts[start : start + batch_size]
            plain_scores(
                self._lm, self._tokenizer(part, padding=True, return_tensors="pt").input_ids
            )


def plain_scores(model, ids):
    logits = model(ids[:, :-1], use_cache=False).logits
    own = logits.gather(2, ids[:, 1:, None])
    return (logits >= own).sum(2, dtype=torch.int32), own[..., 0] - logits.logsumexp(2)
