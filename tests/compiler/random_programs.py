"""Seeded random NumPy programs and their inputs."""

import numpy as np

import autograd_core as ag

LENGTHS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9, 16, 17, 33, 70]


def choose_item(rng, items):
    return items[rng.integers(len(items))]


def draw_shape(rng, max_rank=4):
    while (
        np.prod(shape := [choose_item(rng, LENGTHS) for _ in range(rng.integers(max_rank + 1))])
        > 4000
    ):
        pass
    return tuple(shape)


def draw_array(rng, shape, dtypes=("f4", "f4", "f8", "f8", "i8", "i4", "u1", "?")):
    """Return small integers, which are exact in any dtype, with an occasional NaN or infinity."""
    x = np.array(rng.integers(-3, 4, shape)).astype(choose_item(rng, dtypes))
    if x.dtype.kind == "f" and x.size and rng.random() < 0.15:
        x.flat[rng.integers(x.size)] = choose_item(rng, [np.nan, np.inf, -np.inf])
    return x


def draw_slices(rng, shape):
    steps = [1, 1, 1, 2, 3, -1]
    return tuple(
        choose_item(
            rng,
            [slice(None), slice(1, None), slice(-1), slice(None, None, choose_item(rng, steps))],
        )
        for _ in shape
    )


def draw_axes(rng, x):
    return tuple(axis for axis in range(x.ndim) if rng.random() < 0.5)


def draw_operand(rng, x, pool, shape=None):
    """Return an array of `shape`, by default that of `x`: from `pool`, or a transposed constant."""
    shape = x.shape if shape is None else shape
    candidates = [y for y in pool if y.shape == shape]
    if candidates and rng.random() < 0.6:
        return choose_item(rng, candidates)
    order = rng.permutation(len(shape))
    new = draw_array(rng, [shape[axis] for axis in order]) + np.zeros_like(x, shape=())
    return np.transpose(new, np.argsort(order))


def apply_binary_op(rng, x, pool):
    shape = tuple(n if rng.random() < 0.8 else 1 for n in x.shape)
    op = choose_item(rng, [np.add, np.add, np.multiply, np.maximum, np.greater])
    return op(*[x, draw_operand(rng, x, pool, shape)][:: choose_item(rng, [1, -1])])


def apply_reduction(rng, x, pool):
    op = choose_item(rng, [np.sum, np.sum, np.max, np.any]) if x.size else np.sum
    return op(x, draw_axes(rng, x), keepdims=bool(rng.integers(2)))


def apply_reshape(rng, x, pool):
    split_axis = rng.integers(x.ndim + 1)
    merged = int(np.prod(x.shape[:split_axis])), int(np.prod(x.shape[split_axis:]))
    return x.reshape(choose_item(rng, [merged, merged[::-1], (x.size,), (*x.shape, 1)]))


def apply_contraction(rng, x, pool):
    x = x.astype(choose_item(rng, ["f4", "f8"]))
    inner, batch = draw_axes(rng, x), draw_axes(rng, x)
    free_shape = draw_shape(rng, 2)[: 2 if x.size < 300 else 1]
    right = [axis for axis in range(x.ndim) if axis in inner + batch[:1]]
    y = draw_operand(rng, x, pool, (*[x.shape[axis] for axis in right], *free_shape))
    right += range(x.ndim, x.ndim + len(free_shape))
    result = [
        axis for axis in rng.permutation(x.ndim + len(free_shape)).tolist() if axis not in inner
    ]
    product = np.einsum(x, list(range(x.ndim)), y, right, result)
    return apply_binary_op(rng, product, pool) if rng.integers(2) else product


def apply_write(rng, x, pool):
    x = x[...].copy()
    view = np.transpose(x, rng.permutation(x.ndim))
    key = (*draw_slices(rng, view.shape), ...)
    view[key] = draw_operand(rng, x, pool, view[key].shape).astype(bool)
    return x


def apply_gather(rng, x, pool):
    if not x.ndim or not x.size:
        return x
    axis = rng.integers(x.ndim)
    key = (*[slice(None)] * axis, rng.integers(-x.shape[axis], x.shape[axis], draw_shape(rng, 1)))
    if rng.integers(2):
        return x[key]
    return ag.grad(lambda x: (x[key] * x[key]).sum())(x.astype("f8"))


def apply_stencil(rng, x, pool):
    keys = [(*draw_slices(rng, x.shape), ...) for _ in range(rng.integers(1, 4))]
    return ag.grad(lambda x: sum((x[key] ** 2).sum() for key in keys))(x.astype("f4"))


def apply_concatenation(rng, x, pool):
    join = np.concatenate if x.ndim and rng.integers(2) else np.stack
    return join([x, draw_operand(rng, x, pool)], rng.integers(max(x.ndim, 1)))


OPERATIONS = [
    *[apply_binary_op] * 3,
    *[apply_contraction] * 2,
    *[lambda rng, x, pool: np.transpose(x, rng.permutation(x.ndim))] * 3,
    lambda rng, x, pool: x[draw_slices(rng, x.shape)],
    lambda rng, x, pool: np.where(x > 0, x, draw_operand(rng, x, pool)),
    lambda rng, x, pool: np.broadcast_to(x, (choose_item(rng, LENGTHS[:9]), *x.shape)),
    lambda rng, x, pool: x.astype(choose_item(rng, ["f4", "f8", "?"])),
    apply_reduction,
    apply_reshape,
    apply_write,
    apply_gather,
    apply_stencil,
    apply_concatenation,
]


def make_pure_program(seed):
    """Return a function of any number of arrays, which returns a list of arrays."""

    def run_program(*arrays):
        rng, pool = np.random.default_rng(seed), list(arrays)
        for _ in range(20):
            x = choose_item(rng, OPERATIONS)(rng, choose_item(rng, pool[-3:] + pool), pool)
            if x.size < 20_000 and x.ndim < 6:  # clipped, so that every sum stays exact
                pool.append(
                    np.clip(x, -9, 9) if x.dtype.kind != "b" and rng.integers(3) == 0 else x
                )
        return [x for x in pool[len(arrays) :] if rng.integers(2)] + pool[-1:]

    return run_program


def make_updating_program(seed):
    """Return a function that overwrites parts of its floating-point arguments."""

    def run_program(*arrays):
        rng, pool = np.random.default_rng(seed), list(arrays)
        for _ in range(12):
            x, target = (
                choose_item(rng, OPERATIONS)(rng, choose_item(rng, pool), pool),
                choose_item(rng, arrays),
            )
            pool += [x] if x.size < 5000 and x.ndim < 6 else []
            key = (*draw_slices(rng, target.shape), ...) if rng.integers(3) == 0 else ...
            old = target[key] if rng.integers(2) else choose_item(rng, pool).sum()
            target[key] = np.clip(
                old + draw_operand(rng, x, pool, target[key].shape).astype("f8"), -5, 5
            )
        return pool[-1].copy()

    return run_program
