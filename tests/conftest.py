import polars as pl
import pytest
from typer.testing import CliRunner

import recokit
from recokit.cli import app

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
def described_folder(shop, tmp_path_factory):
    """The same, trained with the shop's item table."""
    folder = tmp_path_factory.mktemp("described") / "model"
    recokit.Recommender(**QUICK).fit(shop, items=recokit.demo_items()).save(folder)
    return folder


@pytest.fixture
def model(model_folder):
    return recokit.load(model_folder)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in the test's folder, and returns its standard output."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return command


@pytest.fixture
def write_log(tmp_path):
    def write(sessions, name="clicks.csv"):
        rows = [(f"{name}-{number}", item) for number, session in enumerate(sessions) for item in session]
        pl.DataFrame(rows, ["session_id", "item_id"], orient="row").write_csv(tmp_path / name)
        return tmp_path / name

    return write
