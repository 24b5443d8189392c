"""The `streamr2` command."""

import sys

from streamr2.integrations.extras import require


def main() -> None:
    try:
        require("cli", "duckdb", "pyarrow", "rich", "typer")
    except ModuleNotFoundError as error:
        print(f"streamr2: {error}", file=sys.stderr)
        sys.exit(2)
    from streamr2.cli.commands import app

    app(prog_name="streamr2")
