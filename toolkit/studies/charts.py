"""A comparison's charts, as PNG images."""

from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recokit.studies.compare import Result

STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
CLOSE = 0.93  # of the best figure
MARGIN = 0.05  # of the axis, on each side


@matplotlib.rc_context(STYLE)
def accuracy(result: Result) -> bytes:
    variants = result["variants"]
    figure = Figure(figsize=(10, 0.9 + 0.3 * len(variants)), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2, sharey=True), _metrics(result), strict=True):
        (low, high), first = scale(variants, metric), variants[0][metric]["mean"]
        axes.axvline(first, color="C0", linewidth=0.8, alpha=0.5)
        for place, variant in enumerate(variants):
            own, gap, colour = variant[metric], variant["difference"][metric], f"C{place}"
            axes.annotate(f"{own['mean']:.2f}", (1.01, place), xycoords=("axes fraction", "data"), va="center")
            if own["mean"] < low:
                axes.plot(low, place, "<", color=colour, clip_on=False)
                continue
            axes.plot([own["low"], own["high"]], [place] * 2, color=colour, linewidth=0.8)
            axes.plot([first + gap["low"], first + gap["high"]], [place] * 2, color=colour, linewidth=4, alpha=0.6)
            axes.plot(own["mean"], place, "o", color=colour)
            axes.plot([run[metric] for run in variant["runs"]], [place] * len(variant["runs"]), "k|", zorder=3)
        axes.set(title=metric, xlim=(low, high), yticks=range(len(variants)), ylim=(len(variants) - 0.5, -0.5))
        axes.set_yticklabels([variant["name"] for variant in variants])
        axes.grid(axis="x", alpha=0.3)
    return _png(figure)


def scale(variants: list[Result], metric: str) -> tuple[float, float]:
    """The axis holds the best two and all that come close, so that a weak baseline cannot squeeze them together."""
    means = sorted((variant[metric]["mean"] for variant in variants), reverse=True)
    least = min(CLOSE * means[0], *means[:2])
    close = [variant for variant in variants if variant[metric]["mean"] >= least]
    ends = [each[metric][end] for each in close for end in ("low", "high")]
    ends += [run[metric] for each in close for run in each["runs"]]
    margin = max(MARGIN * (max(ends) - min(ends)), 0.01)
    return min(ends) - margin, max(ends) + margin


@matplotlib.rc_context(STYLE)
def curves(result: Result) -> bytes:
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    titles = {"loss": "Training loss", "P@20": "Validation P@20, network alone", "MRR@20": "Validation MRR@20"}
    for axes, (name, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for place, variant in enumerate(result["variants"]):
            for seed, run in enumerate(variant["runs"]):
                if points := [(point["epoch"], point[name]) for point in run["curve"] if name in point]:
                    axes.plot(
                        *zip(*points, strict=True), ".-", color=f"C{place}", label=None if seed else variant["name"]
                    )
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.get_major_locator().set_params(integer=True)
    return _png(figure, figure.axes[0])


@matplotlib.rc_context(STYLE)
def breakdown(result: Result) -> bytes:
    variants, metric = result["variants"], _metrics(result)[0]
    figure, width = Figure(figsize=(10, 2.8), layout="constrained"), 0.8 / len(variants)
    for axes, (title, group) in zip(figure.subplots(1, 3, sharey=True), variants[0]["breakdown"].items(), strict=True):
        for place, variant in enumerate(variants):
            means = [each[metric] for each in variant["breakdown"][title].values()]
            middles = np.arange(len(means)) - 0.4 + (place + 0.5) * width
            axes.bar(middles, [each["mean"] for each in means], width, yerr=_errors(means), label=variant["name"])
        labels = [f"{label}\n{each['examples']:,}" for label, each in group.items()]
        axes.set(title=title, xticks=range(len(group)), xticklabels=labels)
    figure.axes[0].set_ylabel(metric)
    return _png(figure, figure.axes[0])


def _metrics(result: Result) -> list[str]:
    return [f"P@{result['k']}", f"MRR@{result['k']}"]


def _errors(intervals: list[dict[str, float]]) -> Any:
    return np.abs([[each[end] - each["mean"] for each in intervals] for end in ("low", "high")])


def _png(figure: Figure, legend_of: Axes | None = None) -> bytes:
    if legend_of and (entries := legend_of.get_legend_handles_labels())[0]:
        figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(image := BytesIO(), format="png", dpi=130)
    return image.getvalue()
