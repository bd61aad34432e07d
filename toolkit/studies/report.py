"""Writes a comparison as JSON, and as one HTML page that needs no other file."""

import json
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from recokit.evaluation.metrics import names_at
from recokit.studies import charts
from recokit.studies.compare import Result
from recokit.studies.slices import on_new_items

Table = tuple[list[str], list[list[str]]]  # (header, rows)

FIGURES = {  # (heading, format)
    "variety": ("variety", "{:.0f}%"),
    "coverage": ("coverage", "{:.1f}%"),
    "popularity_bias": ("pop. bias", "{:.2f}"),
    "train_seconds": ("training", "{:.0f} s"),
    "latency_ms": ("latency", "{:.2f} ms"),
}


def tables(result: Result) -> list[Table]:
    """For the terminal and the page alike: accuracy at each k, and then the other figures."""
    variants, hits = result["variants"], f"P@{result['k']}"
    accuracy = [
        (["variant", *names], [[each["name"], *(_with_margin(each[name]) for name in names)] for each in variants])
        for names in map(names_at, result["ks"])
    ]
    others = [
        [
            each["name"],
            _shown("{:.2f}", on_new_items(each["breakdown"], hits)),
            *(_shown(form, each[figure]) for figure, (_, form) in FIGURES.items()),
        ]
        for each in variants
    ]
    return [*accuracy, (["variant", f"{hits} on new items", *(heading for heading, _ in FIGURES.values())], others)]


def verdicts(result: Result) -> list[str]:
    """How each variant stands against the strongest baseline."""
    rival, metric, lines = result["strongest_baseline"], f"P@{result['k']}", []
    for variant in result["variants"]:
        if rival and not variant["baseline"]:
            gap = variant["over_baseline"][metric]
            standing = "beats" if gap["low"] > 0 else "loses to" if gap["high"] < 0 else "is level with"
            margin = "{mean:+.2f} ({low:+.2f} to {high:+.2f})".format(**gap)
            lines.append(f"{variant['name']} {standing} the strongest baseline, {rival}: {metric} {margin}.")
    return lines


def write_report(result: Result, folder: Path, title: str) -> None:
    (folder / "results.json").write_text(json.dumps(result, indent=1))
    images = {"accuracy": charts.accuracy(result), "breakdown": charts.breakdown(result)}
    if any(run["curve"] for variant in result["variants"] for run in variant["runs"]):
        images["curves"] = charts.curves(result)
    (folder / "accuracy.png").write_bytes(images["accuracy"])
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    encoded = {name: b64encode(image).decode() for name, image in images.items()}
    text = page.render(result, title=title, tables=tables(result), verdicts=verdicts(result), images=encoded)
    (folder / "report.html").write_text(text, "utf-8")


def _with_margin(interval: dict[str, float]) -> str:
    return f"{interval['mean']:.2f} ±{(interval['high'] - interval['low']) / 2:.2f}"


def _shown(form: str, figure: float | None) -> str:
    return "-" if figure is None else form.format(figure)
