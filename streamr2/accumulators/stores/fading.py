"""The inside of Decaying."""

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.math import exp2, isnan
from cython.cimports.streamr2.accumulators.stores.running import Running
from cython.cimports.streamr2.inputs.rows import Row, read_row
from cython.cimports.streamr2.kernel.state import (
    COUNTED,
    MISSING,
    State,
    add_row,
    clear,
    is_safe,
    merge,
    overflow,
    row_magnitude,
    scale,
)
from cython.cimports.streamr2.kernel.state_array import StateArray, copied_states

# Half-lives after which the old rows' weights are brought up to date, before new ones grow large.
SETTLE_AFTER = cython.declare(double, 8)


@cython.cclass
class Fading(Running):
    """Decay by giving new rows more weight, so that old ones are not rounded again at every row.

    `state` has the weights as they stood `age` rows, or seconds, ago.
    """

    _half_life = cython.declare(double, visibility="public")
    _latest = cython.declare(double, visibility="public")  # by time: of the newest counted row
    age: double
    present: State

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, y_true: double, y_pred: double, weight: double) -> cython.int:
        state = cython.address(self.state)
        if not is_safe(row_magnitude(y_true, y_pred, weight)):
            overflow()
        self.age += 1
        if self.age > SETTLE_AFTER * self._half_life:
            self.settle()
        weight *= exp2(self.age / self._half_life)
        return add_row(state, state, y_true, y_pred, weight) or overflow()

    @cython.cfunc
    @cython.exceptval(check=False)
    def settle(self) -> cython.void:
        self.state = self.read()[0]
        self.age = 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def read(self) -> cython.pointer[State]:
        if self.age == 0:
            return cython.address(self.state)
        present = cython.address(self.present)
        scale(present, cython.address(self.state), exp2(-self.age / self._half_life))
        return present

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def merge_later(self, added: State, lag: cython.longlong) -> cython.int:
        """Merge in later rows, whose weights are as they stood `lag` rows before their end."""
        state = cython.address(self.state)
        self.age += added.n
        if self.age > SETTLE_AFTER * self._half_life:
            self.settle()
        if added.n:
            growth: double = exp2((self.age - lag) / self._half_life)
            scale(cython.address(added), cython.address(added), growth)
        return merge(state, state, cython.address(added)) or overflow()

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def merge_at(self, added: cython.pointer[State], time: double) -> cython.int:
        """Merge in rows whose weights are as they stood at that time; all or none."""
        state, age, latest = self.state, self.age, self._latest
        if added.n:
            latest = max(latest, time) if state.n else time
            age += latest - self._latest if state.n else 0
            if age > SETTLE_AFTER * self._half_life:
                scale(cython.address(state), cython.address(state), exp2(-age / self._half_life))
                age = 0
            scale(added, added, exp2((age - (latest - time)) / self._half_life))
        if not merge(cython.address(state), cython.address(state), added):
            overflow()
        self.state, self.age, self._latest = state, age, latest
        return 0

    def _update_at(self, y_true: object, y_pred: object, weight: object, time: double) -> None:
        row = cython.declare(Row)
        verdict = read_row(cython.address(row), y_true, y_pred, weight, self._omit)
        if verdict == COUNTED and time == time:
            alone = cython.declare(State)
            clear(cython.address(alone))
            if not is_safe(row_magnitude(row.y_true, row.y_pred, row.weight)):
                overflow()
            add_row(
                cython.address(alone), cython.address(alone), row.y_true, row.y_pred, row.weight
            )
            self.merge_at(cython.address(alone), time)
        else:
            self.state.n_skipped += verdict in (COUNTED, MISSING)

    def _absorb_at(self, states: StateArray, time: double) -> None:
        total: StateArray = states.merged()
        self.merge_at(total.states, time)

    def _append(self, later: Fading) -> None:
        self.merge_later(later.read()[0], 0)

    def _weigh(
        self,
        y_true: cython.const[double][:],
        y_pred: cython.const[double][:],
        weight: cython.const[double][:] | None,
        run: Py_ssize_t,
        out: double[::1],
    ) -> None:
        """For checked rows, write weights that grow with each counted row of a run."""
        step: double = exp2(1 / self._half_life)
        for piece in range((len(out) + run - 1) // run):
            growth: double = 1
            for i in range(piece * run, min((piece + 1) * run, out.shape[0])):
                w: double = 1.0 if weight is None else weight[i]
                out[i] = w * growth
                if w > 0 and not isnan(y_true[i] - y_pred[i]):
                    growth *= step

    def _append_runs(self, runs: StateArray) -> None:
        for i in range(runs.count):
            self.merge_later(runs.states[i], runs.states[i].n - 1)

    def _contents(self) -> tuple[StateArray, float]:
        return copied_states(cython.address(self.state), 1), self.age

    def _resume(self, age: double, most: double) -> None:
        if not 0 <= age <= min(SETTLE_AFTER * self._half_life, most):
            raise ValueError("its age is out of range")
        self.age = age
