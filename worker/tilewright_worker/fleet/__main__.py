"""The fleet's own process. With a number as its argument, it is that one plain worker."""

import json
import sys

from tilewright_core.codec import from_data
from tilewright_core.errors import TilewrightError
from tilewright_core.logs import log_to_stderr
from tilewright_worker.fleet import plain
from tilewright_worker.fleet.spec import FleetSpec


def main() -> None:
    line = sys.stdin.buffer.readline()
    spec = from_data(FleetSpec, json.loads(line))
    log_to_stderr(spec.log_format)
    try:
        if sys.argv[1:]:
            plain.work(spec, int(sys.argv[1]))
        elif spec.use_ray:
            from tilewright_worker.fleet import on_ray

            on_ray.run(spec)
        else:
            plain.run(spec, line)
    except TilewrightError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)


main()
