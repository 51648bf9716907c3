"""The commands that run models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ranklaw import api
from ranklaw.analysis.measures.metrics import metrics
from ranklaw.analysis.results import Results
from ranklaw.cli.app import command, numbers, say
from ranklaw.corpus import Corpus
from ranklaw.corpus.catalog import CORPORA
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
    "Hub names (NAME@REVISION), folders, LABEL=MODEL, or a family with a size cap: "
    "pythia:410m, gpt-2, opt, qwen2.5, smollm2, paper."
)


def _text(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Corpus")


def _model(*flags: str, help: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Scoring")


def scoring_options(
    corpus: Annotated[
        list[str] | None,
        _text(
            help="A file, folder or glob, - for stdin, hf:OWNER/NAME, or one of "
            f"{', '.join([DEFAULT_CORPUS, *CORPORA, 'paper'])}. Repeatable."
        ),
    ] = None,
    corpus_name: Annotated[str | None, _text(help="What results call the corpus.")] = None,
    field: Annotated[list[str] | None, _text(help="A field with text. Repeatable.")] = None,
    prompt_field: Annotated[str | None, _text(help="A task's prompt.")] = None,
    answer_field: Annotated[str | None, _text(help="A task's answer. Only it counts.")] = None,
    separator: Annotated[str | None, _text(help=r"Joins fields: \n, or nothing in a task.")] = None,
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
) -> dict[str, Any]:
    corpora = [
        Corpus(
            source,
            name=corpus_name,
            fields=field or (),
            prompt_field=prompt_field,
            answer_field=answer_field,
            separator=separator and separator.replace(r"\n", "\n").replace(r"\t", "\t"),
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
    }


@command(scoring_options)
def run(
    models: Annotated[
        list[str] | None, Argument(help=_MODELS_HELP, show_default=DEFAULT_MODELS)
    ] = None,
    k: Annotated[str, Option("-k", help="Values of k.")] = "1,10,100",
    **options: Any,
) -> list[Results[Any]]:
    """Score, fit the law and write the report."""
    ks = numbers(k, "-k")
    laws = api.run(models or DEFAULT_MODELS, k=ks, **options)
    say(f"Report: {options['out'] / 'report.html'}\n")
    return [laws, metrics(options["out"], min(ks))]


@command(scoring_options)
def score(
    models: Annotated[list[str], Argument(help=_MODELS_HELP)], **options: Any
) -> list[Results[Any]]:
    """Store every token's rank. Finished work is reused."""
    return [api.score(models, **options)]
