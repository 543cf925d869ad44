"""Equivalent to `gazebio infer`."""

import sys

from gazebio.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
