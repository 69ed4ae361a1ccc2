"""What a warm instance remembers of objects that never change."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Unlike `functools.lru_cache`, it does not remember that something was absent."""

    def __init__(
        self, size: int, *, large: bool = False, weight: Callable[[T], int] = lambda _: 1
    ) -> None:
        self._room, self._weight, self._large = size, weight, large
        self._loaders: dict[int, AbstractContextManager[object]] = {}
        self._items: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str, load: Callable[[], T | None]) -> T | None:
        if (item := self.known(key)) is not None:
            return item
        with self._turn_to_load(key):
            if (item := self.known(key)) is None and (item := load()) is not None:
                self.put(key, item)
        return item

    def known(self, key: str) -> T | None:
        with self._lock:
            if key in self._items:
                self._items.move_to_end(key)
            return self._items.get(key)

    def forget(self, key: str) -> None:
        with self._lock:
            self._drop(key)

    def put(self, key: str, item: T) -> None:
        with self._lock:
            self._drop(key)
            self._items[key] = item
            self._room -= self._weight(item)
            while self._room < 0:
                self._drop(next(iter(self._items)))

    def _turn_to_load(self, key: str) -> AbstractContextManager[object]:
        """A cold instance takes many messages at once, and has no room for a large copy each."""
        if not self._large:
            return nullcontext()
        return self._loaders.setdefault(hash(key) % 64, threading.RLock())

    def _drop(self, key: str) -> None:
        if key in self._items:
            self._room += self._weight(self._items.pop(key))
