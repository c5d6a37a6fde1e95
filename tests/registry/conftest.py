import pytest

from tests.registry.support import LINEAR
from tests.support import small_site


@pytest.fixture
def site(tmp_path):
    return small_site(tmp_path / "site", 100, 0, field=LINEAR)
