"""What the graphs of one batch share: the opset, the sizes of the calls, and the options."""

import itertools
import random
from dataclasses import dataclass

# Consecutive seeds that are compiled as one model. More would save little, since the time to
# compile grows with the model, and would make a failure dearer to trace.
BATCH = 10
SIZE_NAMES = ("N", "T", "M")
# Their number has no factor in common with the other periods, so all combinations occur.
OPSETS = (18, 13, 22, 12, 19, 17, 27, 14, 21)
# The least sizes at which a batch's graphs must be valid. Unpadded windows need the larger ones.
FLOORS = ((1, 1, 1), (0, 0, 0), (1, 1, 1), (1, 5, 3), (1, 1, 1), (1, 0, 1), (1, 4, 1))
# With this floor, T is also a multiple of 4, so that a Reshape may cut it into frames.
FRAMED = FLOORS[-1]
STREAM_FLOORS = ((1, 0, 1), (1, 1, 1))
STREAM_PERIOD = 5
THREADED_PERIOD = 4
GRID = [
    (n, t, m)
    for n, t, m in itertools.product(
        (0, 1, 2, 3, 5), (*range(10), 12, 16, 17, 33), (0, 1, 2, 3, 4, 7)
    )
    if n * t * m <= 200
]


@dataclass(frozen=True)
class Plan:
    opset: int
    threads: int
    stream: bool
    points: list  # the (N, T, M) at which every graph is valid
    calls: list  # those that are run, in order
    chunks: list  # when streaming, the lengths into which each call's T is cut


def plan_for(seed):
    batch = seed // BATCH
    rng = random.Random(f"plan {batch}")
    turn, place = divmod(batch, STREAM_PERIOD)
    stream = place == STREAM_PERIOD - 1
    floor = STREAM_FLOORS[turn % 2] if stream else FLOORS[(batch - turn) % len(FLOORS)]
    # A stream is never empty as a whole. Its floor says whether a chunk may be.
    least = (1, 1, 1) if stream else floor
    points = [p for p in GRID if all(a >= b for a, b in zip(p, least, strict=True))]
    if floor == FRAMED:
        points = [p for p in points if p[1] % 4 == 0]
    calls = _streams(rng, points) if stream else _calls(rng, points, floor)
    return Plan(
        opset=OPSETS[batch % len(OPSETS)],
        threads=2 if batch % THREADED_PERIOD == 1 else 1,
        stream=stream,
        points=points,
        calls=calls,
        chunks=[_chunks(rng, steps, floor[1]) for _, steps, _ in calls] if stream else [],
    )


def _calls(rng, points, floor):
    """Shrinking, which shows stale memory, and then growing past the first call's workspace."""
    apart = [p for p in points if len(set(p)) == 3 and min(p) > 1]
    first = rng.choice([p for p in apart if 5 <= p[1] <= 9])
    last = rng.choice([p for p in apart if p[1] > 9])
    one_least = [(*first[:axis], floor[axis], *first[axis + 1 :]) for axis in range(3)]
    lengths = sorted({p[1] for p in points})
    short = [rng.choice([p for p in points if p[1] == length]) for length in lengths[1:4]]
    ones = tuple(max(size, 1) for size in floor)
    return list(dict.fromkeys([first, *one_least, floor, ones, *short, rng.choice(points), last]))


def _streams(rng, points):
    long = [p for p in points if p[1] >= 9]
    several_rows = [p for p in long if p[0] > 1 and p[2] > 1]
    return [rng.choice(several_rows), (1, 12, 1), rng.choice(points), rng.choice(long)]


def _chunks(rng, steps, least):
    chunks = [min(rng.randint(least, 2), steps)]
    while sum(chunks) < steps:
        chunks.append(min(rng.choice((least, 1, 1, 2, 3, 5, 11)), steps - sum(chunks)))
    return chunks + [0] * rng.randint(0, 1 - least)


def batches(first_seed, count):
    seeds = range(first_seed, first_seed + count)
    return [list(group) for _, group in itertools.groupby(seeds, lambda seed: seed // BATCH)]
