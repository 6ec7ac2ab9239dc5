"""`mmocc train`, where MMDetection's users look for it."""

import sys

from mmocc.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
