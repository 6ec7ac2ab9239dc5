"""Downloads through the real hub client, from a mock hub on the loopback interface."""

import logging
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import save

from mmocc import InputError
from mmocc.models.backbones.pretrained import read_weights

REVISION_VALUES = {"main": 1, "v2": 2, "c" * 40: 3, "truncated": 4}


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves /org/name/resolve/REVISION/model.safetensors, with one value for each revision."""

    def do_HEAD(self):
        self.revision = self.path.split("/")[4]
        if (value := REVISION_VALUES.get(self.revision)) is None:
            self.send_response(404)
            self.send_header("X-Error-Code", "RevisionNotFound")
        else:
            self.content = save({"value": torch.tensor(value)})
            self.send_response(200)
            self.send_header("X-Repo-Commit", "c" * 40 if value == 3 else str(value) * 40)
            self.send_header("ETag", f'"etag{value}"')
            self.send_header("Content-Length", str(len(self.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.revision != "truncated":
            self.wfile.write(self.content)

    def log_message(self, *args):
        """Keep requests out of stderr."""


@pytest.fixture(autouse=True)
def serve_mock_hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.delenv("HF_HUB_VERBOSITY", raising=False)
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("source", "expected_value"),
    [("org/name", 1), ("hf://org/name", 1), ("org/name@v2", 2), (f"hf://org/name@{'c' * 40}", 3)],
)
def test_read_weights_downloads_requested_revision(source, expected_value):
    assert read_weights(source)["value"] == expected_value


@pytest.mark.parametrize(
    ("revision", "message"),
    [("truncated", "did not complete: peer closed"), ("unknown", "404"), ("", "after '@'")],
)
def test_failed_download_reports_one_line(revision, message, monkeypatch, caplog):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client's retry delay.
    with pytest.raises(InputError, match=f"^org/name@{revision}: .*{message}.*$"):
        read_weights(f"org/name@{revision}")
    assert not caplog.records
    assert logging.getLogger("huggingface_hub").level == logging.WARNING
