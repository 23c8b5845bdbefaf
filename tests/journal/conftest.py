import pytest
from journals import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An empty journal location in each database."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "a.journal.db")
