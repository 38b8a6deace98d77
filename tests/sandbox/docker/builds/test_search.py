import gzip
import io
import json
import tarfile

import pyarrow
import pytest

from harness.sandbox.docker.builds.search import _places
from harness.tar import File, pack


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lambda data: pyarrow.compress(data, "zstd", asbytes=True)])
def test_a_layer_is_read_however_a_registry_compressed_it(compress):
    manifest = json.dumps([{"Config": "config", "Layers": ["layer"]}]).encode()
    parts = {"config": b"{}", "layer": compress(pack({"kept": File(b"secret" * 9)})), "manifest.json": manifest}
    archive = io.BytesIO(pack({name: File(content) for name, content in parts.items()}))
    with tarfile.open(fileobj=archive, mode="r|") as saved:
        assert ("/kept", b"secret" * 9) in [(place, content.read()) for place, content in _places(saved)]
