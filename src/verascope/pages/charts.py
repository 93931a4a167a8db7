"""Charts as inline SVG."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import polars as pl
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

# Okabe and Ito's palette, which stays distinct under colour blindness.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=_COLOURS),
}


# Matplotlib's style is global, and a night publishes its runs side by side.
_DRAWING = threading.Lock()


@contextmanager
def _axes(height: float) -> Iterator[Any]:
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield Figure(figsize=(6.2, height), layout="constrained").subplots()


def _svg(axes: Any, series: int) -> str:
    if series > 1:
        widest = max(len(label) for label in axes.get_legend_handles_labels()[1] or [""])
        axes.figure.legend(loc="outside lower center", frameon=False, ncols=max(1, 60 // (widest + 6)))
    out = io.StringIO()
    axes.figure.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return out.getvalue()[out.getvalue().index("<svg") :]


def _short(label: object) -> str:
    return text if len(text := str(label)) <= 44 else "…" + text[-43:]


def _errors(part: pl.DataFrame) -> list[pl.Series]:
    return [side.fill_null(0).clip(0) for side in (part["value"] - part["low"], part["high"] - part["value"])]


def dots(frame: pl.DataFrame, axis: str, scale: str = "share") -> str:
    """Estimates with intervals. Columns: series, label, value, low, high. `scale` is share, ratio, change or plain."""
    frame = frame.drop_nulls("value")
    labels, groups = frame["label"].unique(maintain_order=True).to_list(), frame.partition_by("series", as_dict=True)
    with _axes(0.9 + len(labels) * (0.2 + 0.1 * len(groups)) + 0.2 * len(groups)) as axes:
        for at, ((series,), part) in enumerate(groups.items()):
            places = [labels.index(label) + 0.7 * ((at + 0.5) / len(groups) - 0.5) for label in part["label"]]
            axes.errorbar(part["value"], places, xerr=_errors(part), fmt="o", linestyle="none", label=_short(series))
        axes.set_yticks(range(len(labels)), map(_short, labels))
        axes.set(xlabel=axis, ylim=(len(labels) - 0.5, -0.5))
        if scale == "share":
            axes.set_xlim(-0.02, 1.02)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        elif scale == "change":
            axes.axvline(0, color="#666", linewidth=1)
        elif scale == "ratio":
            axes.set_xscale("log", base=2)
            axes.xaxis.set(major_formatter=StrMethodFormatter("{x:.3g}"), minor_formatter=NullFormatter())
            axes.axvline(1, color="#666", linewidth=1)
            axes.set_xlim(min(0.48, max(1 / 1024, axes.get_xlim()[0])), max(2.1, min(1024, axes.get_xlim()[1])))
        return _svg(axes, len(groups))


def lines(frame: pl.DataFrame, x_axis: str, y_axis: str, style: str = "trend") -> str:
    """Shares against x. Columns: series, x, value; and low, high for a trend or history. Others: calibration, roc."""
    groups = frame.drop_nulls("value").partition_by("series", as_dict=True)
    with _axes(3.4 + 0.1 * len(groups)) as axes:
        for (series,), part in groups.items():
            if style in ("trend", "history"):
                axes.errorbar(part["x"], part["value"], yerr=_errors(part), marker="o", capsize=3, label=_short(series))
            else:
                axes.plot(part["x"], part["value"], marker="o" if style == "calibration" else "", label=_short(series))
        if style == "calibration":
            axes.plot([0, 1], [0, 1], color="#999", linewidth=1, linestyle=":")
        if style == "roc":
            axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
            axes.set_xlim(0, 1)
        if style == "history":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        elif style != "trend":
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(xlabel=x_axis, ylabel=y_axis, ylim=(-0.03, 1.03))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return _svg(axes, len(groups))
