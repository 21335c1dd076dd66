"""Times Axonal and its peers in turn, and prints the ratios beside the targets."""

import argparse
import os
import sys
from dataclasses import replace

# These pin OpenBLAS to an older, slower kernel, which would flatter Axonal.
_SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # YNNPACK's products ignore the first flag, so the second turns them off.
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
}


def main() -> None:
    from benchmarks.harness import measure
    from benchmarks.suites import suites

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default all: {', '.join(suites(0))}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workloads", nargs="+", help="only these workloads")
    parser.add_argument(
        "--without", nargs="+", default=[], help="skip peers with these in their name"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the random networks")
    parser.add_argument("--avx2", action="store_true", help="hold all contenders to AVX2")
    options = parser.parse_args()
    for name in _SLOWING:
        os.environ.pop(name, None)
    os.environ.update(_AVX2 if options.avx2 else {})
    known, results = suites(options.seed), []
    for name in options.suites or known:
        suite = known[name]
        workloads = [w for w in suite.workloads if w.name in (options.workloads or [w.name])]
        suite = replace(suite, workloads=workloads).without(options.without)
        results.append(measure(suite, options.rounds))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
