"""One table of samples drives the tests of every op. An op with no sample fails the suite.

A sample is a function written in NumPy. Its parameter names select its inputs, and it is
differentiated with respect to all of them.
"""

import inspect
from functools import partial

import numpy as np
from numpy import linalg as la
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import autograd_core as ag
from autograd_core.core.graph import MAX_SNAPSHOT_SIZE


def make_inputs(sample, seed=0):
    """Return one random array for each parameter of `sample`, as its name specifies."""
    rng = np.random.default_rng(seed)

    def draw_distinct(*shape):
        """Return values in (-2, 2), away from ties and from the kinks at integers."""
        size = int(np.prod(shape))
        numbers = rng.permutation(
            np.linspace(-1.9, 1.93, size + 1)[:size] + rng.uniform(0, 0.5 / (size + 1), size)
        )
        return np.where(abs(numbers - numbers.round()) < 0.01, numbers + 0.023, numbers).reshape(
            shape
        )

    def draw_positive_definite(*shape):
        root = draw_distinct(*shape)
        return root @ root.mT + np.diag(np.arange(1.0, shape[-1] + 1))

    generators = {
        "s": lambda: np.array(rng.uniform(0.3, 0.8)),
        "t": lambda: np.array(rng.uniform(1.2, 1.8)),
        "e": lambda: np.zeros((0, 3)),
        "u": lambda: draw_distinct(3),
        "v": lambda: draw_distinct(3),
        "w": lambda: draw_distinct(6),
        "p": lambda: rng.uniform(0.15, 0.85, (2, 3)),
        "q": lambda: rng.uniform(0.15, 0.85, 3),
        "A": lambda: draw_distinct(2, 3),
        "B": lambda: draw_distinct(2, 3),
        "C": lambda: draw_distinct(3, 4),
        "T": lambda: draw_distinct(4, 2),
        "X": lambda: draw_distinct(2, 3, 2),
        "Y": lambda: draw_distinct(2, 2, 3),
        "M": lambda: draw_distinct(3, 3) + 3 * np.eye(3),
        "N": lambda: draw_distinct(2, 2, 2) + 3 * np.eye(2),
        "P": lambda: draw_positive_definite(3, 3),
        "Q": lambda: draw_positive_definite(2, 2, 2),
    }
    return [generators[name]() for name in inspect.signature(sample).parameters]


def apply_to_copy(x, write):
    """Return a copy of `x` after `write` has modified it in place."""
    y = x * 1
    write(y)
    return y


def assign_to_copy(x, key, value):
    return apply_to_copy(x, lambda y: y.__setitem__(key, value))


def insert_nans(A):
    return np.where([[True, False, False], [False, False, True]], np.nan, A)


MASK = np.array([[True, False, True], [False, True, True]])
KNOTS = np.array([-1.5, 0.1, 1.2])
COORDINATES = np.array([0.0, 0.5, 1.5, 1.75, 3.0, 4.5])

UNARY_ON_REALS = """
    negative positive square cbrt absolute fabs conjugate exp exp2 expm1 sin cos arctan sinh
    cosh tanh arcsinh deg2rad radians rad2deg degrees sign floor ceil trunc rint fix sinc real
    imag real_if_close copy modf frexp isnan isinf isfinite signbit logical_not round around
    nan_to_num
"""
UNARY_ON_UNIT_INTERVAL = "reciprocal sqrt log log2 log10 log1p tan arcsin arccos arctanh spacing"
BINARY_ON_REALS = """
    add subtract multiply divide hypot arctan2 logaddexp logaddexp2 maximum minimum fmax fmin
    copysign heaviside remainder fmod floor_divide divmod nextafter less less_equal greater
    greater_equal equal not_equal logical_and logical_or logical_xor
"""
SPECIAL = "erf erfc erfinv ndtr ndtri log_ndtr expit log_expit logit gamma gammaln digamma entr"
REDUCTIONS = "sum mean prod max min amax amin var std ptp median average"
NAN_REDUCTIONS = "nansum nanmean nanprod nanmax nanmin nanvar nanstd nanmedian"
AXIS_KWARGS = [{}, {"axis": -1}, {"axis": (0, 2), "keepdims": True}, {"axis": (-1, 1)}]
PAD_MODES = "constant edge reflect symmetric wrap linear_ramp maximum minimum mean median"
QUANTILE_METHODS = "linear lower higher nearest midpoint hazen weibull median_unbiased inverted_cdf"

VECTOR_NORM_ORDERS = (None, 0, 1, 2, 3, -1.5, np.inf, -np.inf)
MATRIX_NORM_ORDERS = ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)


def bind_variant(sample, variant):
    def run_sample(*args):
        return sample(variant, *args)

    run_sample.__signature__ = inspect.signature(partial(sample, variant))
    return run_sample


def make_family(name, sample, variants):
    """Return one named sample for each variant, which is bound to the first parameter."""
    return {
        f"{name}-{getattr(variant, '__name__', variant)}": bind_variant(sample, variant)
        for variant in variants
    }


def get_functions(names, module=np):
    return [getattr(module, name) for name in names.split()]


FAMILY_SAMPLES = {
    **make_family("unary", lambda f, A: f(A), get_functions(UNARY_ON_REALS)),
    **make_family("unary", lambda f, p: f(p), get_functions(UNARY_ON_UNIT_INTERVAL)),
    **make_family("binary", lambda f, A, q: f(A, q), get_functions(BINARY_ON_REALS)),
    **make_family(
        "scalar", lambda f, s, t: (f(t, s), f(2.1, s), f(t, 0.7)), get_functions(BINARY_ON_REALS)
    ),
    **make_family("special", lambda f, p: f(p), get_functions(SPECIAL, special)),
    **make_family(
        "binary",
        lambda f, p, q: f(p, q),
        (special.xlogy, special.xlog1py, special.betaln, np.power, np.float_power),
    ),
    **make_family("activation", lambda f, A, s: (f(A), f(s)), (ag.relu, ag.sigmoid, ag.softplus)),
    **make_family(
        "activation",
        lambda f, X: (f(X), f(X, 0), f(X, (1, 2))),
        (ag.softmax, ag.log_softmax, ag.logsumexp),
    ),
    **make_family(
        "reduction",
        lambda f, X, s: [f(s), *[f(X, **kwargs) for kwargs in AXIS_KWARGS]],
        get_functions(REDUCTIONS),
    ),
    **make_family(
        "reduction",
        lambda f, A: (f(insert_nans(A)), f(insert_nans(A), 1, keepdims=True)),
        get_functions(NAN_REDUCTIONS),
    ),
    **make_family(
        "where", lambda f, A: f(A, axis=1, where=MASK), (np.sum, np.mean, np.prod, np.var, np.std)
    ),
    **make_family(
        "initial",
        lambda f, A, e: (f(A, 0, initial=0.5, where=MASK), f(e, 0, initial=2.0)),
        (np.sum, np.prod, np.max, np.min),
    ),
    **make_family(
        "scan",
        lambda f, X, s, e: (f(X), f(X, 1), f(X, axis=-1), f(s), f(e, 0)),
        (np.cumsum, np.cumprod),
    ),
    **make_family(
        "scan", lambda f, w: f(w, include_initial=True), (np.cumulative_sum, np.cumulative_prod)
    ),
    **make_family("scan", lambda f, A: f(insert_nans(A), 1), (np.nancumsum, np.nancumprod)),
    **make_family(
        "quantile",
        lambda method, w: np.quantile(w, [0.0, 0.33, 0.9], method=method),
        QUANTILE_METHODS.split(),
    ),
    **make_family(
        "ufunc_methods",
        lambda f, A, u: (f.reduce(A), f.reduce(A, axis=None), f.accumulate(A, 1), f.outer(A, u)),
        (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp, np.hypot),
    ),
    **make_family("pad", lambda mode, A: np.pad(A, [(1, 4), (2, 0)], mode), PAD_MODES.split()),
    **make_family(
        "all_modes",
        lambda f, w, u: [
            f(a, b, mode)
            for mode in ("full", "same", "valid")
            for a, b in [(w, u), (u, w), (w[:4], w), (w, w[:2])]
        ],
        (np.convolve, np.correlate),
    ),
    **make_family(
        "vector_norm", lambda order, X: la.norm(X, order, axis=1, keepdims=True), VECTOR_NORM_ORDERS
    ),
    **make_family(
        "matrix_norm",
        lambda order, X, A: (la.norm(X, order, (2, 1), True), la.norm(A, order)),
        MATRIX_NORM_ORDERS,
    ),
    **make_family("cond", lambda order, M: la.cond(M, order), (None, 1, "fro")),
}

INDIVIDUAL_SAMPLES = {
    # Elementwise
    "arccosh": lambda p: np.arccosh(1 + p),
    "power_operator": lambda A: (
        A**2,
        A**3,
        A**0,
        A**1,
        A**-1,
        2**A,
        abs(A) ** 0.5,
        np.sinc(A / 10),
    ),
    "ldexp_round_dtype": lambda A: (
        np.ldexp(A, [1, -2, 3]),
        np.round(A, 1),
        np.add(A, A, dtype=float),
    ),
    "clip": lambda A, s: (
        np.clip(A, -0.5, s),
        np.clip(A, None, 0.5),
        np.clip(A, -1, 0.5),
        A.clip(min=-s),
    ),
    "where": lambda A, u: (np.where(MASK, u, A), np.where(A > 0, 0.5, A), np.where(A[0], u, 2)),
    "select": lambda A, u: np.select([A > 1, A > 0], [u, A**2], -A),
    "nan_to_num": lambda A: np.nan_to_num(A + np.array([0, np.nan, -np.inf]), nan=2, neginf=-5),
    "filled_like": lambda A, s: (
        np.zeros_like(A),
        np.ones_like(A, int),
        np.full_like(A, s),
        np.empty_like(A, shape=0),
    ),
    "astype": lambda A: (np.astype(A, float), A.astype(int), A.astype(bool)),
    "non_differentiable": lambda A, s: (
        np.isclose(A, s),
        A.argmax(1),
        np.argsort(A),
        np.any(A > 0, 0),
    ),
    # Reductions and sorting
    "empty_arrays": lambda e: (e.sum(), e.sum(0), e.prod(0), e.mean(1), e * 2, e.T @ e),
    "ddof": lambda A: (np.var(A, 1, ddof=1), np.std(A, ddof=1, keepdims=True)),
    "weighted_average": lambda A, p, q: (
        np.average(A, weights=p),
        np.average(A, 1, q, returned=True),
        np.average(A, 0, returned=True),
    ),
    "sort": lambda X: (np.sort(X, 1), np.sort(X, None), apply_to_copy(X, lambda y: y.sort())),
    "partition": lambda w: np.partition(w, range(6)),
    "quantile_axes": lambda X: (
        np.quantile(X, 0.3, (0, 2)),
        np.percentile(X, [[10, 55]], 1, keepdims=True),
    ),
    "tracked_quantile": lambda w, s: np.quantile(w, s),
    "nanquantile": lambda A: (
        np.nanquantile(insert_nans(A), [0.2, 0.7], 1),
        np.nanpercentile(insert_nans(A), 40),
    ),
    "cov": lambda C, u, v: (
        np.cov(C),
        np.cov(C, rowvar=False, bias=True),
        np.cov(u, v, ddof=0),
        np.cov(u),
    ),
    "weighted_cov": lambda A, q: np.cov(A, fweights=[1, 2, 3], aweights=q),
    "corrcoef": lambda C, u, v: (np.corrcoef(C), np.corrcoef(u, v)),
    "bincount": lambda w: np.bincount([0, 2, 2, 1, 0, 2], w, 5),
    # Shapes
    "reshape": lambda X, s, e: (
        X.reshape(-1, 4),
        np.reshape(X, (3, 4), order="F"),
        X.ravel("F"),
        X.flatten(),
        s.reshape(1, 1),
        e.reshape(3, 0),
    ),
    "transpose": lambda X: (
        X.T,
        X.mT,
        X.transpose(-1, 0, 1),
        np.swapaxes(X, 0, -2),
        np.moveaxis(X, [0, 1], [-1, 0]),
        np.rollaxis(X, 2),
    ),
    "expand_squeeze": lambda A: (
        np.matrix_transpose(A),
        la.matrix_transpose(A),
        np.expand_dims(A, (0, -1)),
        A[:1, :, None].squeeze(-1),
    ),
    "broadcast": lambda s, u, A: (
        np.atleast_1d(s),
        np.atleast_2d(u, s),
        np.atleast_3d(A),
        np.broadcast_to(u, (2, 1, 3)),
        np.broadcast_arrays(s, u, A),
    ),
    "flip": lambda X: (
        np.flip(X),
        np.flip(X, (0, -1)),
        np.fliplr(X),
        np.flipud(X),
        np.rot90(X),
        np.rot90(X, -1, (2, 1)),
    ),
    "roll": lambda X: (np.roll(X, 2), np.roll(X, -1, 1), np.roll(X, (1, 2), (0, 1))),
    "meshgrid": lambda u, w: (
        np.meshgrid(u, w),
        np.meshgrid(u, w, [1, 2], indexing="ij", sparse=True),
    ),
    "concatenate": lambda A, B, e, s: (
        np.concatenate([A, e, B]),
        np.concatenate((A, np.ones((2, 1))), -1),
        np.concatenate([A, [[s]]], None),
    ),
    "stack_append": lambda A, B, s, t: (
        np.stack([A, B, A], -2),
        np.stack([s, t, 1.0]),
        np.append(A, s),
        np.append(A, B, 1),
    ),
    "axis_stacks": lambda A, u, s: (
        np.hstack([u, s]),
        np.hstack([A, A]),
        np.vstack([A, u]),
        np.dstack([u, u]),
        np.column_stack([u, A.T]),
    ),
    "block": lambda A, u, s: np.block([[A, A[:, :1]], [u, s]]),
    "split": lambda C, X, w: (
        np.split(C, 2, 1),
        np.split(w, [1, 1, 4]),
        np.array_split(w, 4),
        np.hsplit(C, 2),
        np.vsplit(C, 3),
        np.dsplit(X, 2),
        np.unstack(X, axis=1),
    ),
    "tile_repeat": lambda A, s: (
        np.tile(A, 2),
        np.tile(A, (2, 1, 2)),
        np.tile(s, 3),
        np.repeat(A, 2),
        np.repeat(A, 2, 0),
        A.repeat([1, 0, 3], -1),
        np.resize(A, (3, 3)),
    ),
    "pad_keywords": lambda A, s: (
        np.pad(A, 1, constant_values=s),
        np.pad(A, (0, 2), constant_values=(1, 2)),
        np.pad(A, 2, "mean", stat_length=2),
        np.pad(A, 0),
    ),
    "sliding_window_view": lambda C: (sliding_window_view(C, 2, 1), sliding_window_view(C, (2, 3))),
    "diagonal_trace": lambda X, C: (
        X.diagonal(),
        np.diagonal(X, -1, 1, 2),
        np.diagonal(C, 9),
        np.trace(X, 0, 2, 1),
        C.trace(1),
        la.diagonal(X),
        la.trace(X),
    ),
    "diag_triangle": lambda u, A, X: (
        np.diag(u),
        np.diag(u, -2),
        np.diag(A, 1),
        np.diagflat(A, 1),
        np.tril(X),
        np.triu(A, 1),
        np.tril(u, -1),
    ),
    "apply_along_axis": lambda X: (
        np.apply_along_axis(lambda r: np.outer(r, r), 1, X),
        np.apply_along_axis(np.sum, 0, X),
        np.apply_over_axes(np.sum, X, [0, 2]),
    ),
    "pad_odd": lambda C: [
        np.pad(C, [(1, 2), (2, 0)], m, reflect_type="odd") for m in ("reflect", "symmetric")
    ],
    "reduction_keywords_and_flat": lambda A, s: (
        np.var(A, 1, mean=A[:, :1]),
        np.nanmax(insert_nans(A), 1, initial=0.1),
        np.add.reduceat(A, [0, 2, 1], 1),
        A.flat[::2],
        apply_to_copy(A, lambda y: y.flat.__setitem__(slice(0, 6, 4), s)),
    ),
    # Indexing
    "basic_index": lambda X, s: (
        X[1],
        X[0, -1, 1],
        X[..., ::-1],
        X[:, None, 1:],
        X[2:],
        s[()],
        s[None],
        list(X),
    ),
    "advanced_index": lambda X, A: (
        X[[1, 0, 1]],
        X[:, [2, 2], [0, 0]],
        X[[0], :, [1]],
        X[MASK],
        A[MASK],
        A[:, MASK[0]],
        A[[]],
        A[np.ix_([0, 0], [1, 2])],
    ),
    "assign_basic": lambda A, u, s: (
        assign_to_copy(A, 0, u),
        assign_to_copy(A, (1, 2), s),
        assign_to_copy(A, (slice(None), [0, 0]), A[:, 1:]),
        assign_to_copy(A, 1, u[None]),
        assign_to_copy(A, 0, [s, 1, s]),
    ),
    # An array this large is written in place.
    "assign_in_place": lambda u, s: assign_to_copy(np.tile(u, MAX_SNAPSHOT_SIZE), [0, 4], s)[:6],
    "assign_mask": lambda A, w, s: (
        assign_to_copy(A, MASK, w[:4]),
        assign_to_copy(A, A > 0, s),
        assign_to_copy(A, ..., 1.0),
        assign_to_copy(A, [1, 1], s),
    ),
    "take": lambda A: (
        A.take([5, 0, 0]),
        np.take(A, [[1], [4]], 1, mode="wrap"),
        np.take(A, 7, mode="clip"),
        np.take_along_axis(A, np.array([[2, 2], [0, 1]]), 1),
    ),
    "compress_choose": lambda A, u, s: (
        np.compress([1, 0, 1], A, 1),
        np.extract(MASK, A),
        np.choose([1, 0, 2], [A, u, s]),
    ),
    "delete_insert": lambda A, u, s: (
        np.delete(A, 1, 1),
        np.delete(A, [0, 4]),
        np.insert(A, 1, u, 0),
        np.insert(u, [0, 2], s),
    ),
    "put_place": lambda A, u: (
        apply_to_copy(A, lambda y: np.put(y, [0, 4, 0], u[:2])),
        apply_to_copy(A, lambda y: np.putmask(y, MASK, u[:2])),
        apply_to_copy(A, lambda y: np.place(y, MASK, u)),
    ),
    "fill_copyto": lambda A, u: (
        apply_to_copy(A, lambda y: np.fill_diagonal(y, u)),
        apply_to_copy(A, lambda y: np.copyto(y, u, where=MASK)),
        apply_to_copy(A, lambda y: np.put_along_axis(y, np.array([[1], [0]]), u[:2, None], 1)),
    ),
    "ufunc_at_out": lambda w, u: (
        apply_to_copy(w, lambda y: np.add.at(y, [0, 0, 3], u)),
        apply_to_copy(w, lambda y: np.subtract.at(y, [1, 1], u[0])),
        apply_to_copy(u, lambda y: np.exp(w[:3], out=y, where=MASK[0])),
    ),
    # Products
    "matmul": lambda A, C, u, v: (
        A @ C,
        A @ u,
        u @ C,
        u @ v,
        la.matmul(A, C),
        np.outer(A, u),
        la.outer(u, v),
        np.vdot(A, A),
    ),
    "batched_matmul": lambda X, Y, u, A: (X @ Y, Y @ u, u @ X, A @ X, X @ A, X[:1] @ Y),
    "dot_inner": lambda X, Y, u, s: (
        np.dot(X, Y),
        np.dot(Y, u),
        u.dot(X),
        np.dot(s, u),
        np.inner(Y, Y),
        np.inner(s, u),
    ),
    "tensordot": lambda X, Y, u: (
        np.tensordot(X, Y, 1),
        np.tensordot(X, Y, ([1, 0], [2, 1])),
        la.tensordot(u, u, axes=0),
    ),
    "vecdot_kron": lambda A, u, X: (
        np.vecdot(A, u),
        la.vecdot(X, u[:, None], axis=-2),
        np.kron(A, u),
        np.kron(u, X),
    ),
    "cross": lambda A, u, X: (np.cross(A, u), np.cross(X, u, axisa=1, axisc=0), la.cross(u, A)),
    "linear": lambda Y, u, A: (ag.linear(Y, A, u[:2]), ag.linear(u, A), ag.linear(A, A, u[1:])),
    "classification_losses": lambda A: (ag.pick(A, [2, 0]), ag.cross_entropy(A, [2, 0])),
    "einsum_chain": lambda A, C, T: (
        np.einsum("ij,jk", A, C),
        np.einsum("ij,jk,kl->li", A, C, T),
        np.einsum("ij,kl->jk", A, C),
        np.einsum("ij,ij->i", A, A),
        np.einsum("Ba", A),
    ),
    "einsum_diagonal": lambda M, u, N: (
        np.einsum("ii", M),
        np.einsum("ii->i", M),
        np.einsum("kk,k->", M, u),
        np.einsum("iji->j", N),
        np.einsum("ij->ij", M),
    ),
    "einsum_ellipsis": lambda X, Y, s, u: (
        np.einsum("...ij,...jk->...ik", X, Y[:1]),
        np.einsum("i...,...", X, s),
        np.einsum("k,k->", u, u[:1]),
        np.einsum(X, [0, 1, 2], u, [1], [2, 0]),
    ),
    "conv": lambda Y, N, u: (
        ag.conv(Y, N, u[:2], padding=1),
        ag.conv(Y, N[:, :1], None, 2, groups=2),
        ag.conv_transpose(Y, N, u[:2], 2),
    ),
    "pooling": lambda Y, C: (
        ag.max_pool(Y, (2,), 1),
        ag.avg_pool(Y, (2, 2), padding=1),
        ag.windows(C, (2, 2), padding=1),
    ),
    # Sampled functions and polynomials
    "diff": lambda X, s: (
        np.diff(X),
        np.diff(X, 2, 1),
        np.diff(X, 3),
        np.diff(X, prepend=s, append=X),
        np.ediff1d(X, s, [1.0]),
    ),
    "gradient": lambda C, w, s: (
        np.gradient(C),
        np.gradient(C, s, axis=1, edge_order=2),
        np.gradient(w, COORDINATES + w / 30, edge_order=2),
        np.gradient(C, KNOTS, 2.0),
    ),
    "trapezoid": lambda A, u, s: (
        np.trapezoid(A),
        np.trapezoid(A, dx=s, axis=0),
        np.trapezoid(A, u),
        np.trapezoid(A, A**2),
        np.trapezoid(A.T, u, axis=0),
    ),
    "interp": lambda A, u, v, s: (
        np.interp(A, KNOTS + v / 20, u),
        np.interp(A, KNOTS, u, s, 7),
        np.interp(0.3, KNOTS, u),
        np.interp(A * 3, KNOTS, u, period=4),
    ),
    "unwrap": lambda w: np.unwrap(w * 3),
    "linspace": lambda s, u, t: (
        np.linspace(s, t, 4),
        np.linspace(0, u, 3, False, True, axis=1),
        np.linspace(s, 2, 1),
        np.logspace(s, u, 3, base=t),
        np.geomspace(s, t, 4),
    ),
    "polyval_vander": lambda u, A, s: (
        np.polyval(u, A),
        np.polyval([1, 2, 3], s),
        np.polyval(u, 2.0),
        np.vander(u),
        np.vander(u, 2, True),
    ),
    "polynomial_arithmetic": lambda u, w, s: (
        np.polyadd(u, w),
        np.polysub(u, w),
        np.polyder(w, 2),
        np.polyint(u, 2, s),
        np.poly(u),
        np.polyfit(w, w**3, 2, w=2 + w),
    ),
    # Linear algebra
    "inv_det": lambda M, N: (
        la.inv(M),
        la.inv(N),
        la.det(M),
        la.det(N),
        la.slogdet(-M),
        la.slogdet(N),
    ),
    "solve": lambda M, N, u, C, A: (
        la.solve(M, u),
        la.solve(M, C),
        la.solve(N, u[:2]),
        la.solve(N, A),
        la.solve(N[0], N),
    ),
    "pinv": lambda T, X, M: (
        la.pinv(T),
        la.pinv(T.T),
        la.pinv(X),
        la.pinv(M),
        la.pinv(T @ T.T, rtol=None),
    ),
    "pinv_keywords": lambda P, C: (la.pinv(P, hermitian=True), la.pinv(C, 0.7)),
    "lstsq": lambda T, w, C, u: (la.lstsq(T, w[:4]), la.lstsq(T, C.T), la.lstsq(C, u)),
    "matrix_power": lambda N: [la.matrix_power(N, n) for n in (-2, 0, 1, 3)],
    "multi_dot": lambda u, C, T, A: (la.multi_dot([C, T, A]), la.multi_dot([u, C, T, A, u])),
    "tensorinv_tensorsolve": lambda N, A: (
        la.tensorinv(np.kron(N[0], N[1]).reshape(2, 2, 4)),
        la.tensorsolve(np.kron(N[0], N[1]).reshape(4, 2, 2), A.ravel()[:4]),
    ),
    "norm": lambda X: (
        la.norm(X),
        la.vector_norm(X, axis=(0, 2), ord=1),
        la.matrix_norm(X, keepdims=True),
    ),
    "cholesky": lambda P, Q: (la.cholesky(P), la.cholesky(Q, upper=True)),
    "eigh": lambda P, Q: (
        la.eigvalsh(P),
        la.eigh(P)[1] ** 2,
        la.eigh(Q, "U").eigenvectors ** 2,
        la.eigh(Q).eigenvalues,
    ),
    "reduced_svd": lambda T, Y: [
        part**2 for a in (T, Y) for part in la.svd(a, full_matrices=False)
    ],
    "full_svd": lambda M, T, P: (
        la.svd(M).Vh ** 2,
        la.svd(T).U[:, :2] ** 2,
        la.svdvals(T),
        la.svd(P, hermitian=True, compute_uv=False),
    ),
    "qr": lambda T, Y, M: (la.qr(T), la.qr(Y), la.qr(M, "r"), la.qr(T, "complete").R),
}
if hasattr(np, "matvec"):
    INDIVIDUAL_SAMPLES["matvec"] = lambda Y, u: (np.matvec(Y, u), np.vecmat(u, Y.mT))

# The result shapes depend on the values, so these cannot be compiled.
DATA_DEPENDENT_SAMPLES = {
    "boolean_mask": lambda A: (A[A > 0], np.where(A > 0)),
    "piecewise": lambda A: np.piecewise(A, [A < -1, A > 0], [np.sin, 2.0, lambda x: x**2]),
    "unique": lambda A: np.unique(A, return_inverse=True),
    "trim_zeros": lambda w: np.trim_zeros(w * [0, 1, 0, 1, 1, 0]),
}

SAMPLES_BY_NAME = dict(
    **FAMILY_SAMPLES, **INDIVIDUAL_SAMPLES, **DATA_DEPENDENT_SAMPLES
)  # a duplicate name raises
SAMPLES = list(SAMPLES_BY_NAME.values())
