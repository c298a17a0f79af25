"""`python -m clshim`, and the `clshim` command."""

import os
import sys


def main() -> None:
    # `-m` puts the working directory first on the path, where a user's `select.py` would hide Python's.
    if __name__ == "__main__" and not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
        del sys.path[0]
    from clshim._cli.main import main

    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    main()
