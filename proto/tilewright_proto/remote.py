"""A coordinator at the other end of a gRPC channel, spoken to in core types."""

import ipaddress
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import grpc

from tilewright_core.answer import Found, Query
from tilewright_core.blob import Blob
from tilewright_core.bundle import Bundle
from tilewright_core.errors import InputError, TilewrightError, UnreachableError
from tilewright_core.estimate import Estimate
from tilewright_core.fleet import Demand, WorkerStatus
from tilewright_core.history import Precedent
from tilewright_core.imported import Imported, Row
from tilewright_core.job import ANY_JOB, JobFilter, JobRequest, JobStatus, Submitted
from tilewright_core.record import RecordQuery, Records
from tilewright_core.retraction import ForgetRequest, Forgotten, Retraction
from tilewright_core.stored_kernel import StoredKernel
from tilewright_core.sweep import Sweeps
from tilewright_core.trial import Lease, Receipt, Report, WorkerInfo
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto import import_stream, own_token
from tilewright_proto.convert import pack, unpack
from tilewright_proto.coordinator_pb2_grpc import CoordinatorStub
from tilewright_proto.credentials import CA_VARIABLE, PLAINTEXT_VARIABLE, Credentials

DEFAULT_PORT = 7421
MAX_MESSAGE_BYTES = 64 * 2**20
MESSAGE_LIMITS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
]
WORKERS_PAGE = 1000
_CALL_TIMEOUT_S = 30.0
_PROBE_TIMEOUT_S = 2.0
_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
"""Those that gRPC reads, in its order."""
_OPTIONS = [
    *MESSAGE_LIMITS,
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # A link that was cut without a word is found out well within a lease.
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]


class RefusedError(TilewrightError):
    """The coordinator did not accept the caller's token."""


def split_address(address: str, default_port: int = DEFAULT_PORT) -> tuple[str, int]:
    """Reads `host`, `host:port` or `[v6]:port`."""
    if address.strip().startswith("postgres") and "/" in address:
        raise InputError("That is a database's URL, for --db; a server's address is HOST:PORT.")
    host, colon, port = address.strip().rpartition(":")
    if not colon or port.endswith("]"):
        host, port = address.strip(), str(default_port)
    # A bare number is a port to a person, and to a resolver some host's address.
    if "/" in address or not host or host.isdecimal() or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{address!r} is not an address; write HOST:PORT.")
    return host, int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _is_this_host(host: str) -> bool:
    """In any spelling that takes no name server. To a proxy it would mean the proxy's own host."""
    name = host.strip("[]").lower().rstrip(".")
    with suppress(OSError, UnicodeError):  # Spells out such forms as 127.1.
        name = str(socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    with suppress(ValueError):
        address = ipaddress.ip_address(name)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return name.rpartition(".")[2] == "localhost" or name == socket.gethostname().lower()


def loopback_address(host: str, port: int) -> str:
    """One socket, in one spelling. `localhost` names two, which two users can hold."""
    ip = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    return f"[{ip}]:{port}" if ip.version == 6 else f"{ip}:{port}"


class Remote:
    def __init__(self, address: str, credentials: Credentials | None = None) -> None:
        """Off loopback it uses TLS unless that is waived, so no token goes out in the clear."""
        host, port = split_address(address)
        given = credentials or Credentials.from_environment()
        self.address, local = f"{host}:{port}", is_loopback(host)
        self._tls = not given.plaintext and (bool(given.ca) or not local)
        # A proxy could read a token that has no TLS around it.
        is_direct = _is_this_host(host) or (bool(given.token) and not self._tls)
        options = [*_OPTIONS, *[("grpc.enable_http_proxy", 0)] * is_direct]
        self._proxy = "" if is_direct else next(filter(os.environ.get, _PROXY_VARIABLES), "")
        self._token, self._has_own_server = given.token, False
        self._token_folder = given.token_folder if local and not given.token else ""
        self._socket = loopback_address(host, port) if self._token_folder else self.address
        if host == "localhost" and self._own_token(f"[::1]:{port}"):
            self._socket = f"[::1]:{port}"
        if self._tls:
            roots = grpc.ssl_channel_credentials(given.ca.encode() or None)
            self._channel = grpc.secure_channel(self.address, roots, options)
        else:
            self._channel = grpc.insecure_channel(self._socket, options)
        self._stub = CoordinatorStub(self._channel)  # type: ignore[no-untyped-call]
        self._has_answered = False

    def close(self) -> None:
        self._channel.close()

    def submit(
        self, request: JobRequest, bundle: Bundle | None, model: Blob | None = None
    ) -> Submitted:
        content = model and model.content
        message = pack(pb.SubmitJobRequest, request=request, files=bundle, model=content)
        # With no deadline, since it may have to wait for a large retraction.
        return unpack(Submitted, self._call("SubmitJob", message, timeout_s=None))

    def submit_capture(self, request: JobRequest, bundles: Iterable[Bundle]) -> Submitted:
        # A message at a time, since all the kernels' launches together may not fit one.
        rest = (pack(pb.SubmitJobRequest, files=bundle) for bundle in bundles)
        messages = chain([pack(pb.SubmitJobRequest, request=request)], rest)
        return unpack(Submitted, self._call("SubmitCapture", messages, timeout_s=None))

    def job(self, job: int, tasks: int = 0, audit: bool = False) -> JobStatus:
        message = pb.GetJobRequest(job=job, tasks=tasks, audit=audit)
        return unpack(JobStatus, self._call("GetJob", message))

    def jobs(
        self, limit: int, before: int | None = None, only: JobFilter = ANY_JOB
    ) -> list[JobStatus]:
        only.validate()
        message = pack(pb.ListJobsRequest, limit=limit, before=before, only=only)
        reply = self._call("ListJobs", message)
        return [unpack(JobStatus, job) for job in reply.jobs]

    def cancel(self, job: int, interrupt: bool = False) -> JobStatus:
        message = pb.CancelJobRequest(job=job, interrupt=interrupt)
        return unpack(JobStatus, self._call("CancelJob", message))

    def kernels(self, name: str = "") -> list[StoredKernel]:
        reply = self._call("ListKernels", pb.ListKernelsRequest(name=name))
        return [unpack(StoredKernel, kernel) for kernel in reply.kernels]

    def forget(self, asked: ForgetRequest) -> Forgotten:
        message = pack(pb.ForgetRequest, asked)
        return unpack(Forgotten, self._call("ForgetResults", message, timeout_s=None))

    def retractions(self) -> list[Retraction]:
        reply = self._call("ListRetractions", pb.ListRetractionsRequest())
        return [unpack(Retraction, one) for one in reply.retractions]

    def find(self, query: Query) -> Found:
        """With no limit in the query, it asks for page after page."""
        found = unpack(Found, self._call("FindAnswers", pack(pb.Query, query)))
        while found.next_offset and not query.limit:
            rest = replace(query, offset=found.next_offset)
            page = unpack(Found, self._call("FindAnswers", pack(pb.Query, rest)))
            found = replace(page, answers=found.answers + page.answers)
        return found

    def sweeps(self, query: Query) -> Sweeps:
        pages = [unpack(Sweeps, self._call("FindSweeps", pack(pb.Query, query)))]
        while (offset := pages[-1].next_offset) and not query.limit:
            rest = pack(pb.Query, replace(query, offset=offset))
            pages.append(unpack(Sweeps, self._call("FindSweeps", rest)))
        return replace(pages[-1], sweeps=tuple(one for page in pages for one in page.sweeps))

    def records(self, asked: RecordQuery) -> Records:
        return unpack(Records, self._call("FindRecords", pack(pb.RecordQuery, asked)))

    def import_rows(self, files: Iterable[Iterable[Row]], replace: bool = False) -> Imported:
        failure: list[BaseException] = []

        def batches() -> Iterator[pb.ImportBatch]:
            # gRPC draws on this in a thread of its own, and would only log what a reader raises.
            try:
                yield from import_stream.send(files, replace)
            except Exception as error:
                failure.append(error)

        try:
            return unpack(Imported, self._call("ImportRows", batches(), timeout_s=None))
        except InputError:
            if failure:
                raise failure[0] from None
            raise

    def precedents(self, query: Query) -> list[Precedent]:
        reply = self._call("FindPrecedents", pack(pb.Query, query))
        return [unpack(Precedent, precedent) for precedent in reply.precedents]

    def estimate(self, module: bytes, model: Blob | str, estimator: str, top: int) -> Estimate:
        """`model` may be the key of one that the coordinator has."""
        message = pb.EstimateRequest(module=module, estimator=estimator, top=top)
        if isinstance(model, Blob):
            message.model = model.content
        else:
            message.model_key = model
        # The coordinator bounds both the wait and the work, and says which of them ran out.
        return unpack(Estimate, self._call("EstimateRunTime", message, timeout_s=None))

    def lease(self, worker: WorkerInfo, wait_s: float) -> Lease | None:
        reply = self._call("LeaseTrial", pack(pb.LeaseTrialRequest, worker=worker, wait_s=wait_s))
        return unpack(Lease, reply.lease) if reply.HasField("lease") else None

    def heartbeat(self, worker: WorkerInfo, trial: int, attempt: int) -> bool:
        message = pack(pb.HeartbeatRequest, worker=worker, trial=trial, attempt=attempt)
        return bool(self._call("Heartbeat", message).held)

    def report(self, report: Report) -> Receipt:
        return Receipt(self._call("ReportTrial", pack(pb.Report, report)).receipt)

    def match_binary(self, lease: Lease, binary: str) -> bool:
        message = pb.MatchBinaryRequest(trial=lease.trial, attempt=lease.attempt, binary=binary)
        return bool(self._call("MatchBinary", message).matched)

    def give_back(self, lease: Lease) -> None:
        self._call("ReturnTrial", pb.ReturnTrialRequest(trial=lease.trial, attempt=lease.attempt))

    def workers(self) -> list[WorkerStatus]:
        found: list[WorkerStatus] = []
        while True:
            request = pb.ListWorkersRequest(after=found[-1].name if found else "")
            page = self._call("ListWorkers", request).workers
            found += [unpack(WorkerStatus, worker) for worker in page]
            if len(page) < WORKERS_PAGE:
                return found

    def demand(self) -> list[Demand]:
        return [unpack(Demand, job) for job in self._call("GetDemand", pb.GetDemandRequest()).jobs]

    def bundle(self, key: str) -> Bundle:
        return unpack(Bundle, self._call("GetBundle", pb.GetBundleRequest(key=key)))

    def has_bundle(self, key: str) -> bool:
        try:
            self._call("GetBundle", pb.GetBundleRequest(key=key, probe=True), _PROBE_TIMEOUT_S)
        except InputError:
            return False
        return True

    def _own_token(self, address: str) -> str:
        return self._token_folder and own_token.find(self._token_folder, address)

    def _current_token(self) -> str:
        """The user's own server may start later than its workers, and has a new one each time."""
        token = self._own_token(self._socket)
        if self._has_own_server and not token:
            # Another user may have the port now, and must not be given work or hand any out.
            raise UnreachableError(self._why_silent(""))
        self._has_own_server |= bool(token)
        return token or self._token

    def _call(self, method: str, message: object, timeout_s: float | None = _CALL_TIMEOUT_S) -> Any:
        token = self._current_token()
        metadata = [("authorization", f"Bearer {token}")] if token else []
        try:
            call = getattr(self._stub, method)
            reply = call(message, timeout=timeout_s, metadata=metadata)
            self._has_answered = True
            return reply
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
        if code is grpc.StatusCode.INVALID_ARGUMENT:
            raise InputError(details)
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
            raise InputError(f"A message is past the limit of {MAX_MESSAGE_BYTES >> 20} MiB.")
        if code is grpc.StatusCode.UNAUTHENTICATED and token != self._current_token():
            raise UnreachableError(f"The server at {self.address} has only just started.")
        if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            raise RefusedError(f"The server at {self.address} refused the call: {details}")
        if code in (grpc.StatusCode.ABORTED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN):
            raise UnreachableError(f"The server at {self.address} failed: {details}")
        if code is grpc.StatusCode.UNIMPLEMENTED:
            raise UnreachableError(f"{self.address} is no Tilewright server, or an older one.")
        raise UnreachableError(self._why_silent(details or ""))

    def _why_silent(self, details: str) -> str:
        at, details = f"The server at {self.address}", details.lower()
        if "certificate" in details:
            return (
                f"{at} has a certificate that is not trusted, or has expired. "
                f"Set {CA_VARIABLE} to the file of the authority that signed it."
            )
        if "peer name" in details or "hostname verification" in details:
            return f"{at} has a certificate for another name; use one that it lists."
        if self._tls and "wrong_version_number" in details:
            return (
                f"{at} has no TLS. To do without, set {PLAINTEXT_VARIABLE}=1 and no {CA_VARIABLE}."
            )
        if not self._tls and "failed to connect" in details and "socket closed" in details:
            return f"{at} hung up. If it has TLS, set {CA_VARIABLE}."
        advice = "" if self._has_answered else " Start one with `tilewright serve`."
        if self._proxy:
            advice += f" Calls go through the proxy in {self._proxy}, unless no_proxy has the host."
        return f"No Tilewright server answers at {self.address}.{advice}"
