import huggingface_hub.hf_api
import pytest
from huggingface_hub import constants

from tests.support.hub import TOKEN, Hub
from tests.support.server import serve


@pytest.fixture
def hub(monkeypatch, tmp_path):
    stand_in = Hub()
    with serve(stand_in) as stand_in.url:
        # The client reads its environment once, at import.
        template = stand_in.url + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {
            "ENDPOINT": stand_in.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_TOKEN_PATH": str(tmp_path / "none"),
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", stand_in.url)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
        for name, value in {
            "HF_ENDPOINT": stand_in.url,
            "HF_TOKEN": TOKEN,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }.items():
            monkeypatch.setenv(name, value)
        yield stand_in
