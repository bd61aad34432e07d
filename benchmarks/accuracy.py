"""The default model's accuracy on each real log: python benchmarks/accuracy.py DATA [ROW ...]"""

import sys
from pathlib import Path
from zlib import crc32

import polars as pl

import recokit

PAGE = 6  # places on a new product's page
STRUCK = 10  # one item in this many is struck from training


def next_click(folder: Path, table: str | None = None) -> dict:
    """`table` is "whole", or "cut" to the items of the train file."""
    train, test = (recokit.read_sessions(folder / name) for name in ("train.csv.gz", "test.csv.gz"))
    items = None if table is None else recokit.read_items(folder / "items.csv.gz").attributes
    if table == "cut":
        items = items.filter(pl.col("item_id").is_in(train.item_ids))
    model = recokit.Recommender().fit(train, items=items)
    figures = {"frozen": model.evaluate(test), "replay": model.evaluate(test, replay=True)}
    return {name: (each["P@20"], each["MRR@20"]) for name, each in figures.items()} | {"s": model.report["seconds"]}


def new_products(folder: Path) -> dict:
    """Each test basket of three or more gives its first struck item, and the rest are looked for on that one's page."""
    events = pl.read_csv(folder / "train.csv.gz", infer_schema=False)
    listed = recokit.read_items(folder / "items.csv.gz").attributes
    struck = {item for item in listed["item_id"] if crc32(item.encode()) % STRUCK == 0}
    model = recokit.Recommender().fit(events.filter(~pl.col("item_id").is_in(struck)), items=listed)
    baskets = [each for each in recokit.read_sessions(folder / "test.csv.gz") if len(each) >= 3 and struck & set(each)]
    asked = [next(item for item in basket if item in struck) for basket in baskets]
    pages = {
        "recommend": model.recommend_batch([[item] for item in asked], PAGE, exclude="seen"),
        "similar_items": [model.similar_items(item, PAGE) for item in asked],
        "popularity": [model.as_baseline("popularity").recommend([], PAGE)] * len(asked),
    }
    return {name: _precision(each, baskets) for name, each in pages.items()}


def _precision(pages, baskets) -> float:
    hits = [item in basket for page, basket in zip(pages, baskets, strict=True) for item, _ in page]
    return round(100 * sum(hits) / len(hits), 2)


ROWS = {
    "diginetica": lambda data: next_click(data / "diginetica"),
    "diginetica-categories": lambda data: next_click(data / "diginetica", "whole"),
    "yoochoose": lambda data: next_click(data / "yoochoose1_64"),
    "electronics": lambda data: next_click(data / "electronics"),
    "electronics-table": lambda data: next_click(data / "electronics", "whole"),
    "electronics-cut": lambda data: next_click(data / "electronics", "cut"),
    "news": lambda data: next_click(data / "news"),
    "baskets": lambda data: new_products(data / "baskets"),
}

if __name__ == "__main__":
    for row in sys.argv[2:] or ROWS:
        print(row, ROWS[row](Path(sys.argv[1])), flush=True)
