"""The process that makes a coordinator's estimates. It ends when its standard input does."""

import os
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection

from tilewright_core.errors import InputError
from tilewright_model.graph import reading
from tilewright_model.graph.estimating.estimator import Estimator
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto.convert import pack
from tilewright_server.rpc.estimates import ANSWERED, REFUSED

_loaded = lru_cache(maxsize=4)(Estimator)


def _answer(request: pb.EstimateRequest) -> bytes:
    try:
        estimator = _loaded(request.model, request.estimator)
        estimate = estimator.estimate(reading.from_hlo(request.module), request.top)
    except InputError as error:
        return REFUSED + str(error).encode(errors="replace")
    return ANSWERED + pack(pb.Estimate, estimate).SerializeToString()


def main() -> None:
    os.nice(10)
    with Connection(0) as link, suppress(EOFError, ConnectionError):
        while True:
            link.send_bytes(_answer(pb.EstimateRequest.FromString(link.recv_bytes())))


if __name__ == "__main__":
    main()
