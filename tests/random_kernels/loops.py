"""Random loops."""

import contextlib
from collections.abc import Iterator

from random_kernels.case import Line
from random_kernels.writer import Writer

MAX_DEPTH = 2


def trip_count(w: Writer) -> str:
    return w.pick("int32(s0)", "int32(s0)", str(w.random.randrange(8)), f"{w.scalar()} % 4 + 1")


@contextlib.contextmanager
def loop(w: Writer, plain: bool) -> Iterator[str]:
    """Gives the counter."""
    counter, count = w.name("n"), trip_count(w)
    others = [f"1, {count}", f"{count}, -1, -2", f"bid(0), {count} * 2, 3", f"bid(0), {count} * 2, num_blocks(0)"]
    is_while = not plain and w.chance(0.25)
    if is_while:
        w.line(f"{counter} = int32(0)")
    bounds = count if plain else w.pick(count, *others)
    header = f"while {counter} < {count}:" if is_while else f"for {counter} in range({bounds}):"
    with w.block(header, f"{counter} = int32(0)", counter):
        if is_while:
            w.lines.append(Line(w.depth, f"{counter} += 1", required=True))
        if not plain and w.chance(0.3):
            with w.block(f"if {w.mask(())}:"):
                w.line(w.pick("break", "break", "continue", "continue", "return"))
        # The same number, by way of a tile.
        yield f"max(arange(4, dtype=int32) + {counter} - 3, axis=0)" if w.chance(0.15) else counter
