"""The monitor's file. Each event is one statement, whose triggers pair predictions with labels.

A cell is one series (model and segment) in one bucket. New events go to `log`, which upkeep folds
into `cells`. Nothing is subtracted: a correction marks its cell `dirty`, to be summed again.
"""

APPLICATION_ID = int.from_bytes(b"SR2m")
VERSION = 1


STATEMENTS = [
    """create table settings (
        width integer not null, keep_rows integer not null, keep_states integer not null,
        refused integer not null default 0, expired_labels integer not null default 0)""",
    """create table series (
        id integer primary key, model text not null, segment text not null,
        unique (model, segment))""",
    # A bucket's rows are kept from its end or, for old history, from its first write.
    """create table buckets (
        bucket integer primary key, kept_from integer not null,
        closed integer not null default 0)""",
    "create index open_buckets on buckets (kept_from) where not closed",
    "create index buckets_to_clear on buckets (bucket) where closed = 1",  # 2 once rows are gone
    """create table predictions (
        id not null, model integer not null, series integer not null, bucket integer not null,
        y_pred real, arrived integer not null, primary key (id, model)) without rowid""",
    "create index predictions_by_cell on predictions (bucket, series)",
    "create table labels (id not null primary key, y_true real, arrived integer) without rowid",
    "create index waiting_labels on labels (arrived) where arrived is not null",
    """create table log (
        series integer, bucket integer, predicted integer, paired integer,
        y_true real, y_pred real, delay real)""",
    """create table dirty (
        bucket integer, series integer, primary key (bucket, series)) without rowid""",
    """create table cells (
        series integer, bucket integer, record blob not null, crc integer not null,
        primary key (series, bucket)) without rowid""",
    # Predictions
    """create trigger admit before insert on predictions
    when exists (select 1 from buckets where closed and bucket = coalesce(
        (select bucket from predictions where id = new.id and model = new.model), new.bucket))
    begin
        update settings set refused = refused + 1;
        select raise(ignore);
    end""",
    """create trigger opened after insert on predictions
    when not exists (select 1 from buckets where bucket = new.bucket) begin
        insert into buckets (bucket, kept_from)
            select new.bucket, max(new.arrived, (new.bucket + 1) * width) from settings;
    end""",
    """create trigger predicted after insert on predictions begin
        insert into log values (
            new.series, new.bucket, 1, exists (select 1 from labels where id = new.id),
            (select y_true from labels where id = new.id), new.y_pred, 0);
    end""",
    """create trigger admit_move before update of bucket on predictions
    when exists (select 1 from buckets where closed and bucket = new.bucket)
    begin
        update settings set refused = refused + 1;
        select raise(ignore);
    end""",
    """create trigger corrected after update on predictions begin
        insert into buckets (bucket, kept_from)
            select new.bucket, max(old.arrived, (new.bucket + 1) * width) from settings
            where not exists (select 1 from buckets where bucket = new.bucket);
        insert into dirty values (old.bucket, old.series), (new.bucket, new.series)
            on conflict do nothing;
    end""",
    # Labels
    """create trigger admit_label before insert on labels
    when (select min(closed) from predictions join buckets using (bucket) where id = new.id)
    begin
        update settings set expired_labels = expired_labels + 1;
        select raise(ignore);
    end""",
    """create trigger labelled after insert on labels begin
        insert into log
            select series, bucket, 0, 1, new.y_true, y_pred, max(0, new.arrived - arrived)
            from predictions join buckets using (bucket) where id = new.id and not closed;
    end""",
    """create trigger relabelled after update of y_true on labels begin
        insert into dirty
            select bucket, series from predictions join buckets using (bucket)
            where id = new.id and not closed on conflict do nothing;
    end""",
]

# Parameters: id, model, series, bucket, y_pred, arrived. Without a time, the first stamp stays.
# A missing value corrects nothing.
PREDICT = {
    timed: f"""insert into predictions values (?, ?, ?, ?, ?, ?) on conflict do update
        set series = excluded.series, y_pred = excluded.y_pred
        {", bucket = excluded.bucket" * timed}
        where excluded.y_pred is not null and (series != excluded.series
        or y_pred is not excluded.y_pred {"or bucket != excluded.bucket" * timed})"""
    for timed in (False, True)
}
LABEL = """insert into labels values (?, ?, ?) on conflict do update
    set y_true = excluded.y_true
    where excluded.y_true is not null and y_true is not excluded.y_true"""
