"""Pairs a model's outputs by name, where the actual values and the predictions carry names."""

from typing import Any, NamedTuple

from streamr2.inputs.libraries import adapter_for

Names = list[Any] | None
Order = list[int] | None  # the place of each output among those that came; None is as they came


class OutputNames(NamedTuple):
    true: Names = None
    pred: Names = None

    def arrange(self, came: OutputNames) -> tuple[OutputNames, Order, Order]:
        """The names from now on, and the order that brings each side of `came` into line."""
        true_places = _places(came.true, self.true, self.pred)
        true = came.true if true_places is None else picked(came.true, true_places)
        pred_places = _places(came.pred, true, self.pred, self.true)
        pred = came.pred if pred_places is None else picked(came.pred, pred_places)
        true_order, pred_order = map(_unless_in_order, (true_places, pred_places))
        paired = _places(came.pred, came.true) is not None
        unnamed = None in (true_places, pred_places) or any(map(_is_default, came))
        if (true_order or pred_order) and unnamed and not paired:
            side, other, names = (
                ("y_true", "y_pred", true) if true_order else ("y_pred", "y_true", pred)
            )
            raise ValueError(
                f"{side} has its columns in another order than before, and {other} has no names "
                f"to follow it by; give both in the order {names!r:.300}"
            )
        return OutputNames(self.true or true, self.pred or pred), true_order, pred_order

    def arrange_paired(self, came: OutputNames) -> tuple[OutputNames, Order]:
        """The same for outputs that are paired already, so that either side's names will do."""
        by_true, by_pred = _places(came.true, *self), _places(came.pred, *self[::-1])
        if by_true and by_pred and by_true != by_pred:
            raise ValueError(
                f"cannot merge: one pairs {_pairs(self)}, and the other {_pairs(came)}"
            )
        order = _unless_in_order(by_true or by_pred)
        true, pred = (names and picked(names, order) for names in came)
        return OutputNames(self.true or true, self.pred or pred), order


def names_of(values: Any, is_row: bool) -> Names:
    """Those of a frame's columns; or of the values in a row, or in each of a list of rows."""
    if type(values) in (list, tuple):
        names = names_of(values[0], is_row=True) if values and not is_row else None
        if names and any(names_of(row, is_row=True) != names for row in values):
            raise ValueError("the rows name their values in different orders; make a frame of them")
        return names
    is_frame = getattr(values, "ndim", 2) == 2 and not isinstance(values, tuple)
    if is_row and getattr(values, "ndim", 1) == 2 and len(values) > 1:
        return None  # a vector that stands as one column, whose heading names none of its values
    names = adapter_for(values).headings(values) if is_frame or is_row else None
    if not names:
        return None
    plain = [name if type(name) in (str, int) else str(name) for name in names]  # so that they save
    return plain if len(set(plain)) == len(plain) else None


def picked(items: Any, order: Order) -> Any:
    if order is None:
        return items
    return [items[i] for i in order] if type(items) is list else items[order]


def _places(names: Names, *known: Names) -> Order:
    """Where each of the first `known` list that has these very names stands among them."""
    if names is None:
        return None
    for wanted in known:
        if wanted is not None and set(wanted) == set(names):
            place = {name: i for i, name in enumerate(names)}
            return [place[name] for name in wanted]
    return None


def _unless_in_order(order: Order) -> Order:
    return None if order is None or order == sorted(order) else order


def _is_default(names: Names) -> bool:
    """pandas' labels for a bare array, which say nothing about its order."""
    return names is not None and names == list(range(len(names)))


def _pairs(names: OutputNames) -> str:
    return f"{names.true!r:.150} with {names.pred!r:.150}"
