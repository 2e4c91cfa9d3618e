import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a file of a few kilobytes behave as a large one: sampled at its start, and read in pieces."""
    monkeypatch.setattr("shoal.io.text.PIECE_BYTES", 500)
