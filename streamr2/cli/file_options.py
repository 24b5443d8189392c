"""The options of the commands that read logs."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from streamr2.cli.usage import check_usage, column
from streamr2.files.request import Request

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON, Parquet, Feather or workbooks; globs; folders; - for standard input.",
    ),
]


class Quoting(StrEnum):
    double = "double"
    backslash = "backslash"
    none = "none"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


def file_options(
    time: Annotated[
        list[str] | None,
        column("The rows' times. Repeat it for a date and an hour; '' is an unnamed first column."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Another marker of a missing value, such as -999."),
    ] = None,
    sep: Annotated[
        str | None, Option(metavar="C", help="The field separator, if it is not found.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="C", help="The decimal mark: . or ,")] = None,
    quote: Annotated[
        Quoting | None,
        Option(help="How a quote inside quotes is written; none if quotes are only text."),
    ] = None,
    date_order: Annotated[
        DateOrder | None, Option(help="How to read dates such as 01/02/2024.")
    ] = None,
    time_format: Annotated[
        str | None,
        Option(
            metavar="FORMAT", help="As for strptime, such as '%d.%m.%Y %H:%M'; %s is epoch seconds."
        ),
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of text that is not UTF-8, such as cp1252.")
    ] = None,
    sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The workbook's sheet, if several have the columns."),
    ] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="The columns go by number, from 1.")
    ] = False,
    comment: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Pass over the lines that start with this.")
    ] = None,
    skip_footer: Annotated[
        int, Option(min=0, metavar="N", help="Pass over each log's last N lines that have text.")
    ] = 0,
    keep_totals: Annotated[
        bool, Option("--keep-totals", help="Score a row even if it is the total of the others.")
    ] = False,
) -> Request:
    separator = "\t" if sep in ("\\t", "tab") else sep
    check_usage(
        (
            separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'),
            "--sep must be one ASCII character",
        ),
        (decimal not in (None, ".", ","), "--decimal must be . or ,"),
        ("" in (comment or ()), "--comment cannot be empty"),
    )
    return Request(
        numbers=[],
        times=tuple(time or ()),
        missing=tuple(sorted(set(missing or ()))),
        separator=separator,
        decimal=decimal,
        quote=quote,
        date_order=date_order,
        time_format=time_format,
        encoding=encoding,
        sheet=sheet,
        comments=tuple(comment or ()),
        skip_footer=skip_footer,
        keep_totals=keep_totals,
        has_header=not no_header,
    )


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above. It receives them as its first argument, a Request."""
    shared = inspect.signature(file_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def with_request(**given: Any) -> None:
        command(file_options(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*own, *shared.values()]
    with_request.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_request.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_request


def with_columns(
    request: Request, numbers: list[str], weight: str | None, keys: list[str]
) -> Request:
    check_usage(
        # A shell variable that is not set must not pick the unnamed column.
        ("" in (*numbers, weight, *keys), "a column's name cannot be empty"),
        (len(set(numbers)) < len(numbers), "--true and --pred name the same column"),
    )
    return request._replace(numbers=numbers, weight=weight, keys=tuple(keys))
