import argparse

from benchmarks import early_warning

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=early_warning.__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    parser.add_argument("--workers", type=int, default=2, help="processes to run them in")
    parser.add_argument("--parts", nargs="+", choices=early_warning.PARTS, help="left out, all of them")
    early_warning.main(**vars(parser.parse_args()))
