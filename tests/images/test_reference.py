from docker.auth import INDEX_NAME, resolve_repository_name
from docker.utils import parse_repository_tag
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.images.reference import is_reference, locate, repository

HOSTS = [
    *("", "docker.io/", "index.docker.io/", "registry-1.docker.io/", "docker.io:443/", "Docker.IO/", "index.r.test/"),
    *("localhost/", "localhost:5000/", "Localhost/", "nodot/", "nodot:80/", "127.0.0.1:5000/", "[::1]/", "[::1]:5000/"),
]
PARTS = ["a", "library", "localhost", "docker.io", "a.b", "a__b-1", "5000"]


@settings(max_examples=500)
@given(
    st.sampled_from(HOSTS),
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=3),
    st.sampled_from(["", ":latest", ":5000", ":V1.0-a_b"]),
    st.sampled_from(["", "@sha256:" + "d" * 64]),
)
def test_names_are_split_as_the_docker_sdk_splits_them(host, parts, tag, digest):
    name = host + "/".join(parts) + tag + digest
    assert is_reference(name)
    expected = parse_repository_tag(name.partition("@")[0])[0]
    registry, path = resolve_repository_name(expected)
    if registry == INDEX_NAME and "/" not in path:
        path = f"library/{path}"
    assert (repository(name), locate(name)) == (expected, (registry, path))
