"""The states that `--save` writes and `merge` reads."""

from collections import defaultdict
from pathlib import Path, PurePath

from streamr2.accumulators.shards import Shards, shard_states
from streamr2.cli.usage import print_notes
from streamr2.evaluation.scorecard import Scorecard, sums_of
from streamr2.files.sources import expand
from streamr2.inputs.keys import Key
from streamr2.kernel.state_array import StateArray
from streamr2.saving.files import load

MOST_TWINS = 10  # of thousands of empty shards, say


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
    shards = _without_twins(shards, notes)
    print_notes(notes)
    return shards


def check_destination(path: Path | None) -> None:
    """Refuse before the work, and never replace a log that a glob has put after --save."""
    if path and not path.parent.is_dir():
        raise ValueError("--save names a folder that does not exist")
    if path and path.is_file():
        with path.open("rb") as file:
            if (start := file.read(200)) and b'"streamr2"' not in start:
                raise ValueError(f"--save would replace {path}, which is not a saved state")


def _without_twins(shards: Shards, notes: list[str]) -> Shards:
    """One file that was saved under both its full and its relative path counts once."""
    kept, states = Shards(), shard_states(shards)
    names_by_sums = defaultdict[bytes, list[Key]](list)
    for name, card in states.items():
        totals = sums_of(card).totals().values()
        alike = names_by_sums[b"".join(StateArray.of(total).records.tobytes() for total in totals)]
        twins = [twin for twin in alike[:MOST_TWINS] if card.__same_rows__(states[twin])]
        same_file = [twin for twin in twins if _may_be_one_path(str(twin), str(name))]
        if twins and any(total.m2_true for total in totals):
            verdict = "they count once" if same_file else "both count"
            notes.append(
                f"shards {(same_file or twins)[0]!r} and {name!r} have the same sums; {verdict}"
            )
        if not same_file:
            alike.append(name)
            kept.add(name, card)
    return kept


def _may_be_one_path(*names: str) -> bool:
    relative, full = sorted(map(PurePath, names), key=PurePath.is_absolute)
    ending = tuple(part for part in relative.parts if part != "..")
    return full.is_absolute() and full.parts[-len(ending) :] == ending
