import pytest
from recokit_conv import Conv

from recokit.testing import checks


@pytest.mark.parametrize("check", checks("encoder"))
def test_contract(check):
    check(Conv())
