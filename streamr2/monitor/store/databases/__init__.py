"""One thin adapter for each database. The monitor's rules know neither."""

import os
import re

from streamr2.inputs.extras import require
from streamr2.monitor.store.databases.database import Database

Address = str | os.PathLike[str]
# Another URL; one whose two slashes a Path has folded; user:password@; or keywords and values.
MEANT_FOR_A_SERVER = (
    r"(?i)\w\w://|postgres[\w+]*:/|:[^/\\]*@|\b(password|pwd|dbname)\s*=|^\W*\w+=\S*\s+\w+="
)


def database_at(address: Address, writable: bool) -> Database:
    text = os.fspath(address)
    if text.startswith(("postgresql://", "postgres://")):
        require("postgres", "psycopg")
        from streamr2.monitor.store.databases.postgresql import PostgreSQL

        return PostgreSQL(text)
    if re.search(MEANT_FOR_A_SERVER, text):
        raise ValueError(
            "the address is not understood, and may hold a password, so it is not shown; "
            "give a file, or text that starts with postgresql://"
        )
    from streamr2.monitor.store.databases.sqlite import SQLite

    return SQLite(text, writable)
