import pytest

import recokit

QUICK = {"network": {"width": 32}, "training": {"epochs": 2}}


@pytest.fixture(scope="session")
def shop():
    return recokit.demo_shop(4000)


@pytest.fixture(scope="session")
def later_shop():
    return recokit.demo_shop(300, seed=1)


@pytest.fixture(scope="session")
def model_folder(shop, tmp_path_factory):
    """The default pipeline, made small. Tests must not change the folder."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    recokit.Recommender(**QUICK).fit(shop).save(folder)
    return folder


@pytest.fixture(scope="session")
def model(model_folder):
    return recokit.load(model_folder)
