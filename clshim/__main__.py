"""`python -m clshim`, and the `clshim` command."""

import gc
import os
import sys


def main() -> None:
    # `-m` puts the working directory first on the path, where a user's `select.py` would hide Python's.
    if __name__ == "__main__" and not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
        del sys.path[0]
    from clshim._cli.main import main

    status = main(sys.argv[1:])
    gc.freeze()  # Or Python would free the model's millions of objects one by one before it exits.
    sys.exit(status)


if __name__ == "__main__":
    main()
