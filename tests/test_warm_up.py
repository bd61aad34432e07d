"""No request waits for a compiler."""

import gc
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from numba.core.dispatcher import Dispatcher

import recokit


def loaded():
    """Everything so far that was compiled or imported."""
    functions = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {f"{each.__name__}{types}" for each in functions for types in each.signatures} | set(sys.modules)


def loaded_by_requests(folder):
    model = recokit.load(folder)
    cold, ids = loaded(), model.item_ids
    model.warm_up()
    warm = loaded()
    sessions = [[], ["?"], *(ids[:clicks] for clicks in (1, 2, 7, 32, 100))]
    for rules in (None, recokit.Rules(block=ids[::3]), recokit.Rules(allow=ids[:5]), recokit.Rules(allow=[])):
        for k, exclude in ((1, ()), (20, "seen"), (500, ids[:100])):
            for batch in (sessions[:1], sessions[3:4], sessions, 30 * sessions):
                model.recommend_batch(batch, k, exclude=exclude, rules=rules)
                model.recommend_batch(batch, k, exclude=exclude, rules=rules, learn=range(len(batch)))
            model.similar_items(ids[0], k, rules=rules)
    model.learn([1, 2], ["new", "new"])
    model.similar_items("new")
    return warm - cold, loaded() - warm


def test_after_warming_up_no_request_compiles_or_imports_anything(model_folder):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        by_warming_up, by_requests = fresh.submit(loaded_by_requests, model_folder).result()
    assert by_warming_up
    assert not by_requests
