"""The parts that error messages and notes share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


def few(items: Iterable[Any], limit: int = 8) -> str:
    """The first of `items`, and how many more there are."""
    items = list(items)
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


@contextmanager
def blaming(name: Any) -> Iterator[None]:
    """Say in which file an error lies."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}, {error}") from error
