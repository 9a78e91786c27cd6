"""Check fresh programs for bias, and the coverage of intervals. Exits with 1 on a failure."""

import argparse
import multiprocessing
import secrets
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from tests.soak import bias, calibration, compiled, coverage


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbits(32), help="default: fresh")
    parser.add_argument("--programs", type=int, default=2400, help="how many to generate")
    parser.add_argument("--compiled", type=int, default=2000, help="how many more to compile")
    parser.add_argument("--first", type=int, default=0, help="the first program's number")
    parser.add_argument("--seeds", type=int, default=400, help="the intervals for each case")
    parser.add_argument("--fits", type=int, default=300, help="the data sets for each calibration")
    parser.add_argument("--cases", default="", help="only the cases whose names hold this text")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    print(f"seed {args.seed}", flush=True)
    start, numbers = time.monotonic(), range(args.first, args.first + args.programs)
    with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn")) as pool:
        failures = bias.study(args.seed, numbers, pool.map) if numbers else 0
        if numbers := range(args.first, args.first + args.compiled):
            print("\nCompiled:")
            failures += bias.study(args.seed, numbers, pool.map, compiled.check)
        if args.seeds:
            failures += coverage.study(args.seed, args.seeds, args.cases, pool.map)
        if args.fits:
            failures += calibration.study(args.seed, args.fits, args.cases, pool.map)
    print(f"\n{failures} failures in {time.monotonic() - start:.0f} s, with --seed {args.seed}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
