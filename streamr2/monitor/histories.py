"""Reads from a monitor's store as much of each model's history as its verdicts need."""

from streamr2.inputs.keys import natural
from streamr2.inputs.times import DAY, EARLIEST, LATEST
from streamr2.monitor.store.catalogue import Kind, Series
from streamr2.monitor.store.history import History, read_history, read_track
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import Ruling
from streamr2.monitor.verdicts.judging import Question, model_from, segments_from
from streamr2.monitor.verdicts.thresholds import SEGMENT_ARRIVAL_DAYS

BUSIEST_OVER = 7 * DAY


def models_in_use(ledger: Ledger) -> list[str]:
    catalogue = ledger.catalogue
    names = catalogue.model_names()
    return sorted(
        (m for m in names if catalogue.decided(m, Ruling.RETIRED) == EARLIEST), key=natural
    )


def read_histories(
    ledger: Ledger,
    models: list[str],
    question: Question,
    most: int | None = None,
    also: str | None = None,
) -> tuple[dict[str, History], int]:
    """Read at most `most` series: the models, then the busiest segments. Also count the rest.

    The segment `also` is read in any case.
    """
    end = (int(question.now) // ledger.hour + 1) * ledger.hour
    decided_by = question.now if question.is_past else LATEST
    histories = {
        model: read_history(ledger, model, model_from(question), end, decided_by)
        for model in models[:most]
    }
    firsts = {model: segments_from(history, question) for model, history in histories.items()}
    segments: list[Series] = []
    for model in models:
        span = firsts.get(model, model_from(question)), end
        found = ledger.catalogue.of_model(model, Kind.HOURS, between=span).values()
        segments += [series for series in found if series.segment]
    wanted = len(models) + len(segments)
    if most is not None and wanted > most:
        first = int(question.now) - BUSIEST_OVER
        segments.sort(key=lambda series: -ledger.records(series, first)["predicted"].sum())
        segments = segments[: max(0, most - len(models))]
    omitted = wanted - len(histories) - len(segments)
    extra = [Series(Kind.HOURS, model, (also,)) for model in histories if also]
    # An earlier schema did not keep the arrivals of segments.
    arrivals_from = max(end - SEGMENT_ARRIVAL_DAYS * DAY, ledger.settings.upgraded)
    for series in sorted({*segments, *extra}, key=lambda series: natural(series.segment[0])):
        history = histories[series.model]
        first = firsts[series.model]
        track = read_track(ledger, series, first, end, history.decisions, arrivals_from)
        history.segments[series.segment[0]] = track
    return histories, omitted
