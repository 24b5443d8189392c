from datetime import UTC, datetime

from streamr2.inputs.keys import natural


def test_groups_shards_and_files_share_one_order():
    keys = [
        -10,
        "-2.5",
        2,
        "10",
        "a",
        "B",
        "part-2",
        "part-10",
        datetime(2024, 1, 1, tzinfo=UTC),
        None,
    ]
    assert sorted(keys[1::2] + keys[::2], key=natural) == keys
