"""A saved model answers in a process that has no TensorFlow, in one that has no ScaNN, and after a fork."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"


def output(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_answering_imports_no_tensorflow(model_folder):
    program = """
import json, sys, recokit
for folder in sys.argv[1:]:
    model = recokit.load(folder)
    model.warm_up()
    model.explain(model.item_ids[:2])
    model.evaluate([model.item_ids[:4]], replay=True)
print(json.dumps(list(sys.modules)))
"""
    assert not {"tensorflow", "keras"} & set(output(program, model_folder, FORMAT_1))


@pytest.mark.parametrize("missing", ["scann", "ai_edge_litert"])
def test_a_model_from_linux_answers_alike_where_a_library_is_missing(missing):
    program = """
import json, sys
sys.modules[sys.argv[1]] = None
import recokit
print(json.dumps(recokit.load(sys.argv[2]).recommend_batch(json.loads(sys.argv[3]), 3)))
"""
    sessions, expected = zip(*json.loads((FORMAT_1 / "answers.json").read_text()), strict=True)
    answers = output(program, missing, FORMAT_1, json.dumps(sessions))
    assert list(map(dict, answers)) == [pytest.approx(dict(each), abs=1e-3) for each in expected]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_warm_model_answers_after_a_fork(model_folder):
    program = """
import json, os, signal, sys, recokit
model = recokit.load(sys.argv[1])
model.warm_up()
if os.fork() == 0:
    signal.alarm(120)
    ids = model.item_ids
    answers = [model.recommend(ids[:2], 5, rules=rules) for rules in (recokit.Rules(allow=ids[:100]), None)]
    print(json.dumps(list(map(len, answers))), flush=True)
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output(program, model_folder) == [5, 5]
