"""Keep the rare payload that is too large for Temporal, such as a huge program, in a blob."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    ExternalStorage,
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
)

from .blobs import Blobs

LARGEST_INLINE_PAYLOAD = 1_000_000


class BlobDriver(StorageDriver):
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def name(self) -> str:
        return "iterion"

    async def store(
        self, context: StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        def put(payload: Payload) -> StorageDriverClaim:
            digest = self._blobs.put(payload.SerializeToString(deterministic=True))
            return StorageDriverClaim({"digest": digest})

        return [await asyncio.to_thread(put, payload) for payload in payloads]

    async def retrieve(
        self, context: StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        return [
            Payload.FromString(await asyncio.to_thread(self._blobs.get, claim.claim_data["digest"]))
            for claim in claims
        ]


def data_converter(blobs: Blobs, base: DataConverter | None = None) -> DataConverter:
    """`base`, by default the SDK's, with large payloads in `blobs`.

    If `base` has external storage of its own, that stays in charge of storing.
    """
    base, driver = base or DataConverter.default, BlobDriver(blobs)
    if theirs := base.external_storage:
        select = theirs.driver_selector or (lambda *_: theirs.drivers[0])
        storage = replace(theirs, drivers=[*theirs.drivers, driver], driver_selector=select)
    else:
        storage = ExternalStorage([driver], payload_size_threshold=LARGEST_INLINE_PAYLOAD)
    return replace(base, external_storage=storage)
