"""A generated shop, for trying recokit with no data. Accuracy on it says nothing about real logs."""

from datetime import UTC, datetime
from itertools import product

import numpy as np
import polars as pl

from recokit.data.sessions import Click, Sessions

# Within a department, each product tends to lead to the next.
DEPARTMENTS = {
    "camping": ("tent", "sleeping bag", "camp stove", "head torch", "backpack", "water bottle"),
    "running": ("running shoes", "running socks", "shorts", "rain jacket", "sports watch", "cap"),
    "coffee": ("coffee grinder", "kettle", "french press", "mug", "milk jug", "kitchen scale"),
    "office": ("desk", "office chair", "desk lamp", "monitor stand", "keyboard", "mouse"),
    "cycling": ("bike", "helmet", "bike lock", "bike light", "pannier", "pump"),
    "bedroom": ("duvet", "pillow", "bed sheet", "blanket", "bedside lamp", "alarm clock"),
    "garden": ("plant pot", "watering can", "trowel", "garden gloves", "hose", "bird feeder"),
    "music": ("guitar", "guitar strap", "tuner", "amplifier", "headphones", "music stand"),
}
COLOURS = ("black", "white", "red", "blue", "green", "yellow", "grey", "orange", "purple", "brown")
MOVES = {"next product": 0.45, "other colour": 0.25, "go back": 0.15, "same department": 0.1, "anything": 0.05}

# What buyers add at the checkout: the product three places on, which browsing seldom leads to.
COMPLEMENTS = {kind: kinds[(place + 3) % 6] for kinds in DEPARTMENTS.values() for place, kind in enumerate(kinds)}
NEW_COLOUR = "pink"  # each department's first two products have just come out in it, and have no clicks
CHANCES = {"cart": 0.25, "purchase": 0.7, "complement": 0.7}  # each given the one before

_OPENING = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_MONTH = 30 * 86_400
_MEAN_PAUSE = 40  # seconds


def demo_shop(sessions: int = 8000, seed: int = 0) -> Sessions:
    """Visitors who browse 480 products such as "green tent", mostly keeping to a department and a colour.

    Some fill a cart and buy. Seed 0 is the shop's first month, seed 1 its second, and so on for three years.
    """
    rng = np.random.default_rng([seed, 1])
    starts = _OPENING + _MONTH * (seed % 36) + np.sort(rng.uniform(0, _MONTH - 86_400, sessions))
    visits = []
    for start, views in zip(starts, _browsing(sessions, seed), strict=True):
        events = _with_funnel(views, rng)
        times = (start + np.cumsum(1 + rng.exponential(_MEAN_PAUSE, len(events)))).round().tolist()
        visits.append([Click(item, kind, time) for (item, kind), time in zip(events, times, strict=True)])
    return Sessions.from_lists(visits)


def demo_items() -> pl.DataFrame:
    """The shop's item table: its 480 products and 16 new ones, with a category, a brand, a price and a title."""
    rng, rows = np.random.default_rng(0), []
    for department, kinds in DEPARTMENTS.items():
        for place, kind in enumerate(kinds):
            usual_price = rng.lognormal(3.5, 0.8)
            for colour in (*COLOURS, NEW_COLOUR) if place < 2 else COLOURS:
                name, price = f"{colour} {kind}", round(usual_price * rng.uniform(0.85, 1.15), 2)
                rows.append((name, department, f"{colour.title()} Label", price, name.capitalize()))
    return pl.DataFrame(rows, ["item_id", "category", "brand", "price", "title"], orient="row")


def _with_funnel(views: list[str], rng: np.random.Generator) -> list[tuple[str, str]]:
    """(item, event type). One of the viewed products may go into the cart, and be bought at the end."""
    events = [(item, "view") for item in views]
    if rng.random() < CHANCES["cart"]:
        place = int(rng.integers(len(views)))
        events.insert(place + 1, (views[place], "cart"))
        if rng.random() < CHANCES["purchase"]:
            events.append((views[place], "purchase"))
            if rng.random() < CHANCES["complement"]:
                colour, kind = views[place].split(" ", 1)
                events.append((f"{colour} {COMPLEMENTS[kind]}", "purchase"))
    return events


def _browsing(sessions: int, seed: int) -> list[list[str]]:
    rng, shape = np.random.default_rng(seed), (len(DEPARTMENTS), 6, len(COLOURS))
    names = [f"{colour} {kind}" for kinds in DEPARTMENTS.values() for kind, colour in product(kinds, COLOURS)]
    appeal = np.random.default_rng(0).lognormal(sigma=0.8, size=len(names))  # the same shop for every seed
    firsts = rng.choice(len(names), sessions, p=appeal / appeal.sum())
    visits = []
    for first, length in zip(firsts, 1 + rng.geometric(0.25, sessions), strict=True):
        visit = [int(first)]
        for move in rng.choice(list(MOVES), length - 1, p=list(MOVES.values())):
            department, kind, colour = np.unravel_index(visit[-1], shape)
            drawn = rng.integers(shape)
            places = {
                "next product": (department, (kind + 1) % 6, colour),
                "other colour": (department, kind, drawn[2]),
                "same department": (department, drawn[1], drawn[2]),
                "anything": tuple(drawn),
            }
            back = visit[rng.integers(len(visit))]
            visit.append(int(np.ravel_multi_index(places[move], shape)) if move in places else back)
        visits.append([names[item] for item in visit])
    return visits
