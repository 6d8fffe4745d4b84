"""The coordinator's calls, from messages to core types and back."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import grpc

from tilewright_core.answer import Query
from tilewright_core.blob import Blob
from tilewright_core.bundle import Bundle
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.job import JobFilter, JobRequest
from tilewright_core.person import NotAllowedError, Person
from tilewright_core.record import RecordQuery
from tilewright_core.retraction import ForgetRequest
from tilewright_core.trial import Report, WorkerInfo
from tilewright_core.wording import count
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto import coordinator_pb2_grpc as rpc
from tilewright_proto import import_stream
from tilewright_proto.convert import pack, unpack
from tilewright_proto.remote import WORKERS_PAGE
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.access import bearer

log = logging.getLogger("tilewright_server.handlers")

ANSWERS_PAGE = 5000
RESULTS_PAGE = 20_000

Reply = TypeVar("Reply")


def _call(method: Callable[[Any, Any, Any], Reply]) -> Callable[[Any, Any, Any], Reply]:
    """Turns errors into gRPC statuses."""

    @wraps(method)
    def serve(self: "Handlers", request: Any, context: grpc.ServicerContext) -> Reply:
        try:
            return method(self, request, context)
        except InputError as error:
            status = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        except NotAllowedError as error:
            status = grpc.StatusCode.PERMISSION_DENIED, str(error)
        except UnreachableError as error:
            status = grpc.StatusCode.ABORTED, str(error)
        except Exception as error:
            log.exception("%s failed", method.__name__)
            status = grpc.StatusCode.INTERNAL, f"{type(error).__name__}; its log has the details."
        context.abort(status[0], status[1][:2000])

    return serve


class Handlers(rpc.CoordinatorServicer):
    def __init__(self, coordinator: Coordinator, person_of: Callable[[str], Person]) -> None:
        self.coordinator, self._person_of = coordinator, person_of

    def _caller(self, context: grpc.ServicerContext) -> Person:
        return self._person_of(bearer(context.invocation_metadata()))

    def _request(self, message: pb.SubmitJobRequest, context: Any) -> JobRequest:
        return replace(unpack(JobRequest, message.request), submitter=self._caller(context).name)

    @_call
    def SubmitJob(self, request: pb.SubmitJobRequest, context: Any) -> pb.Submitted:
        bundle = unpack(Bundle, request.files) if request.HasField("files") else None
        job = self._request(request, context)
        model = Blob(request.model) if request.model else None
        return pack(pb.Submitted, self.coordinator.submit(job, bundle, model))

    @_call
    def SubmitCapture(self, messages: Iterator[pb.SubmitJobRequest], context: Any) -> pb.Submitted:
        try:
            job = self._request(next(messages, pb.SubmitJobRequest()), context)
            bundles = (unpack(Bundle, message.files) for message in messages)
            return pack(pb.Submitted, self.coordinator.submit_capture(job, bundles))
        except grpc.RpcError:  # Reading a stream raises this once its client has gone.
            raise InputError("The call was cancelled, so no job was begun.") from None

    @_call
    def GetJob(self, request: pb.GetJobRequest, _: Any) -> pb.JobStatus:
        return pack(
            pb.JobStatus, self.coordinator.store.job(request.job, request.tasks, request.audit)
        )

    @_call
    def ListJobs(self, request: pb.ListJobsRequest, context: Any) -> pb.ListJobsResponse:
        before = request.before if request.HasField("before") else None
        only, by = unpack(JobFilter, request.only), self._caller(context)
        found = self.coordinator.store.jobs(request.limit or 100, before, only, by)
        return pack(pb.ListJobsResponse, jobs=found)

    @_call
    def ListKernels(self, request: pb.ListKernelsRequest, _: Any) -> pb.ListKernelsResponse:
        return pack(pb.ListKernelsResponse, kernels=self.coordinator.store.kernels(request.name))

    @_call
    def CancelJob(self, request: pb.CancelJobRequest, context: Any) -> pb.JobStatus:
        status = self.coordinator.store.cancel(
            request.job, request.interrupt, self._caller(context)
        )
        return pack(pb.JobStatus, status)

    @_call
    def FindAnswers(self, request: pb.Query, _: Any) -> pb.Found:
        limit = min(request.limit or ANSWERS_PAGE, ANSWERS_PAGE)
        return pack(
            pb.Found, self.coordinator.store.find(replace(unpack(Query, request), limit=limit))
        )

    @_call
    def FindSweeps(self, request: pb.Query, _: Any) -> pb.Sweeps:
        return pack(pb.Sweeps, self.coordinator.store.sweeps(unpack(Query, request), RESULTS_PAGE))

    @_call
    def FindRecords(self, request: pb.RecordQuery, _: Any) -> pb.Records:
        return pack(pb.Records, self.coordinator.store.records(unpack(RecordQuery, request)))

    @_call
    def ImportRows(self, batches: Iterable[pb.ImportBatch], context: Any) -> pb.Imported:
        name = self._caller(context).name or "A submitter"
        try:
            done = self.coordinator.store.import_rows(*import_stream.receive(batches))
        except grpc.RpcError:  # Reading a stream raises this once its client has gone.
            raise InputError("The import was cancelled, so nothing was stored.") from None
        if done.removed:
            rows = count(done.removed, "imported row")
            log.info("%s replaced %s of %s.", name, rows, ", ".join(done.kernels[:10]))
        return pack(pb.Imported, done)

    @_call
    def ForgetResults(self, request: pb.ForgetRequest, context: Any) -> pb.Forgotten:
        by = self._caller(context)
        done = self.coordinator.store.forget(unpack(ForgetRequest, request), by)
        if done.applied:
            verb, made = "undid" if done.retraction.undone_at else "made", done.retraction
            log.info(
                "%s %s retraction %s: %s", by.name or "An operator", verb, made.id, made.subject
            )
        return pack(pb.Forgotten, done)

    @_call
    def ListRetractions(self, request: Any, _: Any) -> pb.ListRetractionsResponse:
        return pack(pb.ListRetractionsResponse, retractions=self.coordinator.store.retractions())

    @_call
    def FindPrecedents(self, request: pb.Query, _: Any) -> pb.FindPrecedentsResponse:
        found = self.coordinator.store.precedents(unpack(Query, request))
        return pack(pb.FindPrecedentsResponse, precedents=found)

    @_call
    def EstimateRunTime(self, request: pb.EstimateRequest, context: Any) -> pb.Estimate:
        return self.coordinator.estimates.answer(request, context.is_active)

    @_call
    def LeaseTrial(
        self, request: pb.LeaseTrialRequest, context: grpc.ServicerContext
    ) -> pb.LeaseTrialResponse:
        worker = unpack(WorkerInfo, request.worker)
        lease = self.coordinator.lease(worker, request.wait_s, context.is_active)
        return pack(pb.LeaseTrialResponse, lease=lease)

    @_call
    def Heartbeat(self, request: pb.HeartbeatRequest, _: Any) -> pb.HeartbeatResponse:
        worker = unpack(WorkerInfo, request.worker)
        held = self.coordinator.heartbeat(worker, request.trial, request.attempt)
        return pb.HeartbeatResponse(held=held)

    @_call
    def ReportTrial(self, request: pb.Report, _: Any) -> pb.ReportTrialResponse:
        receipt = self.coordinator.report(unpack(Report, request))
        return pb.ReportTrialResponse(receipt=receipt.value)

    @_call
    def MatchBinary(self, request: pb.MatchBinaryRequest, _: Any) -> pb.MatchBinaryResponse:
        matched = self.coordinator.match_binary(request.trial, request.attempt, request.binary)
        return pb.MatchBinaryResponse(matched=matched)

    @_call
    def ListWorkers(self, request: pb.ListWorkersRequest, _: Any) -> pb.ListWorkersResponse:
        later = [worker for worker in self.coordinator.workers() if worker.name > request.after]
        limit = min(request.limit or WORKERS_PAGE, WORKERS_PAGE)
        return pack(pb.ListWorkersResponse, workers=later[:limit])

    @_call
    def GetDemand(self, request: pb.GetDemandRequest, _: Any) -> pb.GetDemandResponse:
        return pack(pb.GetDemandResponse, jobs=self.coordinator.demand())

    @_call
    def ReturnTrial(self, request: pb.ReturnTrialRequest, _: Any) -> pb.ReturnTrialResponse:
        self.coordinator.take_back(request.trial, request.attempt)
        return pb.ReturnTrialResponse()

    @_call
    def GetBundle(self, request: pb.GetBundleRequest, _: Any) -> pb.Bundle:
        bundle = self.coordinator.bundle(request.key)
        return pb.Bundle() if request.probe else pack(pb.Bundle, bundle)
