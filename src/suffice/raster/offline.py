"""Keeps GDAL from opening a connection, whatever a local file says."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from suffice.errors import SufficeError

# curl knows no such proxy, and gives up before it connects.
OPTIONS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "none://none",
    "GDAL_HTTPS_PROXY": "none://none",
}
_VIRTUAL = re.compile(rb"<(VRTDataset|OGRVRTDataSource)")
_SERVICE = re.compile(
    rb"<(GDAL_WMS|GDAL_WMTS|WCS_GDAL|OGRWFSDataSource|GDALTileIndexDataset|(\w+:)?\w*Capabilities|TileMap|Services)\b"
    rb"|gdal_streamed_alg|stac_version",
    re.IGNORECASE,
)
_SOURCES = ("sourcefilename", "sourcedataset", "srcdatasource")
_HEAD_BYTES = 2**15


def refuse_remote(path: Path, seen: set[Path] | None = None) -> None:
    """A virtual dataset may draw only on local files. Some of GDAL's drivers connect without curl or its proxy."""
    seen = set() if seen is None else seen
    if (path := path.resolve()) in seen or not path.is_file() or not os.access(path, os.R_OK):
        return
    seen.add(path)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).partition(b"\0")[0]
    if _SERVICE.search(head) and b"<FeatureCollection" not in head:
        raise SufficeError(f"{path} describes data that lies elsewhere, and only local files are read. Download it.")
    if not _VIRTUAL.search(head):
        return
    try:
        elements = list(ElementTree.parse(path).iter())
    except ElementTree.ParseError as error:
        raise SufficeError(f"{path} is not well-formed XML ({error}). Correct it.") from None
    named = ((own.tag, own.text or "") for own in elements), (pair for own in elements for pair in own.items())
    for source in {
        text.strip() for pairs in named for tag, text in pairs if tag.rpartition("}")[2].lower() in _SOURCES
    }:
        name = part[1] if (part := re.fullmatch(r'\w+:"([^"]*)":[\w/]+', source)) else source  # as NETCDF:"a.nc":red
        found = [own for own in (path.parent / name, Path(name)) if "://" not in name and os.path.exists(own)]
        if not found:
            raise SufficeError(
                f"{path} draws on {source[:200]}, which is no local file. Download it, or correct the path."
            )
        for own in found:
            refuse_remote(own, seen)
