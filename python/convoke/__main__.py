"""The `convoke` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself. Python's handler would also raise KeyboardInterrupt when it returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["convoke", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
