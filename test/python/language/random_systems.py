"""Seeded random systems of recurrence equations, as .rnn source.

A system is a chain of groups. A group reads earlier groups at any offset, and itself freely but
for one rule that keeps its instances acyclic: it has a direction on each axis, each equation has a
shift, and a read's offset is `direction * (shift of the read - shift of the reader - lag)`. Lags
are never negative, and all zero only on a read of an earlier equation. Shifts cancel around a
cycle, so every cycle runs in the group's direction, while a single read may point against it.

Terms are averaged and squashed, so that rounding errors die out instead of growing.
"""

import random
from dataclasses import dataclass

WIDTHS = (1, 3, 8, 12, 16, 21, 40, 64)
STEPS = (1, 2, 3, 7, 16, 33, 64, 65, 100, 150, 257, 300)
SIDES = (1, 2, 5, 17, 40)
# Each has a slope of at most 1 and keeps -1..1 within -1..1.
SQUASHES = (
    "tanh({})",
    "tanh({})",
    "sigmoid({})",
    "min(relu({}), 1)",
    "max(tanh({}), -0.5)",
    "exp(-abs({}))",
    "tanh(softplus({}))",
    "log(2 + tanh({})) - 0.5",
    "sqrt(1 + sigmoid({})) - 1",
)


@dataclass(frozen=True)
class Variable:
    name: str
    width: int


@dataclass(frozen=True)
class Equation:
    targets: list[Variable]
    shifts: list[int]


class RandomSystem:
    """`source` is the model, and `sizes` the values of its open sizes to run it with."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        choice = self.random.choice
        two_axes = self.chance(0.25)
        self.axes = ("i", "j") if two_axes else ("t",)
        self.sizes = {"Y": choice(SIDES), "X": choice(SIDES)} if two_axes else {"T": choice(STEPS)}
        self.sizes["N"] = choice((1, 1, 2, 3, 5, 9))
        # A common factor of all offsets leaves independent residues.
        self.dilation = choice((1, 1, 1, 2, 3))
        self.names = 0
        self.declarations = ["axis i: Y, j: X" if two_axes else "axis t: T"]
        self.equations = []

        x = Variable("x", choice(WIDTHS))
        self.declarations.append(f"input {self.read(x)}: [{x.width}]")
        if self.chance(0.5):
            self.declarations.append("lengths heights, widths" if two_axes else "lengths len")
        variables = [x]
        for _ in range(self.random.randint(1, 3 if two_axes else 4)):
            variables += self.group(variables)
        # Equations may come in any order.
        self.random.shuffle(self.equations)
        inits = [self.init(variable) for variable in variables if self.chance(0.4)]
        outputs = self.outputs(variables[1:])
        self.source = "\n".join([*self.declarations, *self.equations, *inits, *outputs, ""])

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def parameter(self, *shape):
        name = self.fresh("P")
        self.declarations.append(f"param {name}: {list(shape)}")
        return name

    def row_input(self, width):
        name = self.fresh("row")
        self.declarations.append(f"input {name}: [{width}]")
        return name

    def read(self, variable, offsets=(0, 0)):
        indices = (
            f"{axis}{offset * self.dilation:+}" if offset else axis
            for axis, offset in zip(self.axes, offsets, strict=False)
        )
        return f"{variable.name}[{', '.join(indices)}]"

    def read_earlier(self, variable):
        """Looks behind or ahead, at times by more than a time chunk."""
        offsets = (0, 0, 0, 0, 0, 0, -1, 1, -2, 3, -19, 35)
        return self.read(variable, [self.random.choice(offsets) for _ in self.axes])

    def read_in_group(self, reader, writer, directions, may_be_simultaneous):
        lags = [self.random.choice((0, 0, 1)) for _ in self.axes]
        if not (may_be_simultaneous and self.chance(0.7)):
            lags[self.random.randrange(len(lags))] = self.random.choice((1, 1, 1, 1, 2, 4, 37))
        per_axis = zip(directions, writer.shifts, reader.shifts, lags, strict=True)
        offsets = [sign * (theirs - ours - lag) for sign, theirs, ours, lag in per_axis]
        variable = self.random.choice(writer.targets)
        return self.read(variable, offsets), variable.width

    def group(self, earlier):
        """Adds mutually recursive equations, and returns their variables."""
        choice = self.random.choice
        directions = [choice((1, 1, -1)) for _ in self.axes]
        diagonal, shifted, recurrent = self.chance(0.3), self.chance(0.4), self.chance(0.9)
        common_width = choice(WIDTHS)
        group = []
        for _ in range(choice((1, 1, 2, 2, 3))):
            width = common_width if diagonal or self.chance(0.5) else choice(WIDTHS)
            targets = [Variable(self.fresh("v"), width) for _ in range(choice((1, 1, 2)))]
            group.append(Equation(targets, [choice((0, 1, 3)) * shifted for _ in self.axes]))

        for position, equation in enumerate(group):
            width = equation.targets[0].width
            source = earlier[-1] if position == 0 and self.chance(0.7) else choice(earlier)
            reads = [(self.read_earlier(source), source.width)]
            terms = [self.mixing_term(reads, width)]
            # Reading the previous equation, or the last from the first, closes a ring.
            writers = [(position - 1) % len(group), self.random.randrange(len(group))]
            for writer in writers[: choice((1, 2)) if recurrent else 0]:
                read = self.read_in_group(equation, group[writer], directions, writer < position)
                reads.append(read)
                terms.append(
                    self.diagonal_term(*read) if diagonal else self.mixing_term(reads, width)
                )
            if self.chance(0.15):
                terms.append(self.row_input(width))
            self.define(equation.targets, terms)
        return [variable for equation in group for variable in equation.targets]

    def diagonal_term(self, value, width):
        return f"tanh({self.parameter(width)}) * {value}"

    def mixing_term(self, reads, width):
        """A term of this width, or of width 1, from the newest read and perhaps the others."""
        value, read_width = reads[-1]
        if read_width == width and self.chance(0.3):
            return value
        if self.chance(0.15):
            forms = ("mean({})", "max({})", "min({})", f"sum({{}}) / {read_width}")
            return self.random.choice(forms).format(value)
        if len(reads) > 1 and self.chance(0.25):
            values, widths = zip(*reads, strict=True)
            value, read_width = f"concat({', '.join(values)})", sum(widths)
        return f"{self.parameter(width, read_width)} @ {value}"

    def define(self, targets, terms):
        width = targets[0].width
        total = f"({' + '.join(terms)}) / {len(terms)} + {self.parameter(width)}"
        value = self.random.choice(SQUASHES).format(total)
        if len(targets) == 2:
            cell = self.fresh("pair")
            both = self.random.choice(("W @ v", "concat(v, w * v)"))
            parameter = f"W: [2*{width}, {width}]" if both == "W @ v" else f"w: [{width}]"
            self.declarations += [
                f"cell {cell}(v: [{width}]) {{",
                f"  param {parameter}",
                f"  a, b = split({both}, 2)",
                "  return tanh(a) * sigmoid(b), tanh(a - b) / 2",
                "}",
            ]
            value = f"{cell}({value})"
        self.equations.append(f"{', '.join(map(self.read, targets))} = {value}")

    def init(self, variable):
        make = self.random.choice((self.row_input, self.parameter, lambda _: "0.5"))
        return f"init {variable.name} = {make(variable.width)}"

    def outputs(self, variables):
        """At times only final states, which lets every sequence live in a ring buffer."""
        forms = ["last", "first"] + ["sequence", "sequence", "product"] * self.chance(0.75)
        lines = []
        for variable in [variables[-1], *(v for v in variables[:-1] if self.chance(0.4))]:
            form = self.random.choice(forms)
            if form == "sequence":
                value = self.read(variable)
            elif form == "product":
                value = f"{self.parameter(5, variable.width)} @ {self.read_earlier(variable)}"
            else:
                value = f"{form}({variable.name})"
            lines.append(f"output {self.fresh('y')} = {value}")
        return lines
