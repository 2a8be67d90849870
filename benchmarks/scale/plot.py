"""What grows with the number of rows, and what does not."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.scale.run import Measured

PANELS = {
    "NDCG": lambda each: each.ndcg.mean(),
    "One erasure, s": lambda each: each.erasure_seconds,
    "One request, ms": lambda each: each.request_seconds * 1000,
    "Full training, µs a row": lambda each: each.training_seconds / each.tiles.rows * 1e6,
}


def plot(path: Path, measured: Sequence[Measured]) -> None:
    figure = Figure((10, 2.8), layout="constrained")
    plain = [each for each in measured if each.ndcg is not None]
    for axes, (title, figure_of) in zip(figure.subplots(1, 4), PANELS.items(), strict=True):
        for name in dict.fromkeys(each.tiles.original.name for each in plain):
            line = sorted(
                (each.tiles.rows / 1e6, figure_of(each))
                for each in plain
                if each.tiles.original.name == name
            )
            axes.plot(*zip(*line, strict=True), "o-", label=name)
        axes.set(title=title, xlabel="million rows", xscale="log")
        axes.set_ylim(0, axes.get_ylim()[1] * 1.15)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.spines[["top", "right"]].set_visible(False)
    if plain:
        figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=120)
