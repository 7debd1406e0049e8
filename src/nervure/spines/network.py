"""A small U-Net on (batch, row, column, channel) arrays, with its gradient, as matrix products."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nervure.core.arrays import Floats

type Weights = list[Floats]  # for each layer a (side² × inputs, outputs) matrix, then its bias


class Layer(NamedTuple):
    """Resize the previous layer's output, convolve it, add layer `skip`'s output, and rectify."""

    channels: int
    side: int = 3
    zoom: float = 1
    skip: int | None = None


INPUTS, OUTPUTS = 64, 16
LAYERS = (
    Layer(32),
    Layer(32, skip=0),
    Layer(48, zoom=0.5),
    Layer(48, skip=2),
    Layer(64, zoom=0.5),
    Layer(64, skip=4),
    Layer(48, side=1, zoom=2, skip=3),
    Layer(48, skip=6),
    Layer(32, side=1, zoom=2, skip=1),
    Layer(32, skip=8),
    Layer(32, skip=9),
    Layer(OUTPUTS, side=1),
)


def weight_shapes() -> list[tuple[int, ...]]:
    inputs = [INPUTS, *(layer.channels for layer in LAYERS)]
    return [
        shape
        for layer, count in zip(LAYERS, inputs, strict=False)
        for shape in ((layer.side**2 * count, layer.channels), (layer.channels,))
    ]


def random_weights(rng: np.random.Generator) -> Weights:
    """He's initialisation; layers that add to another start small, and so does the last."""
    weights: Weights = []
    for layer, shape in zip(LAYERS, weight_shapes()[::2], strict=True):
        gain = 1.0 if layer.skip is None and layer is not LAYERS[-1] else 0.3
        weights += [rng.normal(0, gain * (2 / shape[0]) ** 0.5, shape), np.zeros(layer.channels)]
    return [array.astype(np.float32) for array in weights]


def forward(weights: Weights, batch: Floats) -> list[Floats]:
    """The output of every layer. The last is the network's, and is not rectified.

    Rows and columns come in multiples of 4, so that they can be halved twice.
    """
    outputs: list[Floats] = []
    for layer, matrix, bias in zip(LAYERS, weights[::2], weights[1::2], strict=True):
        batch = _resize(batch, layer.zoom)
        batch = (_windows(batch, layer.side) @ matrix).reshape(*batch.shape[:3], -1)
        batch += bias
        if layer.skip is not None:
            batch += outputs[layer.skip]
        outputs.append(batch if layer is LAYERS[-1] else np.maximum(batch, 0, out=batch))
    return outputs


def backward(weights: Weights, batch: Floats, outputs: list[Floats], gradient: Floats) -> Weights:
    """The gradient of a loss by the weights, from its `gradient` by the network's output."""
    gradients: Weights = []
    skipped: dict[int | None, Floats] = {}
    for index, layer in reversed(list(enumerate(LAYERS))):
        if index in skipped:
            gradient += skipped[index]
        if layer is not LAYERS[-1]:
            gradient *= outputs[index] > 0
        skipped[layer.skip] = gradient
        source = _resize(outputs[index - 1] if index else batch, layer.zoom)
        taps, count = layer.side**2, source.shape[3]
        # The windows of the gradient, read backwards, serve both products.
        windows = _windows(gradient, layer.side)
        by_matrix = (source.reshape(-1, count).T @ windows).reshape(count, taps, -1)[:, ::-1].swapaxes(0, 1)
        rows = gradient.reshape(-1, layer.channels)
        gradients += [np.ones(len(rows), rows.dtype) @ rows, by_matrix.reshape(-1, layer.channels)]
        if index:
            mirrored = weights[2 * index].reshape(taps, count, -1)[::-1].swapaxes(1, 2).reshape(-1, count)
            gradient = _resize((windows @ mirrored).reshape(source.shape), 1 / layer.zoom)
            if layer.zoom != 1:
                gradient *= layer.zoom**2
    return gradients[::-1]


def _windows(batch: Floats, side: int) -> Floats:
    """One row for each place, holding the side × side places around it."""
    count, rows, columns, channels = batch.shape
    if side == 1:
        return batch.reshape(-1, channels)
    padded = np.zeros((count, rows + 2, columns + 2, channels), batch.dtype)
    padded[:, 1:-1, 1:-1] = batch
    return sliding_window_view(padded, (3, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3).reshape(-1, 9 * channels)


def _resize(batch: Floats, zoom: float) -> Floats:
    if zoom > 1:
        return batch.repeat(2, axis=2).repeat(2, axis=1)
    if zoom < 1:
        pairs = batch[:, ::2] + batch[:, 1::2]
        return (pairs[:, :, ::2] + pairs[:, :, 1::2]) / 4
    return batch
