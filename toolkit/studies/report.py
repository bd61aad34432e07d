"""Writes a comparison as JSON, and as one HTML page that needs no other file."""

import json
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from recokit.studies import charts
from recokit.studies.compare import Result


def table(result: Result) -> tuple[list[str], list[list[str]]]:
    """(header, rows) for the terminal and the page alike."""
    metrics = [f"{name}@{result['k']}" for name in ("P", "MRR", "NDCG")]
    rows = [
        [
            variant["name"],
            *(
                f"{variant[name]['mean']:.2f} ±{(variant[name]['high'] - variant[name]['low']) / 2:.2f}"
                for name in metrics
            ),
            "{coverage:.1f}%".format(**variant),
            "{popularity_bias:.2f}".format(**variant),
            "{train_seconds:.0f} s".format(**variant),
            "{latency_ms:.2f} ms".format(**variant),
        ]
        for variant in result["variants"]
    ]
    return ["variant", *metrics, "coverage", "pop. bias", "training", "latency"], rows


def write_report(result: Result, folder: Path, title: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(result, indent=1))
    images = {chart.__name__: chart(result) for chart in (charts.accuracy, charts.curves, charts.breakdown)}
    (folder / "accuracy.png").write_bytes(images["accuracy"])
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    encoded = {name: b64encode(image).decode() for name, image in images.items()}
    (folder / "report.html").write_text(page.render(result, title=title, table=table(result), images=encoded), "utf-8")
