import pytest

from safeopt_devices import registry


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Another package, installed as pip would leave it."""
    info = tmp_path / "acme_stim-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-stim\nVersion: 1.0\n", encoding="utf-8")
    (tmp_path / "acme_stim.py").write_text("class Config: ...\n", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)

    def declare(line):
        (info / "entry_points.txt").write_text(f"[safeopt_hil.stimulators]\n{line}\n", encoding="utf-8")
        registry._installed.cache_clear()

    yield declare
    registry._installed.cache_clear()


def test_a_plug_in_is_found_beside_our_own_drivers(plug_in):
    plug_in("acme = acme_stim:Config")
    assert registry.find("stimulator", "acme").__module__ == "acme_stim"
    with pytest.raises(ValueError, match=r"acme, .*pulsepal, rehastim2, stimjim, text"):
        registry.find("stimulator", "acne")


def test_a_broken_plug_in_harms_no_other(plug_in):
    plug_in("acme = acme_stim:Missing")
    with pytest.raises(ValueError, match="Reinstall"):
        registry.find("stimulator", "acme")
    assert registry.find("stimulator", "stimjim").__name__ == "StimJimConfig"


def test_a_plug_in_cannot_silently_replace_another_driver(plug_in):
    plug_in("stimjim = acme_stim:Config")
    with pytest.raises(ValueError, match="Uninstall"):
        registry.find("stimulator", "stimjim")
