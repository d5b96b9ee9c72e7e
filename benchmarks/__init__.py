"""rnnc against its peers. docs/benchmarking.md gives the method."""

import os
from pathlib import Path

# The peers report their use over the network unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "benchmarks"
RNNC = ROOT / "build" / "bin" / "rnnc"
