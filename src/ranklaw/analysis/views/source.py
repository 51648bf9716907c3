"""What a question is put to: a store or a table, read once and seen through one filter."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ranklaw.analysis.views.current import one_per_model, views_of
from ranklaw.analysis.views.entries import StoreEntry, entry
from ranklaw.analysis.views.view import View, decoded_once
from ranklaw.cache import Cache
from ranklaw.conditions import Where, conditions_of
from ranklaw.errors import NothingSelectedError, RanklawError
from ranklaw.options.reading import Columns, Reading, Store, StoreOrTable
from ranklaw.results import Traced
from ranklaw.store import Measurement, all_measurements, current_measurements
from ranklaw.store.caveats import note_caveats
from ranklaw.store.listing import is_store, latest
from ranklaw.tables.roles import NAMES, ROLES

if TYPE_CHECKING:  # Tables need pandas, which would slow every question to a store.
    from ranklaw.tables.axes import AxisTable
    from ranklaw.tables.table import Table

Item = TypeVar("Item")


@dataclass(frozen=True)
class Source:
    location: Any
    is_store: bool
    reading: Reading
    is_asked_often: bool = False  # Its shards are then decoded once, into temporary files.
    cache: Cache = field(default_factory=Cache)

    @classmethod
    def open(
        cls,
        location: "StoreOrTable | Source",
        where: Where = (),
        columns: Columns | None = None,
        encoding: str | None = None,
        axis_table: "StoreOrTable | None" = None,
        min_context: int = 0,
    ) -> "Source":
        """One that is open already gets this filter, and keeps all that it has read."""
        if isinstance(location, Source):
            return location.meeting(where).from_context(min_context)
        headers = {role: str(header) for role, header in (columns or {}).items()}
        reading = Reading(conditions_of(where), headers, encoding, axis_table)
        source = cls(location, is_store(location), reading)
        if source.is_store and axis_table is None and (columns or encoding):
            raise RanklawError(
                f"{'--column' if columns else '--encoding'} is for a table, not a store. Drop it, "
                "or add --axis-table."
            )
        if encoding and not any(isinstance(one, str | PathLike) for one in (location, axis_table)):
            raise RanklawError("encoding is for a file, and this table is in memory. Drop it.")
        return source.from_context(min_context)

    @classmethod
    def open_store(
        cls, store: "Store | Source", where: Where = (), min_context: int = 0
    ) -> "Source":
        if isinstance(store, Source):
            return store.meeting(where).from_context(min_context)
        if not isinstance(store, str | PathLike):
            raise RanklawError(f"This {type(store).__name__} is no store. Give a store's folder.")
        return cls(store, True, Reading(conditions_of(where))).from_context(min_context)

    def __str__(self) -> str:
        return str(self.location) if isinstance(self.location, str | PathLike) else "TABLE"

    def meeting(self, where: Where) -> "Source":
        return replace(self, reading=replace(self.reading, conditions=conditions_of(where)))

    def from_context(self, min_context: int) -> "Source":
        """Without the tokens that were predicted from fewer."""
        if min_context and not self.is_store:
            raise RanklawError(
                "--min-context needs a store's tokens, and this is a table. Drop it."
            )
        if not isinstance(min_context, Integral) or min_context < 0:
            raise RanklawError(f"--min-context cannot be {min_context!r}. Give 0 or more tokens.")
        return replace(self, reading=replace(self.reading, min_context=min_context))

    def entries(self) -> Traced[StoreEntry, Measurement]:
        """Every measurement of a store, from the oldest request to the newest."""
        found = all_measurements(Path(self.location))
        newest = {measurement.folder for measurement in latest(found)}
        pairs = [(entry(one, one.folder in newest), one) for one in found]
        return Traced(self._some([pair for pair in pairs if self._keeps(vars(pair[0]))]))

    def views(self, every_base: bool = False) -> list[View]:
        """A store's current measurements. With `every_base`, a model is there for each base."""
        current = self.cache.get("measurements", self._current)
        chosen = current if every_base else one_per_model(current)
        folders = frozenset(found.folder for found in chosen)
        least = self.reading.min_context
        views = self.cache.get((folders, least), lambda: views_of(chosen, least))
        if self.reading.conditions:
            views = self._some(
                [view for view in views if self._keeps(vars(entry(view.measurement)) | view.names)]
            )
        for view in views:
            note_caveats(view.manifest)
        return views

    def table(self, expected: Collection[str]) -> "Table":
        """A table's rows. `expected` names the columns by which to recognise its header."""
        from ranklaw.tables.reading import read_table

        further_columns = frozenset(self.filtered_keys) - set(ROLES)
        table = self.cache.get(
            (tuple(expected), further_columns),
            lambda: read_table(self.location, expected, self.reading),
        )
        for condition in self.reading.conditions:
            table = table.meeting(condition)
        return table

    def axis_table(self, expected: Collection[str]) -> "AxisTable | None":
        """What the user has said of a store's models."""
        if (location := self.reading.axis_table) is None:
            return None
        from ranklaw.tables.axes import AxisTable
        from ranklaw.tables.reading import read_table

        reading = Reading(columns=self.reading.columns, encoding=self.reading.encoding)
        return self.cache.get(
            ("axes", *expected), lambda: AxisTable(read_table(location, expected, reading))
        )

    @property
    def filtered_keys(self) -> list[str]:
        return [condition.key for condition in self.reading.conditions]

    def _current(self) -> list[Measurement]:
        current = current_measurements(Path(self.location))
        if (axes := self.axis_table(["model", *self.reading.columns])) and axes.table.has("family"):
            current = [_in_family(found, axes) for found in current]
        return list(map(decoded_once, current)) if self.is_asked_often else current

    def _keeps(self, record: Mapping[str, Any]) -> bool:
        keys = [key for key in self.filtered_keys if key not in NAMES]
        if keys and (axes := self.axis_table(["model", *keys, *self.reading.columns])):
            facts = axes.facts(record["model"])
            given = {key: facts.get(axes.table.column(key)) for key in filter(axes.table.has, keys)}
            record = {**record, **given}
        return all(condition.selects(record) for condition in self.reading.conditions)

    def _some(self, kept: list[Item]) -> list[Item]:
        if not kept:
            raise NothingSelectedError(f"No measurement in {self} meets --where. Loosen it.")
        return kept


def _in_family(found: Measurement, axes: "AxisTable") -> Measurement:
    model = found.manifest.model
    model = replace(model, family=str(axes.facts(model.name).get("family", model.family)))
    return replace(found, manifest=replace(found.manifest, model=model))
