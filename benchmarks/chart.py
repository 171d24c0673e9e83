"""Draws the benchmark's ratios."""

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(bars, path):
    labels, ratios = zip(*reversed(bars), strict=True)
    figure = Figure(figsize=(9, 0.62 * len(bars) + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(
        axes.barh(labels, ratios, height=0.6, color="#3b6fd4"), fmt="%.1f\N{MULTIPLICATION SIGN}", padding=4
    )
    axes.axvline(1, color="#555", linewidth=1, linestyle="--")
    axes.set_xlabel("Calls a second, as a multiple of the baseline's (dashed)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.margins(x=0.08)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
