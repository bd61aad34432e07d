"""Runs docs/recipes.md: its commands as they are written, but for smaller models and free ports."""

import json
import re
import shlex
from pathlib import Path

import pytest
from serving import web

import recokit

pytest_plugins = ["serving_fixtures"]
pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text()
SMALL = ["--set", "network.width=32", "--set", "training.epochs=2"]
ITEMS = {row["item_id"]: row for row in recokit.demo_items().iter_rows(named=True)}


class Reader:
    """Follows the page, one section at a time."""

    def __init__(self, run, spawn):
        self._run, self._spawn, self.servers, self.names = run, spawn, {}, {}
        self.unread = dict(section.split("\n", 1) for section in re.split(r"^#+ ", PAGE, flags=re.M)[1:])

    def follow(self, heading):
        """The responses to that section's requests."""
        responses = []
        for language, code in re.findall(r"```(\w+)\n(.*?)```", self.unread.pop(heading), re.S):
            if language == "python":
                exec(self._on_real_ports(code), self.names)
            else:
                responses += [self._command(*shlex.split(line)) for line in re.split(r"\n(?! )", code.strip())]
        return [response for response in responses if response]

    def _command(self, program, first, *rest):
        if program == "curl":
            url = self._on_real_ports(f"http://{first}")
            return (web.post(url, json=json.loads(rest[1])) if rest else web.get(url)).raise_for_status()
        if first == "train":
            self._run(first, *rest, *SMALL)
        else:
            port = rest[rest.index("--port") + 1]
            self.servers[port] = self._spawn(first, *(0 if each == port else each for each in rest))
        return None

    def _on_real_ports(self, text):
        return re.sub(r"http://localhost:(\d+)", lambda found: self.servers[found[1]].url, text)


def column(answer, name="item_id"):
    return [ITEMS[each["item_id"]][name] for each in answer["recommendations"]]


def test_each_recipe_does_what_the_page_says(run, spawn):
    reader = Reader(run, spawn)
    reader.follow("Recipes")

    (viewed,), varied = (response.json() for response in reader.follow("Product page"))
    assert len(column(viewed)) == len(column(varied)) == 6
    assert "red tent" not in column(viewed) + column(varied)
    assert column(viewed, "category").count("camping") > column(varied, "category").count("camping") == 2

    (cart,) = (response.json() for response in reader.follow("Cart"))
    assert f"red {recokit.data.demo.COMPLEMENTS['tent']}" in column(cart)

    (home,) = (response.json() for response in reader.follow("Home page"))
    assert home["fallback"]
    assert len(set(column(home, "category"))) == 4
    assert column(home)[0] == "blue desk"

    ranked, chosen = (response.json() for response in reader.follow("Category page or search results"))
    assert [each["item_id"] for each in ranked["recommendations"]] == ["green tent", "blue desk", "added today"]
    assert column(chosen, "category") == ["camping"] * 8

    reader.follow("A/B test")
    on_view, models = reader.names["on_view"], set()
    for visitor in range(10):
        first = on_view(visitor, "red tent")
        assert on_view(visitor, column(first)[0])["model"] == first["model"]
        models.add(first["model"])
    pages = "".join(web.get(f"{reader.servers[port].url}/metrics").text for port in ("8001", "8002"))
    hits = dict(re.findall(r'^recokit_model_hits_total{model="(.*)"} (.*)', pages, re.M))
    assert len(models) == 2
    assert sum(float(hits[model]) for model in models) == 10
    assert not reader.unread
