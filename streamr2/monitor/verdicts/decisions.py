"""What people tell a monitor: that a change is meant."""

from streamr2.inputs.times import DAY
from streamr2.monitor.store.databases.database import Transaction
from streamr2.monitor.store.ledger import Ledger
from streamr2.monitor.store.schema import Model
from streamr2.monitor.verdicts.judging import Judging
from streamr2.monitor.verdicts.report import segments_of

# What counts as "today's errors", unless they changed more lately. It is enough for a verdict.
ACCEPTED_DAYS = 3


def accept(transaction: Transaction, name: str, now: float) -> None:
    ledger = Ledger.up_to_date(transaction)
    model = _model(ledger, name)
    segments = [s.segment[0] for s in segments_of(ledger, [name])]
    health = Judging(ledger, name, now, None).healths(segments)[None]
    since = int(health.since.timestamp()) if health.since else model.errors_from
    if health.status.endswith("stalled"):  # it is the traffic that has changed
        model = model._replace(arrivals_from=max(since, int(now) - ACCEPTED_DAYS * DAY))
    else:
        days_ago = int(health.end.timestamp()) - ACCEPTED_DAYS * max(DAY, ledger.hour)
        # The hour in which it began may hold rows of the old level.
        model = model._replace(errors_from=max(since + ledger.hour, days_ago), reference="")
    ledger.catalogue.models[model.id] = model
    ledger.save()


def retire(transaction: Transaction, name: str, now: float) -> None:
    ledger = Ledger.up_to_date(transaction)
    model = _model(ledger, name)
    ledger.catalogue.models[model.id] = model._replace(retired=int(now))
    ledger.save()


def _model(ledger: Ledger, name: str) -> Model:
    ledger.catalogue.check_known(name)
    return ledger.catalogue.model(name)
