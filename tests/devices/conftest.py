import pytest


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty place for calibrations."""
    directory = tmp_path / "calibrations für Tests"
    monkeypatch.setenv("CLSHIM_CALIBRATION_DIR", str(directory))
    return directory
