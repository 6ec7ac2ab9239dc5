"""`mmocc test`, where MMDetection's users look for it."""

import sys

from mmocc.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
