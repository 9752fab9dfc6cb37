"""A large file of weights is hashed once, and again after any change."""

import hashlib
import os
import time

from tercet.storage.cache import hash_model_files


def test_a_large_file_is_read_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr("tercet.storage.cache._LARGE_BYTES", 4)
    monkeypatch.setattr("tercet.storage.cache._SETTLED_SECONDS", 0.05)
    path, reads, digest = tmp_path / "model.safetensors", [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: reads.append(1) or digest(*given))
    for number, content in enumerate((b"first", b"other"), start=1):
        path.write_bytes(content)
        os.utime(path, (0, 0))  # as a copy that keeps the dates does
        time.sleep(0.1)
        for _ in range(2):
            assert hash_model_files(tmp_path) == {path.name: hashlib.sha256(content).hexdigest()}
        assert len(reads) == number
