import pytest

import recokit
from recokit.testing import planted


@pytest.mark.slow
def test_fpmc_learns_from_the_last_click_alone():
    model = recokit.Recommender(preset="fpmc", network={"width": 32}).fit(planted(600))
    assert model.evaluate(planted(50, seed=3), k=3)["P@3"] > 80
    alone, after_others = (dict(model.recommend([*earlier, "item-5"], 5)) for earlier in ([], ["item-30", "item-9"]))
    assert after_others == pytest.approx(alone, rel=1e-3)
