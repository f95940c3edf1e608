import pytest

from inprocess import make
from mome.models.hub import download
from mome.study.study import Study


@pytest.mark.parametrize("revision", ["", "@v1.0", "@refs/pr/1"])
def test_a_cached_repository_with_only_bin_weights_opens_offline(tmp_path, monkeypatch, revision):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder, commit = tmp_path / "hub/models--own--weights", "c0ffee" * 6 + "abcd"
    for name, text in [
        (f"refs/{revision[1:] or 'main'}", commit),
        (f"snapshots/{commit}/pytorch_model.bin", ""),
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    study = Study(make(tmp_path / "study", "quick", f"model.pretrained=own/weights{revision}"))
    assert study.local_pretrained is None
    file, source = download(study.settings.model.pretrained, tmp_path / "hub")
    assert file.name == "pytorch_model.bin"
    assert source == f"own/weights@{commit}"
