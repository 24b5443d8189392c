"""Tells a file's format from its first bytes, whatever its name."""

import os
import re
from functools import partial
from itertools import chain

from streamr2.files.delimited import Delimited
from streamr2.files.json_records import START, open_json
from streamr2.files.request import Format, Request, matches
from streamr2.files.sources import Source, check_no_table_format
from streamr2.files.typed import Feather, Parquet
from streamr2.saving.files import IS_A_DATABASE, SQLITE_MAGIC

OTHER_FORMATS = {
    rb"BZh\d1AY": "packed with bzip2",
    rb"\xfd7zXZ": "packed with xz",
    rb"\x04\x22\x4d\x18": "packed with LZ4",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF|CDF[\x01\x02]": "HDF5 or NetCDF",
    rb"ORC\x11|ORC\n": "ORC",
    rb"Obj\x01": "Avro",
    rb"%PDF": "a PDF",
    rb"PAR1|ARROW1|PK\x03\x04": "Parquet, Feather or a workbook, but packed",
}


def open_format(source: Source, request: Request, checked_folders: set[str]) -> Format:
    wanted = [name for name in request.names if not matches(name, source.partitions)]
    with open(source.path, "rb", buffering=0) as file:
        magic = file.read(len(SQLITE_MAGIC))
    if magic.startswith(b"PAR1"):
        check_no_table_format(os.path.dirname(os.path.abspath(source.path)), checked_folders)
        return Parquet(source.path, source.is_small)
    if magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return Feather(source.path, is_stream=magic[0] == 0xFF)
    if magic.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        from streamr2.files.workbook import sheet_as_csv

        as_csv = request._replace(separator=",", quote="double")
        return Delimited(sheet_as_csv(source.path, as_csv, wanted), as_csv, wanted)
    if magic == SQLITE_MAGIC:
        raise ValueError(f"this {IS_A_DATABASE}")
    chunks = source.chunks(request.encoding)
    start = next(chunks, b"")
    for pattern, what in OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise ValueError(
                f"this is {what}; give text (plain, gzip or zstd), Parquet, Feather or a workbook"
            )
    if 10 * start[:1000].count(0) > len(start[:1000]):
        raise ValueError("this is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
    if found := START.match(start):
        return open_json(partial(source.chunks, request.encoding), found, wanted)
    return Delimited(chain([start], chunks), request, wanted)
