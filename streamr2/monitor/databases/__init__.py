"""One thin adapter for each database. The monitor's rules know neither."""

import os
import re

from streamr2.inputs.extras import require
from streamr2.monitor.databases.database import Database

Address = str | os.PathLike[str]


def database_at(address: Address, writable: bool) -> Database:
    text = os.fspath(address)
    # A Path folds the two slashes into one.
    scheme = re.match(r"([\w+]{2,}):(//?)", text)
    if scheme and (scheme[2] == "//" or scheme[1].startswith("postgres")):
        if scheme[0] not in ("postgresql://", "postgres://"):
            raise ValueError(
                f"{scheme[0]} is not understood; give a file, or a postgresql:// URL as text"
            )
        require("postgres", "psycopg")
        from streamr2.monitor.databases.postgresql import PostgreSQL

        return PostgreSQL(text)
    from streamr2.monitor.databases.sqlite import SQLite

    return SQLite(text, writable)
