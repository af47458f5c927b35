"""The `imgkit` command."""

import gc
import os
import sys


def main() -> None:
    # Start-up is much of a run: NumPy's BLAS needs no threads of its own here, and imports make no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    from imgkit.cli.main import run

    status = run(sys.argv[1:])
    gc.freeze()  # spares the last collection at exit
    sys.exit(status)


if __name__ == "__main__":
    main()
