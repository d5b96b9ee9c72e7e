"""Steps on each element, with broadcasting."""

from .builder import BOOL, FLOAT, INT32, INT64
from .extents import broadcast
from .operands import fresh
from .sizes import COMPARISONS

EXACT = ("Abs", "Neg", "Relu", "Relu")
BOUNDED = ("Atan", "Cos", "Erf", "HardSigmoid", "Sigmoid", "Sin", "Softsign", "Tanh", "Tanh")
UNBOUNDED = ("Asinh", "Celu", "Elu", "LeakyRelu", "Selu", "Softplus")
SINCE = {"HardSwish": 14, "Mish": 18, "Gelu": 20}
STEPPED = ("Ceil", "Floor", "Round", "Sign", "Shrink", "ThresholdedRelu")
ON_POSITIVES = ("Acosh", "Log", "Reciprocal", "Sqrt")
ON_FRACTIONS = ("Acos", "Asin", "Atanh", "Cosh", "Exp", "Sinh", "Tan")


def partner(g, x, dtype=FLOAT):
    """A value that broadcasts with x, and preferably has other users."""
    fitting = [
        y
        for y in g.operands
        if y is not x
        and (y.dtype == dtype or dtype == FLOAT)
        and (shape := broadcast(x.shape, y.shape)) is not None
        and sum(map(g.is_time, shape)) <= 1
    ]
    if fitting and g.chance(0.75):
        y = g.choose(fitting)
    else:
        shape = [1 if g.chance(0.35) else extent for extent in x.shape]
        y = fresh(g, shape[g.choose((0, g.rng.randint(0, x.rank))) :], dtype)
    return g.tame(y) if dtype == FLOAT else y


def combine(g, op, operands, dtype=None, **facts):
    shape = ()
    for operand in operands:
        shape = broadcast(shape, operand.shape)
        g.require(shape is not None)
    g.require(sum(map(g.is_time, shape)) <= 1)
    return g.emit(op, operands, shape, dtype, **facts)


def _above_one(g, x):
    return g.emit("Add", [g.emit("Abs", [x]), g.constant(1.25, FLOAT)], scale=x.scale + 2)


def unary(g, x):
    x = g.tame(x)
    recent = [op for op, since in SINCE.items() if g.opset >= since]
    family = g.choose((EXACT, EXACT, BOUNDED, BOUNDED, [*UNBOUNDED, *recent], ("Clip",), None))
    if family is None:
        op = g.choose(ON_POSITIVES + ON_FRACTIONS)
        if op in ON_POSITIVES:
            return g.emit(op, [_above_one(g, x)], scale=3)
        fraction = g.emit("Mul", [g.emit("Tanh", [x]), g.constant(0.75, FLOAT)])
        return g.emit(op, [fraction], scale=3)
    op = g.choose(family)
    if op == "Clip":
        bounds = [g.constant(b, FLOAT) if g.chance(0.7) else None for b in (-0.5, 1)]
        return g.emit(op, [x, *bounds], exact=x.exact)
    scale = 1.5 if op in BOUNDED else x.scale + (op not in EXACT)
    alpha = g.choose((None, 0.5)) if op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu") else None
    return g.emit(op, [x], scale=scale, exact=x.exact and op in EXACT, alpha=alpha)


def stepped(g, x):
    g.require(x.exact)
    x = g.tame(x)
    if g.chance(0.3):
        return g.cast(x, g.choose((INT32, INT64, BOOL)))
    return g.emit(g.choose(STEPPED), [x], scale=x.scale + 1, exact=True)


def binary(g, x):
    x = g.tame(x)
    op = g.choose(("Add", "Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Sum", "Pow"))
    if op == "Pow":
        exponent = g.choose((2, 0.5, -1))
        base = x if exponent == 2 else _above_one(g, x)
        return g.emit(op, [base, g.constant(exponent, FLOAT)], scale=x.scale**2 + 2)
    operands = g.rng.sample([x, partner(g, x)], 2)
    if op == "Div":
        operands[1] = _above_one(g, operands[1])
    if op in ("Max", "Min", "Sum") and g.chance(0.3):
        operands.append(partner(g, x))
    scales = [operand.scale for operand in operands]
    scale = scales[0] * scales[1] if op == "Mul" else sum(scales)
    exact = op in ("Max", "Min") and all(operand.exact for operand in operands)
    return combine(g, op, operands, scale=scale, exact=exact)


def mask(g, x):
    """Truth values that broadcast with x."""
    if x.dtype == BOOL:
        return x
    if not x.exact:
        return partner(g, x, BOOL)
    y = partner(g, x, x.dtype)
    y = y if y.exact else g.constant(0, x.dtype)
    return combine(g, g.choose(COMPARISONS), [x, y], BOOL, scale=1, exact=True)


def logic(g, x):
    op, truth = g.choose(("And", "Or", "Xor", "Not")), mask(g, x)
    operands = [truth] if op == "Not" else [truth, partner(g, truth, BOOL)]
    return combine(g, op, operands, scale=1, exact=True)


def where(g, x):
    truth = mask(g, x)
    a, b = g.rng.sample([g.tame(x), partner(g, x)], 2)
    facts = {"scale": max(a.scale, b.scale), "exact": a.exact and b.exact}
    return combine(g, "Where", [truth, a, b], FLOAT, **facts)
