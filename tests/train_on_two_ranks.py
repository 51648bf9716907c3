"""One of two ranks: trains with the callback and without, and writes down what it did."""

import json
import os
import sys
from pathlib import Path

import torch

import ranklaw
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.run import plan
from support import TEXTS
from test_callback import trainer_for
from tiny import tiny_tokenizer

meeting = Path(sys.argv[1], "meeting")
# They meet through a file, since torch's own server would listen on every address.
torch.distributed.init_process_group(
    "gloo", f"file://{meeting}", world_size=2, rank=int(os.environ["RANK"])
)
plan.MAX_SHARD_TOKENS = 200
scored, score = [], Scorer.score


def counting(scorer, shards):
    for scores in score(scorer, shards):
        scored.append(len(scores["rank"]))
        yield scores


def trained(folder, *callbacks):
    trainer = trainer_for(folder / "run", *callbacks)
    if is_sharded := folder.name == "fsdp":  # The Trainer itself shards only on accelerators.
        from torch.distributed.fsdp import fully_shard

        mesh = torch.distributed.init_device_mesh("cpu", (2,))
        for module in (*trainer.model.model.layers, trainer.model):
            fully_shard(module, mesh=mesh)
        trainer.accelerator.prepare_model = lambda model, **_: model
    trainer.train()
    weights = trainer.model.state_dict().items()
    return trainer, {name: w.full_tensor() if is_sharded else w for name, w in weights}


def record(folder):
    scored.clear()
    _, undisturbed = trained(folder)
    trainer, weights = trained(
        folder, ranklaw.TrainerCallback(TEXTS, folder / "store", 10, every=2)
    )
    torch.testing.assert_close(weights, undisturbed, rtol=0, atol=0)
    found = {"tokens": sum(scored), "log": trainer.state.log_history}
    (row,) = ranklaw.evaluate(trainer.model, tiny_tokenizer(), TEXTS, 10)
    found["evaluated"] = row.cross_entropy
    (folder / f"rank{torch.distributed.get_rank()}.json").write_text(json.dumps(found))
    if torch.distributed.get_rank() == 0:
        torch.save(weights, folder / "weights.pt")
    torch.distributed.barrier()


Scorer.score = counting
for strategy in "ddp", "fsdp":
    record(meeting.with_name(strategy))
