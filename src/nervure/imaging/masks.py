"""The poster's mask: threshold, drop small components, dilate, fill cavities."""

import numpy as np

from nervure.core.arrays import Array, Floats, Ints
from nervure.core.kernels import kernel
from nervure.imaging.background import tile_of
from nervure.imaging.voxels import neighbour_offsets

_OUTSIDE, _SEEN, _QUEUED, _KEPT, _GROWN, _GAP, _FRAME = range(7)


def foreground(
    volume: Floats, thresholds: Floats, tops: Floats, smallest: int, widest_cavity: int, rim: float = 0.0
) -> Ints:
    """The (n, 3) voxels of the cleaned mask, in raster order.

    Parameters
    ----------
    volume : (z, y, x) array
    thresholds : array
        One for each tile of `volume`.
    tops : (z, y) array
        The largest value of each row, so that empty rows are skipped.
    smallest : int
        Components of fewer voxels are dropped, before dilation could join them to others.
    widest_cavity : int
        Enclosed cavities up to this many voxels wide are filled.
    rim : float
        Dilation adds only the voxels above this share of the threshold.
    """
    state = np.zeros(np.add(volume.shape, 2), np.uint8)
    flat, strides = state.reshape(-1), np.array(state.strides)
    cube = neighbour_offsets(volume.shape)
    around, faces = cube @ strides, cube[np.abs(cube).sum(axis=1) == 1] @ strides

    tiles = tile_of(np.repeat(np.arange(max(volume.shape))[:, None], 3, axis=1), volume.shape, thresholds.shape)
    rows = np.ascontiguousarray(thresholds[..., tiles[2][: volume.shape[2]]], np.float32)
    _threshold(volume, rows, rows.min(axis=2), tiles[0], tiles[1], tops, state)
    seen = np.flatnonzero(flat.view(np.bool_))
    # The frame keeps every step inside the array.
    state[0] = state[-1] = state[:, 0] = state[:, -1] = state[:, :, 0] = state[:, :, -1] = _FRAME
    _drop_small(flat, seen, around, smallest, np.empty_like(seen))
    kept = seen[flat[seen] == _KEPT]
    grown = _grow(flat, kept, faces)
    z, y, x = _indices(grown, state.shape)
    dark = volume[z, y, x] <= rim * rows[tiles[0][z], tiles[1][y], x]
    flat[grown[dark]] = _OUTSIDE
    kept = np.sort(np.concatenate([kept, grown[~dark]]))
    kept = np.sort(np.concatenate([kept, _cavities(flat, kept, faces, widest_cavity)]), kind="stable")
    return np.stack(_indices(kept, state.shape), axis=1, dtype=np.int32)


def _indices(flat: Ints, framed: tuple[int, ...]) -> tuple[Ints, Ints, Ints]:
    """(z, y, x) inside the frame. Dividing by a number is several times faster than `unravel_index`."""
    rows = flat // framed[2]
    planes = rows // framed[1]
    return planes - 1, rows - planes * framed[1] - 1, flat - rows * framed[2] - 1


@kernel
def _threshold(volume: Array, rows: Array, lowest: Array, tz: Array, ty: Array, tops: Array, state: Array) -> None:
    for z in range(volume.shape[0]):
        for y in range(volume.shape[1]):
            if tops[z, y] > lowest[tz[z], ty[y]]:
                values, limits, out = volume[z, y], rows[tz[z], ty[y]], state[z + 1, y + 1, 1:]
                for x in range(len(values)):
                    out[x] = values[x] > limits[x]


@kernel
def _drop_small(state: Array, seen: Array, around: Array, smallest: int, queue: Array) -> None:
    """A search ends as soon as it has enough voxels, or meets one that is kept."""
    for start in seen:
        if state[start] == _SEEN:
            state[start], queue[0], done, size = _QUEUED, start, 0, 1
            large = smallest <= 1 or state[start - 1] == _KEPT
            while done < size and not large:
                for step in around:
                    voxel = queue[done] + step
                    large |= state[voxel] == _KEPT
                    if state[voxel] == _SEEN:
                        state[voxel], queue[size] = _QUEUED, voxel
                        size += 1
                done, large = done + 1, large or size >= smallest
            for k in range(size):
                state[queue[k]] = _KEPT if large else _OUTSIDE


def _grow(state: Array, kept: Ints, faces: Ints) -> Ints:
    added = []
    for step in faces:
        beside = kept + step
        added.append(beside[state[beside] == _OUTSIDE])
        state[added[-1]] = _GROWN
    return np.concatenate(added)


def _cavities(state: Array, kept: Ints, faces: Ints, widest: int) -> Ints:
    """Short gaps along x are the candidates; those that touch open ground, or a gap that does, drain away."""
    widths = np.diff(kept) - 1
    short = (widths > 0) & (widths <= widest)
    starts, widths = kept[:-1][short] + 1, widths[short]
    gaps = np.repeat(starts - np.cumsum(widths) + widths, widths) + np.arange(widths.sum())
    gaps = gaps[state[gaps] == _OUTSIDE]
    state[gaps] = _GAP
    _drain(state, gaps, faces, np.empty(len(gaps), np.int64))
    enclosed: Ints = gaps[state[gaps] == _GAP]
    return enclosed


@kernel
def _drain(state: Array, gaps: Array, faces: Array, stack: Array) -> None:
    for start in gaps:
        leaks = False
        for step in faces:
            leaks |= state[start + step] == _OUTSIDE or state[start + step] == _FRAME
        if leaks and state[start] == _GAP:
            state[start], stack[0], size = _OUTSIDE, start, 1
            while size:
                size -= 1
                voxel = stack[size]
                for step in faces:
                    if state[voxel + step] == _GAP:
                        state[voxel + step], stack[size] = _OUTSIDE, voxel + step
                        size += 1
