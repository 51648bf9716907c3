"""Finds the measurements that a user means by a folder or a model's name."""

from pathlib import Path

from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.errors import RanklawError, collected_notes, listing, note
from ranklaw.models.catalog import expand_models
from ranklaw.options.defaults import DEFAULT_ENGINE
from ranklaw.options.reading import Store
from ranklaw.scoring.engines import ENGINES, engine_of_file
from ranklaw.scoring.engines.sources import VARIANTS
from ranklaw.store.listing import holds_measurements


def select(target: Store | Source, store: Source, corpus: str | None) -> list[View]:
    """`target` is a store, one measurement's folder, or `MODEL[:DTYPE]` within `store`."""
    if isinstance(target, Source) or holds_measurements(Path(target)):
        views = Source.open_store(
            target, store.reading.conditions, store.reading.min_context
        ).views()
    else:
        with collected_notes() as notes:
            everything = store.views()
        for message in notes:  # What else the store lacks has no bearing on this model.
            about = getattr(message, "about", "")
            note(message if Path(target).name in message else str(message), about)
        if not (views := named(everything, str(target))):
            names = ", ".join(dict.fromkeys(view.manifest.spelling for view in everything))
            filtered = " that meets --where" if store.reading.conditions else ""
            raise RanklawError(
                f"{target} is neither a store nor a model{filtered} in {store}, which has: "
                f"{names}. Name one of those, or another --store."
            )
    corpora = sorted({view.names["corpus"] for view in views})
    if corpus is not None and corpus not in corpora and Path(corpus).stem in corpora:
        corpus = Path(corpus).stem  # A study names it by its file.
    if corpus is not None and corpus not in corpora:
        raise RanklawError(f"{target} was not scored on {corpus}. Choose {' or '.join(corpora)}.")
    return [view for view in views if corpus in (None, view.names["corpus"])]


def named(views: list[View], target: str) -> list[View]:
    if by_folder := [view for view in views if view.measurement.folder.name == target]:
        return by_folder
    name, _, variant = target.rpartition(":")
    if variant not in VARIANTS:
        name, variant = target, ""
    spellings = {name, str(Path(name))}
    known = list(dict.fromkeys(view.names["model"] for view in views))
    if spellings.isdisjoint(known):
        # Any model also goes by its name without the owner or the folder, in any letter case.
        short = [model for model in known if Path(model).name.lower() == name.lower()]
        spellings = set(short or expand_models(name))
    if len(meant := [model for model in known if model in spellings]) > 1:
        raise RanklawError(f"{target} names several models: {listing(meant)}. Name one of them.")
    found = [view for view in views if view.names["model"] in spellings]
    if variant in ENGINES:
        return _last_deployed([view for view in found if view.names["engine"] == variant])
    chosen = [view for view in found if view.manifest.settings.variant == (variant or "float32")]
    if variant:
        return chosen
    # A bare name means the model as `score` would run it.
    owned = [view for view in found if _ran_in_its_files_engine(view)]
    usual = [view for view in found if view.names["engine"] == DEFAULT_ENGINE]
    return _last_deployed(owned or chosen or usual or found)


def _ran_in_its_files_engine(view: View) -> bool:
    owner = engine_of_file(view.manifest.model.source)
    return owner is not None and owner.name == view.names["engine"]


def _last_deployed(views: list[View]) -> list[View]:
    """Of those that differ only in their deployment. The others go by their folders."""
    in_order = sorted(views, key=lambda view: view.manifest.requested)
    last = {(v.names["corpus"], v.manifest.conditions): v.names["deployment"] for v in in_order}
    return [
        v for v in views if v.names["deployment"] == last[v.names["corpus"], v.manifest.conditions]
    ]
