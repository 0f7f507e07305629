import pytest

from streamlin.join import pages, pending


@pytest.fixture
def small_pages(monkeypatch):
    """A few thousand events then fill many files, parts and indexes."""
    monkeypatch.setattr(pages, "PAGE_BITS", 11)
    monkeypatch.setattr(pages, "PAGES_IN_MEMORY", 1)
    monkeypatch.setattr(pending, "MOVES", 128)
