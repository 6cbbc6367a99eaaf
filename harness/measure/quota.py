"""Takes one tenant past its memory limit with ordinary allocations, while its neighbour goes on with its steps."""

from harness.analysis.outputs import Reference
from harness.measure.method import load
from harness.measure.pool import WorkerPool
from harness.measure.sampler import RowSampler
from harness.measure.tenant_evidence import gather_tenants_evidence, keep_busy
from harness.results.records import Fault, QuotaTest, WorkerId
from harness.rpc import requests as rpc

# The limit is taken in these pieces, and two more go past it. After a refusal they halve, down to the allocator's own.
_PIECES, _PIECES_PAST = 16, 2
_SMALLEST_BYTES = 2 << 20
# The device itself must never run out, or its refusal would pass for the product's.
_FREE_SHARE = 0.9


def try_quota(neighbour: RowSampler, filler: WorkerId, limit_bytes: int, reference: Reference) -> QuotaTest:
    """Both are up, and `reference` is the neighbour's."""
    ((worker, sample),) = neighbour.samples.items()
    load(neighbour)
    with keep_busy(neighbour):
        if sample.fault:
            return QuotaTest(limit_bytes, 0, "not run", sample.fault.cause)
        result = _fill(neighbour.pool, filler, limit_bytes)
        gather_tenants_evidence(neighbour)
        neighbour.ask(rpc.TakeTurn(worker))
    if result.ending != "no room":
        result.harm = sample.fault.cause if sample.fault else reference.problem(sample, None)
    return result


def _fill(pool: WorkerPool, filler: WorkerId, limit_bytes: int) -> QuotaTest:
    piece = limit_bytes // _PIECES + 1
    most, got, refusal = piece * (_PIECES + _PIECES_PAST), 0, None
    (free,) = pool.ask_all([rpc.ReadFreeMemory()])
    if not isinstance(free, int):
        return QuotaTest(limit_bytes, 0, "not run", "the device's free memory could not be read")
    if most > _FREE_SHARE * free:
        return QuotaTest(limit_bytes, 0, "no room")

    def allocate(byte_count: int) -> Fault | None:
        return pool.ask_all([rpc.Allocate(filler, byte_count)])[0]

    # Its kernels are loaded while there is room for them.
    if fault := allocate(1):
        return QuotaTest(limit_bytes, 0, "not run", fault.cause)
    while got + piece <= most and (piece >= _SMALLEST_BYTES or not refusal):
        if (fault := allocate(piece)) is None:
            got += piece
        elif not fault.out_of_memory:
            return QuotaTest(limit_bytes, got, "unclean error", fault.cause)
        else:
            refusal, piece = fault, piece // 2
    if refusal and (fault := allocate(0)):
        return QuotaTest(limit_bytes, got, "unclean error", fault.cause)
    return QuotaTest(limit_bytes, got, "clean error" if refusal else "no error")
