"""Exact token ranks, rank-based scaling laws and forecasts for language models.

The names in `_public.py` are the whole public interface. The modules behind them may change.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ranklaw._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """numpy and scipy load with the first name that is used, so that --help is quick."""
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        import ranklaw._public as public

        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'ranklaw' has no attribute {name!r}")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
