"""A gRPC proxy before the coordinator. It keeps the ledger, and tampers with a call on request."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import grpc

from system.faults.ledger import key
from tilewright_core.trial import Lease, Receipt, Report
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto.convert import unpack

_SERVICE = pb.DESCRIPTOR.services_by_name["Coordinator"].full_name
_UPSTREAM = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
]
_DOWNSTREAM = [
    ("grpc.http2.min_ping_interval_without_data_ms", 2000),
    ("grpc.keepalive_permit_without_calls", 1),
]
DROP = object()
"""What a trick returns to lose the reply."""


def lease_in(reply):
    message = pb.LeaseTrialResponse.FromString(reply)
    return unpack(Lease, message.lease) if message.HasField("lease") else None


def report_in(request):
    return unpack(Report, pb.Report.FromString(request))


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, upstream, ledger):
        self._ledger, self._channel = ledger, grpc.insecure_channel(upstream, _UPSTREAM)
        self._tricks, self._lock = {}, threading.Lock()
        self._threads = ThreadPoolExecutor(64)
        self._server = grpc.server(self._threads, [self], options=_DOWNSTREAM)
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def close(self):
        self._server.stop(0).wait()
        self._channel.close()
        self._threads.shutdown()

    def is_through(self):
        try:
            self._channel.unary_unary(f"/{_SERVICE}/ListJobs")(b"", timeout=10)
        except grpc.RpcError:
            return False
        return True

    def tamper(self, method, trick):
        """Has `trick(request, forward)` serve the next call of a method.

        It returns the reply and what it hit. The future holds the latter; None if the call failed.
        """
        hit = Future()
        with self._lock:
            self._tricks[method] = trick, hit
        return hit

    def service(self, details):
        method = details.method.rpartition("/")[2]
        return grpc.unary_unary_rpc_method_handler(partial(self._serve, method))

    def _serve(self, method, request, context):
        forward = partial(self._forward, method, request, context)
        with self._lock:
            trick, hit = self._tricks.pop(method, (lambda *_: (forward(), None), Future()))
        struck = None
        try:
            reply, struck = trick(request, forward)
        except grpc.RpcError as error:
            self._ledger.errors.append((error.code().name, error.details() or ""))
            context.abort(error.code(), error.details() or "")
        except grpc.FutureCancelledError:
            reply = DROP
        finally:
            hit.set_result(struck)
        if reply is DROP:
            context.abort(grpc.StatusCode.UNAVAILABLE, "The reply was lost.")
        return reply

    def _forward(self, method, request, context):
        ledger = self._ledger
        if method == "ReportTrial":
            ledger.sent.append(report := report_in(request))
        call = self._channel.unary_unary(f"/{_SERVICE}/{method}").future(request, timeout=60)
        # The coordinator must learn that a waiting worker has gone, as it would with no proxy.
        if method == "LeaseTrial" and not context.add_callback(call.cancel):
            call.cancel()
        reply = call.result()
        if method == "ReportTrial":
            receipt = Receipt(pb.ReportTrialResponse.FromString(reply).receipt)
            ledger.answered.append((report, receipt))
            if receipt is Receipt.STALE:
                ledger.disowned.append(key(report))
        elif method == "LeaseTrial" and (lease := lease_in(reply)):
            ledger.leases.append(lease)
        elif method == "Heartbeat" and not pb.HeartbeatResponse.FromString(reply).held:
            ledger.disowned.append(key(pb.HeartbeatRequest.FromString(request)))
        elif method == "SubmitJob":
            ledger.jobs.append(pb.Submitted.FromString(reply).job)
        return reply
