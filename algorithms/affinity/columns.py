"""The column sums of a fit on several threads, each of which adds to its own partial sums."""

import numpy as np

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from .messages import COLUMN_DTYPE, WORD_BITS, RecordArray, update_columns

# Speed only, in columns. An untuned choice.
TILE_SIZE = 4 * WORD_BITS
# Speed only, in tiles: a smaller task takes less time than waking a thread. An untuned choice.
_MIN_TILES_PER_TASK = 64


class Columns:
    """The state of all columns, and the partial sums that update it.

    A block of rows lists few of the columns. They are tracked in tiles, so that the time of a
    reduction does not grow with the number of threads.

    Attributes
    ----------
    state : ndarray of shape (n_columns,) and `COLUMN_DTYPE`
    partial_sums : ndarray of shape (n_workers, n_columns, 2)
        As for `messages.add_reproducible`. Those of worker 0 also receive the totals.
    is_written : ndarray of shape (n_workers, n_tiles)
        Each other worker must mark the tiles to which it adds.
    changed_bits : uint64 ndarray of shape (n_columns // WORD_BITS + 1,)
        The columns that the last reduction changed; see `messages.update_columns`.
    """

    def __init__(self, n_columns: int, n_workers: int) -> None:
        n_tiles = divide_ceil(n_columns, TILE_SIZE)
        self.state = np.zeros(n_columns, COLUMN_DTYPE)
        self.partial_sums = np.zeros((n_workers, n_columns, 2))
        self.is_written = np.zeros((n_workers, n_tiles), np.bool_)
        self.changed_bits = np.zeros(n_columns // WORD_BITS + 1, np.uint64)
        tiles_per_task = max(_MIN_TILES_PER_TASK, divide_ceil(n_tiles, n_workers))
        self._tile_chunks = split_into_chunks(n_tiles, tiles_per_task)

    def mark_all_changed(self) -> None:
        self.changed_bits.fill(~np.uint64(0))

    def reduce_sums(self, damping: float, keep_totals: bool, pool: ThreadPool) -> int:
        """Update `state` from the partial sums, and return the number of changed columns.

        With `keep_totals`, the next partial sums are added to these totals instead of to zero.
        """

        def reduce_chunk(chunk: slice, _: int) -> int:
            return _reduce_tiles(
                self.partial_sums, self.is_written, self.state, self.changed_bits,
                chunk.start, chunk.stop, damping, keep_totals,
            )  # fmt: skip

        return sum(pool.map(reduce_chunk, self._tile_chunks))


def create_tile_mask(rows: slice, n_columns: int) -> BoolArray:
    """Return a mask of all tiles, which is set for the columns `rows`."""
    tile_mask = np.zeros(divide_ceil(n_columns, TILE_SIZE), np.bool_)
    tile_mask[rows.start // TILE_SIZE : divide_ceil(rows.stop, TILE_SIZE)] = True
    return tile_mask


@jit_kernel
def mark_tiles(columns: IntArray, tile_mask: BoolArray) -> None:
    """Set `tile_mask`, of shape (n_tiles,), for the tile of each of `columns`."""
    for column in columns:
        tile_mask[np.uint32(column) // np.uint32(TILE_SIZE)] = True


@jit_kernel
def _reduce_tiles(
    partial_sums: FloatArray,
    is_written: BoolArray,
    state: RecordArray,
    changed_bits: IntArray,
    first_tile: int,
    stop_tile: int,
    damping: float,
    keep_totals: bool,
) -> int:
    """Run `Columns.reduce_sums` on a range of tiles, mutating the attributes of the same names."""
    totals, n_changed = partial_sums[0], 0
    for tile in range(first_tile, stop_tile):
        start = tile * TILE_SIZE
        stop = min(start + TILE_SIZE, len(state))
        for worker in range(1, len(partial_sums)):
            if is_written[worker, tile]:
                is_written[worker, tile] = False
                source = partial_sums[worker, start:stop].ravel()
                destination = totals[start:stop].ravel()
                for index in range(len(source)):
                    destination[index] += source[index]
                    source[index] = 0.0
        n_changed += update_columns(totals, state, changed_bits, start, stop, damping, keep_totals)
    return n_changed
