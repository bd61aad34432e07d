"""Presets that are plugins: settings, as a config file would give them."""

from recokit.settings.layers import IDS_ONLY, Settings

# Rendle et al. (2010), for sessions that have no user: an item scores a dot product with the last click's factors.
FPMC: Settings = {
    **IDS_ONLY,
    "embedder": "random",
    "encoder": "markov",
    "reranker": "none",
    "network": {"head": "dot", "events": False},
}
