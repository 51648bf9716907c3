"""The commands that run models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ranklaw
from ranklaw.cli.app import MEASURE, SERVE, Output, command, numbers, say
from ranklaw.options import (
    DEFAULT_CONTEXT,
    DEFAULT_CORPUS,
    DEFAULT_MODELS,
    DEFAULT_STORE,
    DocumentPer,
    Dtype,
    Fetch,
    Format,
)

_MODELS_HELP = (
    "Hub names (NAME@REVISION), folders, GGUF files, LABEL=MODEL, or a family with a size cap: "
    "pythia:410m, gpt-2, opt, qwen2.5, smollm2, paper."
)


def _text(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Corpus")


def _task(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Task")


def _unescaped(text: str | None) -> str | None:
    return text and text.replace(r"\n", "\n").replace(r"\t", "\t")


def _model(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Scoring")


def scoring_options(
    corpus: Annotated[
        list[str] | None,
        _text(
            help="A file, folder or glob, - for stdin, hf:OWNER/NAME, or one of "
            "pydoc, wikipedia, humaneval, hotpotqa, auslegal, c4, github, paper. Repeatable."
        ),
    ] = None,
    corpus_name: Annotated[str | None, _text(help="What results call the corpus.")] = None,
    field: Annotated[list[str] | None, _text(help="A field with text. Repeatable.")] = None,
    prompt_field: Annotated[str | None, _task(help="A task's prompt.")] = None,
    template: Annotated[str | None, _task(help=r"The prompt from fields: 'Q: {q}\nA:'.")] = None,
    answer_field: Annotated[str | None, _task(help="A task's answer. Only it counts.")] = None,
    choices_field: Annotated[str | None, _task(help="A list of choices.")] = None,
    shots: Annotated[int, _task(help="Solved examples before each prompt.")] = 0,
    chat: Annotated[bool, _task("--chat", help="Use each model's chat template.")] = False,
    separator: Annotated[str | None, _text(help=r"Joins fields, or prompt and answer.")] = None,
    group_field: Annotated[str | None, _text(help="A field to break results down by.")] = None,
    limit: Annotated[
        int | None, _text(help="Score a seeded sample of this many documents.")
    ] = None,
    seed: Annotated[int, _text(help="Of the sample.")] = 42,
    format: Annotated[Format | None, _text(help="Overrides the files' suffixes.")] = None,
    encoding: Annotated[str | None, _text(help="For files not in Unicode: cp1252, say.")] = None,
    document_per: Annotated[DocumentPer, _text(help="How to split text files.")] = "file",
    config: Annotated[str | None, _text(help="A Hub dataset's configuration.")] = None,
    split: Annotated[str | None, _text(help="A Hub dataset's split.")] = None,
    fetch: Annotated[Fetch | None, _text(help="How to get a large Hub dataset.")] = None,
    out: Annotated[Path, Option(help="The store's folder.")] = Path(DEFAULT_STORE),
    context: Annotated[int, _model(help="Tokens per window.")] = DEFAULT_CONTEXT,
    stride: Annotated[int | None, _model(help="Below --context, windows overlap.")] = None,
    truncate: Annotated[
        bool, _model("--truncate", help="First windows only, as in the paper.")
    ] = False,
    dtype: Annotated[Dtype, _model(help="The head always works in float32.")] = "float32",
    plain: Annotated[
        bool, _model("--plain", help="No tuning: the model's own layers and logits.")
    ] = False,
    device: Annotated[str, _model(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    family: Annotated[str | None, _model(help="Fit these models together, by this name.")] = None,
    workers: Annotated[int | None, _model(help="Ray workers, or else CPU threads.")] = None,
    ray: Annotated[str | None, _model(help="A Ray cluster's address, or local.")] = None,
    trust_remote_code: Annotated[
        bool, _model("--trust-remote-code", help="Run a model's own code.")
    ] = False,
    refresh: Annotated[bool, _model("--refresh", help="Redo what lacks today's columns.")] = False,
) -> dict[str, Any]:
    corpora = [
        ranklaw.Corpus(
            source,
            name=corpus_name,
            fields=field or (),
            prompt_field=prompt_field,
            answer_field=answer_field,
            separator=_unescaped(separator),
            template=_unescaped(template),
            choices_field=choices_field,
            shots=shots,
            chat=chat,
            group_field=group_field,
            limit=limit,
            seed=seed,
            format=format,
            encoding=encoding,
            document_per=document_per,
            config=config,
            split=split,
            fetch=fetch,
        )
        for source in corpus or [DEFAULT_CORPUS]
    ]
    return {
        "corpus": corpora,
        "out": out,
        "context": context,
        "stride": stride,
        "truncate": truncate,
        "dtype": dtype,
        "plain": plain,
        "device": device,
        "family": family,
        "workers": workers,
        "ray": ray,
        "trust_remote_code": trust_remote_code,
        "refresh": refresh,
    }


@command(MEASURE, "pythia:160m --corpus notes.jsonl", scoring_options, is_slow=True)
def run(
    models: Annotated[
        list[str] | None, Argument(help=_MODELS_HELP, show_default=DEFAULT_MODELS)
    ] = None,
    k: Annotated[str, Option("-k", help="Values of k.")] = "1,10,100",
    **options: Any,
) -> Output:
    """Score, fit the law and write the report."""
    ks = numbers(k, "-k")
    laws = ranklaw.run(models or DEFAULT_MODELS, k=ks, **options)
    say(f"Report: {options['out'] / 'report.html'}\n")
    return [laws, ranklaw.metrics(options["out"], min(ks))]


@command(MEASURE, "gpt2 ./my-run --corpus notes.jsonl", scoring_options, is_slow=True)
def score(models: Annotated[list[str], Argument(help=_MODELS_HELP)], **options: Any) -> Output:
    """Store every token's rank. Finished work is reused."""
    return [ranklaw.score(models, **options)]


@command(SERVE, "SmolLM2-135M q8.gguf q4.gguf --corpus notes.jsonl", scoring_options, is_slow=True)
def divergence(
    base: Annotated[str, Argument(help="The reference model. On its own: a store to read.")],
    models: Annotated[list[str] | None, Argument(help=_MODELS_HELP)] = None,
    **options: Any,
) -> Output:
    """Exact KL from a base to its quantisations or draft models."""
    return [ranklaw.divergence(base, models or None, **options)]
