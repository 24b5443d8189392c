"""The states that `--save` writes and `merge` reads."""

from pathlib import Path

from streamr2.accumulators.shards import Shards, shard_states
from streamr2.cli.usage import print_notes
from streamr2.evaluation.files.sources import expand
from streamr2.evaluation.scorecard import Scorecard, sums_of
from streamr2.kernel.state_array import StateArray
from streamr2.saving.files import load


def load_shards(arguments: list[str]) -> Shards:
    shards = Shards()
    notes: list[str] = []
    for path in (path for text in arguments for path in expand(text, notes)):
        saved = load(path)
        if not (
            isinstance(saved, Shards)
            and isinstance(next(iter(shard_states(saved).values()), None), Scorecard)
        ):
            raise ValueError(f"{path}: this state was not written by `streamr2 score --save`")
        try:
            shards += saved
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    print_notes(notes + _twins(shards))
    return shards


def check_destination(path: Path | None) -> None:
    """Refuse before the work, and never replace a log that a glob has put after --save."""
    if path and not path.parent.is_dir():
        raise ValueError("--save names a folder that does not exist")
    if path and path.is_file():
        with path.open("rb") as file:
            if (start := file.read(200)) and b'"streamr2"' not in start:
                raise ValueError(f"--save would replace {path}, which is not a saved state")


def _twins(shards: Shards) -> list[str]:
    """One file saved under two spellings of its path is two shards, and most likely a mistake."""
    first_with: dict[bytes, object] = {}
    for name, card in shard_states(shards).items():
        totals = sums_of(card).totals().values()
        twin = first_with.setdefault(
            b"".join(StateArray.of(total).records.tobytes() for total in totals), name
        )
        if twin != name and any(total.m2_true for total in totals):
            return [f"shards {twin!r} and {name!r} have the same sums; both count"]
    return []
