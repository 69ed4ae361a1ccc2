"""The store in memory."""

import bisect
import itertools
import threading
import time

from sqlxflow.ports import Listed, Stored


class MemoryStore:
    def __init__(self, clock=time):
        self._clock = clock
        self._objects, self._sorted_keys = {}, []
        self._versions = itertools.count(1)
        self._lock = threading.Lock()

    def get(self, key):
        return self._objects.get(key, (None,))[0]

    def written_at(self, key):
        return self._objects[key][1]

    def create(self, key, data):
        return self.replace(key, data, None)

    def replace(self, key, data, version):
        with self._lock:
            found = self.get(key)
            if (found and found.version) != version:
                return False
            if not found:
                bisect.insort(self._sorted_keys, key)
            self._objects[key] = Stored(data, str(next(self._versions))), self._clock.time()
            return True

    def list(self, prefix):
        with self._lock:
            first = bisect.bisect_left(self._sorted_keys, prefix)
            last = bisect.bisect_left(self._sorted_keys, prefix + "\U0010ffff", first)
            keys = self._sorted_keys[first:last]
            return iter([Listed(key, self._objects[key][1]) for key in keys])

    def delete(self, key):
        with self._lock:
            if self._objects.pop(key, None):
                del self._sorted_keys[bisect.bisect_left(self._sorted_keys, key)]
