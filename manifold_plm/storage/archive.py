"""The container: a ZIP file of one JSON document, its arrays, and a checksum of both."""

import hashlib
import io
import json
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from manifold_plm.errors import InputError, ModelFileError
from manifold_plm.storage.values import from_json, to_json

FORMAT = 2
MAX_BYTES = 1 << 30  # once unpacked
_DOCUMENT, _CHECKSUM = "model.json", "sha256"


def pack_archive(content: Any, file_format: int = FORMAT) -> bytes:
    """The bytes of a file. Equal content gives equal bytes."""
    arrays: list[np.ndarray] = []
    document = {"format": file_format, "written_by": f"manifold-plm {version('manifold-plm')}"}
    document["content"] = to_json(content, arrays)
    members = {_DOCUMENT: json.dumps(document, allow_nan=False).encode()}
    for number, array in enumerate(arrays):
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{number}.npy"] = buffer.getvalue()
    if sum(map(len, members.values())) > MAX_BYTES:
        raise InputError(f"The model is over {MAX_BYTES >> 30} GB. Use fewer terms or levels.")
    members[_CHECKSUM] = _checksum(list(members.values()))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack_archive(file: Any, name: Path) -> tuple[Any, int]:
    """Return the content of an open file, and its format."""
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES + 64:
            raise ModelFileError(f"{name} unpacks to over {MAX_BYTES >> 30} GB, so is no model.")
        document = json.loads(text := archive.read(_DOCUMENT))
        if document["format"] > FORMAT:
            raise ModelFileError(
                f"{name} has format {document['format']}, and this version reads up to format "
                f"{FORMAT}. Upgrade manifold-plm."
            )
        if document["format"] not in range(1, FORMAT + 1):
            raise ValueError("its format is unknown")
        members = [archive.read(f"{k}.npy") for k in range(len(archive.namelist()) - 2)]
        if archive.read(_CHECKSUM) != _checksum([text, *members]):
            raise ValueError("its checksum does not match")
    arrays = [np.load(io.BytesIO(data), allow_pickle=False) for data in members]
    return from_json(document["content"], arrays), document["format"]


def _checksum(members: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join(members)).hexdigest().encode()
