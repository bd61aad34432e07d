import pytest
from recokit_conv import Conv
from recokit_openers import Openers

from recokit.testing import checks


@pytest.mark.parametrize("check", checks("encoder"))
def test_the_encoder(check):
    check(Conv())


@pytest.mark.parametrize("check", checks("source"))
def test_the_source(check):
    check(Openers())
