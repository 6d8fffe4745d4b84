"""The entry point: small, so that Ctrl-C while the rest loads prints no traceback."""

import gc
import sys


def main() -> None:
    try:
        from tilewright._cli.main import main as run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Or else Python scans every library's objects several times as it exits.


if __name__ == "__main__":
    main()
