"""Arrays that queued kernels are using. Were one freed, its library could give the memory to another stream."""

from __future__ import annotations

import threading
from collections import deque

from tilec import _native

# By GPU and stream, in order. Each launch calls `release` unless this is empty.
queues: dict[tuple[int, int], deque[tuple[_native.EventHandle, object]]] = {}
_lock = threading.RLock()


def hold(place: int, stream: int, event: _native.EventHandle, arrays: object) -> None:
    with _lock:
        queues.setdefault((place, stream), deque()).append((event, arrays))


def release() -> None:
    ended = []  # dropped outside the lock, since freeing an array can run any code
    with _lock:
        for key, queue in list(queues.items()):
            while queue and _native.event_done(queue[0][0]):
                ended.append(queue.popleft())
            if not queue:
                queues.pop(key, None)
