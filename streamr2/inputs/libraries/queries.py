"""DuckDB's relations and Spark's frames. Two queries need not give their rows in one order."""

from typing import Any

from streamr2.inputs.libraries.adapter import Adapter


class Queries(Adapter):
    def shape(self, values: Any, name: str) -> tuple[int, ...]:
        raise ValueError(
            f"{name} is a query ({type(values).__name__}), whose rows come in no fixed order; "
            "give score_table the table and the columns' names"
        )


ADAPTER = Queries()
