"""Random NumPy programs with views, copies and writes, which run on arrays and on tensors alike."""

import copy
import numbers
import random
import warnings

import numpy as np

import autograd_core as ag

# In each statement, `a` and `b` are earlier values. One that assigns `r` adds a value.
VIEWS = """
    a[0]; a[-1]; a[1:]; a[::-1]; a[::2]; a[..., 1:]; a[..., 0]; a[..., ::-2]; a[None]; a[:, None]
    a[...]; a[1:, 1]; a[:0]; a.T; a.mT; a.real; a.conj(); list(a)[1]; a.swapaxes(0, -1)
    a.reshape(-1); a.reshape(2, -1); a.reshape(-1, 3); a.reshape(-1, 2, order="F"); a.ravel()
    np.reshape(a, (3, -1)); a.ravel("F"); np.flip(a); np.flip(m=a, axis=0); np.rot90(a)
    np.array_split(a, 2)[1]; np.split(a, [1], -1)[0]; np.unstack(a)[0]; np.diag(a); a.diagonal()
    np.einsum("ii->i", a); np.einsum("ij->ji", a); np.einsum(a, [0, 1], [1, 0]); a.squeeze()
    np.expand_dims(a, -1); np.broadcast_to(a, (2, *a.shape)); np.atleast_2d(a)
    np.moveaxis(a, 0, -1)
    np.diff(a, 0); np.real_if_close(a); a.astype(float, copy=False); a[:2, :2]; a.transpose(1, 0)
    np.lib.stride_tricks.sliding_window_view(a, 2, 0); a[:][:][:][::-1][:][:][:].T[:][:]
"""
COPIES = """
    a.copy(); a.copy("F"); np.copy(a); a.flatten(); a.astype(float); +a; a * 1; np.sin(a); a + b
    a * np.cos(b); a[[0]]; a[[1, 0]]; np.tile(a, 1); np.roll(a, 0); np.roll(a, 0, 0); a.sum(())
    a.sum(0); np.repeat(a, 1, 0); np.concatenate([a]); np.stack([a])[0]; np.zeros_like(a)
    np.ones_like(a); copy.copy(a); copy.deepcopy(a); a.take(0, 0); np.delete(a, [], 0)
    np.pad(a, 0); np.resize(a, a.shape); np.clip(a, None, None); a.max(()); a.mean(())
    np.einsum("ij->i", a); np.append(a, []); np.hstack([a]); np.block([a]); np.nan_to_num(a)
    a * (2 if np.isscalar(a) else 3); a * (2 if isinstance(a, np.ndarray) else 3)
    a * (2 if isinstance(a, numbers.Real) else 3); a * (2 if hasattr(a, "__len__") else 3)
"""
WRITES = """
    a[0] = b; a[...] = b; a[-1] = b.sum() / 9; a[1:] = a[:-1]; a[::-1] = a; a[...] = a.T; a[0] = 0.5
    a[0][1] = b.sum() / 9; a[..., 0] += b.sum() / 9; a[[1, 0]] = +a[:2]; a[[0, 0]] *= 1.5; a += b
    a *= np.cos(b); a *= 0.7; a -= a[0]; a[1:] += a[:-1]; a.fill(0.25); a.sort(); a.sort(0)
    a[np.arange(a.size).reshape(a.shape) % 2 == 0] = 0.3; np.sin(a, out=a); np.add(a, b, out=a)
    np.put(a, [0, -1], b.sum() / 9); np.copyto(a, b); np.fill_diagonal(a, 0.1); a.flat[1] = 0.2
    a.flat[::2] = 0.4; np.add.at(a, [0, 0], 0.1); [row.__imul__(0.5) for row in a[..., None]]
"""
# Tensors run the first statement, and arrays the second.
UNRECORDED = {
    "r = a.data; r[...] = 0.6; r = None": "a[...] = 0.6",
    "held.append(a.data)": "held.append(a)",
    "held[-1][...] *= 0.5": "held[-1][...] *= 0.5",
    "a.data *= 0.5": "a *= 0.5",
    "a.assign(0.8)": "a[...] = 0.8",
    "with ag.no_grad(): a[0] = 0.9": "a[0] = 0.9",
}
SHAPES = [(6,), (2, 3), (3, 3), (2, 2, 3), (9, 8)]


def split_statements(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


class Program:
    """A function of one array. It returns a weighted sum of the final state of all its values."""

    def __init__(self, seed, is_eager=False, excluded=()):
        generator = random.Random(seed)
        self.shape, self.layout = generator.choice(SHAPES), generator.choice("CCFS")
        self.values = np.random.default_rng(seed).uniform(0.5, 1.5, self.shape)
        self.steps, self.is_eager = [], is_eager
        groups = [
            ["r = " + x for x in split_statements(VIEWS)],
            ["r = " + x for x in split_statements(COPIES)],
            split_statements(WRITES),
            list(UNRECORDED),
        ]
        while len(self.steps) < 12:
            (group,) = generator.choices(groups, [4, 2, 4, 2 * is_eager])
            statement = generator.choice(group)
            is_type_test = "if" in statement.split()
            if not ((is_eager and is_type_test) or any(x in statement for x in excluded)):
                self._try_step((statement, generator.randrange(4), generator.randrange(99)))

    def _try_step(self, step):
        self.steps.append(step)
        try:
            with warnings.catch_warnings(action="error"):
                self.run_steps(self.make_argument())
        except (ValueError, IndexError, TypeError, AttributeError, Warning):
            self.steps.pop()

    def make_argument(self, values=None):
        values = self.values if values is None else values
        if self.layout == "S" and not self.is_eager:
            return np.repeat(values, 2, -1)[..., ::2]
        return values.copy("F" if self.layout == "F" else "C")

    def run_steps(self, x):
        values = [x]
        scope = {"np": np, "ag": ag, "copy": copy, "numbers": numbers, "held": []}
        for statement, age, index in self.steps:
            a, b = values[-1 - age % len(values)], values[index % len(values)]
            scope.update(a=a, b=b, r=None)
            if not isinstance(x, ag.Tensor):
                if a.size > 500 or not (a.ndim or "if" in statement.split()):
                    raise ValueError("the operand is too large, or is a scalar")
                is_write = not statement.startswith("r = ") or statement in UNRECORDED
                if (is_write and not a.flags.writeable) or ("einsum" in statement and not a.size):
                    raise ValueError("NumPy accepts some of these calls by accident")
                statement = UNRECORDED.get(statement, statement)
            exec(statement, {}, scope)  # a trace rejects a change to globals
            if scope["r"] is not None:
                values.append(scope["r"])
        return values

    def __call__(self, x):
        return sum(
            (np.sin(value) * np.cos(np.arange(value.size) + index).reshape(value.shape)).sum()
            for index, value in enumerate(self.run_steps(x))
        )

    def evaluate(self, values=None):
        return self(self.make_argument(values))

    def __repr__(self):
        return f"{self.shape} {self.layout} {self.steps}"
