import os
import time

import pytest

from iterion_temporal.blobs import open_blobs
from iterion_temporal.errors import NodeError


@pytest.fixture
def aws(s3_env, monkeypatch):
    for name in os.environ:
        if name.startswith("AWS_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in s3_env.items():
        monkeypatch.setenv(name, value)
    return monkeypatch


def test_blobs_are_kept_listed_and_deleted_under_their_prefix(aws):
    blobs, neighbour = open_blobs("s3://iterion/a/b"), open_blobs("s3://iterion/a")
    data = bytes(range(256)) * 50_000  # large enough to go in parts
    digest, empty = blobs.put(data), blobs.put(b"")

    assert (blobs.get(digest), blobs.get(empty)) == (data, b"")
    listed = dict(blobs.listing())
    assert set(listed) == {digest, empty}
    assert listed[digest] == pytest.approx(time.time(), abs=300)
    assert list(neighbour.listing()) == []

    blobs.delete(digest)
    blobs.delete(digest)
    with pytest.raises(NodeError, match=f"{digest} is missing from s3://iterion/a/b"):
        blobs.get(digest)


def test_a_refusal_is_a_node_s_error(aws):
    aws.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(NodeError, match=r"cannot store 4 bytes in s3://iterion/a: .*403"):
        open_blobs("s3://iterion/a").put(b"data")
