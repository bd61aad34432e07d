"""`recokit.compare`: a comparison from Python, as a data frame."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from recokit.data.logs import read_sessions
from recokit.errors import RecokitError
from recokit.evaluation.examples import Question
from recokit.evaluation.metrics import names_at
from recokit.ranking.answers import Exclude, checked_exclude
from recokit.ranking.item_table import read_items
from recokit.recommender import Recommender, load
from recokit.studies.arena import Entrant
from recokit.studies.compare import AVERAGED, Result, comparison
from recokit.studies.lists import ItemLists
from recokit.studies.slices import on_new_items


def compare(
    data: Any,
    test: Any = None,
    variants: Mapping[str, Mapping[str, Any] | Recommender | str | os.PathLike[str]] | None = None,
    *,
    lists: Any = None,
    items: Any = None,
    baselines: bool = True,
    seeds: int = 3,
    k: int | Iterable[int] | None = None,
    replay: bool = False,
    exclude: Exclude = (),
    goal: str | None = None,
    last: bool = False,
    out: str | os.PathLike[str] | None = None,
) -> pl.DataFrame:
    """One row for each variant, list and baseline, all measured on the same examples.

    >>> recokit.compare("train.csv", "test.csv", {"gru": {"encoder": "gru"}, "live": "model"}, k=[10, 20])

    `data` and `test` are what `read_sessions` takes. Without `test`, it is the newest tenth of `data`, or all of it if
    every variant is trained already. A variant is the arguments of `Recommender` or an untrained one, to be trained
    with each of `seeds`; or a trained one or its folder. `lists` is a table of item_id, rank and recommended_item_id.
    `k` is 20, or the length of the lists if that is less. `out` is a folder for the report.
    `items` is as in `fit`, and the other arguments are as in `evaluate`.
    """
    variants = {"model": {}} if variants is None else variants
    if not isinstance(variants, Mapping):
        raise RecokitError('variants must be a mapping from names, such as {"gru": {"encoder": "gru"}}')
    entrants = {str(name): _entrant(name, each) for name, each in variants.items()}
    if lists is not None:
        if "lists" in entrants:
            raise RecokitError("the row of the lists is named 'lists': give that variant another name")
        entrants["lists"] = ItemLists.read(lists)
    saved = [each for each in entrants.values() if isinstance(each, Recommender)]
    trains = any(isinstance(each, Mapping) for each in entrants.values())
    sessions = read_sessions(data, saved[0].reading if saved and not trains else None)
    tested = None if test is None else read_sessions(test, sessions.reading)
    table = None if items is None else read_items(items)
    question = Question(replay, checked_exclude(exclude, sessions.item_ids), goal, last)
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)  # a bad place should not wait for the training
    result = comparison(entrants, sessions, tested, question, items=table, baselines=baselines, seeds=seeds, k=k)
    if out is not None:
        from recokit.studies.report import write_report  # Matplotlib is slow to import

        write_report(result, Path(out), "Comparison")
    return pl.DataFrame([_row(result, variant) for variant in result["variants"]], infer_schema_length=None)


def _entrant(name: str, variant: object) -> Entrant:
    if isinstance(variant, str | os.PathLike):
        return load(Path(variant))
    if isinstance(variant, Recommender):
        return variant if variant.is_trained else variant.settings
    if isinstance(variant, Mapping):
        return variant
    raise RecokitError(f"the variant {name!r} must be a Recommender, its arguments as a mapping, or a model's folder")


def _row(result: Result, variant: Result) -> Result:
    metrics = [name for k in result["ks"] for name in names_at(k)]
    return {
        "variant": variant["name"],
        "baseline": variant["baseline"],
        "runs": len(variant["runs"]),
        **{metric: variant[metric]["mean"] for metric in metrics},
        f"P@{result['k']} on new items": on_new_items(variant["breakdown"], f"P@{result['k']}"),
        **{figure: variant[figure] for figure in AVERAGED},
        **{f"{metric} {end}": variant[metric][end] for metric in metrics for end in ("low", "high")},
    }
