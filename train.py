"""Equivalent to `gazebio train`."""

import sys

from gazebio.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
