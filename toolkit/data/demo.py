"""A generated shop, for trying recokit with no data. Accuracy on it says nothing about real logs."""

from itertools import product

import numpy as np

from recokit.data.sessions import Sessions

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


def demo_shop(sessions: int = 8000, seed: int = 0) -> Sessions:
    """Visitors who browse 480 products such as "green tent", mostly keeping to a department and a colour."""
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
    return Sessions.from_lists(visits)
