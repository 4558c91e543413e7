"""Checks a recorded history of concurrent clients against the promise of a consistency level.

All operations are on one logical partition. Every write stores a value of its own under one or more keys, so a read
tells which writes it saw. The partition's change feed proposes an order of the writes; the checker holds that order to
real time and to the acknowledgements, and does not otherwise trust it. Position n is the state after n writes.
"""

from dataclasses import dataclass, field

LEVELS = ["eventual", "consistent-prefix", "session", "bounded-staleness", "strong"]


@dataclass(frozen=True)
class Write:
    client: int
    start: float
    end: float
    value: int
    keys: tuple
    outcome: str = "done"  # or "failed", or "unknown"


@dataclass(frozen=True)
class Read:
    client: int
    start: float
    end: float
    seen: dict  # a value, or None, for each key that it asked for
    region: str = ""
    is_final: bool = False  # made after the writes had stopped and the regions had caught up


@dataclass
class History:
    writes: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    order: list = field(default_factory=list)  # the values of the writes, as the log has them


def violations(history, level, max_versions=None, max_seconds=None):
    """What the history shows that the level forbids, in sentences. The bounds are those of bounded staleness."""
    log = Log(history)
    if faults := list(log.faults()):
        return faults
    checks = {
        "eventual": [],
        "consistent-prefix": [log.torn_reads],
        "session": [log.torn_reads, log.session_faults],
        "bounded-staleness": [log.torn_reads, lambda: log.reads_beyond(max_versions, max_seconds)],
        "strong": [log.torn_reads, log.stale_reads, log.reads_going_back],
    }
    return [fault for check in [log.divergence, *checks[level]] for fault in check()]


def stale_reads(history):
    """The reads that missed a write which had been acknowledged before they began."""
    return list(Log(history).stale_reads())


class Log:
    def __init__(self, history):
        self.history = history
        self.position = {value: place for place, value in enumerate(history.order, 1)}
        self.by_value = {write.value: write for write in history.writes}
        self.writes = [self.by_value[value] for value in history.order if value in self.by_value]
        self.acknowledged = [write for write in history.writes if write.outcome == "done"]

    def faults(self):
        """What no level allows."""
        if len(self.position) < len(self.history.order):
            yield "a write was applied twice"
        for value in self.history.order:
            if value not in self.by_value or self.by_value[value].outcome == "failed":
                yield f"the log has {value}, which was refused or never written"
        yield from (f"{write} was lost" for write in self.acknowledged if write.value not in self.position)
        latest_start = float("-inf")
        for write in self.writes:
            if write.outcome == "done" and write.end < latest_start:
                yield f"{write} is logged after a write that began when it had ended"
            latest_start = max(latest_start, write.start)
        for read in self.history.reads:
            for key, value in read.seen.items():
                write = self.by_value.get(value) if value in self.position else None
                if value is not None and (write is None or key not in write.keys or write.start > read.end):
                    yield f"{read} saw {value}, which had not been committed under {key}"

    def span(self, read):
        """The first and last positions whose state agrees with the read. The first is greater if there is none."""
        first, last = 0, len(self.writes)
        for key, value in read.seen.items():
            written = self.position.get(value, 0)
            overwrites = (place for place in range(written, len(self.writes)) if key in self.writes[place].keys)
            first, last = max(first, written), min(last, next(overwrites, last))
        return first, last

    def spans(self):
        return [(read, *self.span(read)) for read in self.history.reads]

    def acknowledged_by(self, moment, client=None):
        earlier = (write for write in self.acknowledged if write.end < moment and client in (None, write.client))
        return max((self.position[write.value] for write in earlier), default=0)

    def divergence(self):
        return (
            f"{read} never caught up" for read, _, last in self.spans() if read.is_final and last < len(self.writes)
        )

    def torn_reads(self):
        return (f"{read} saw writes out of order or in part" for read, first, last in self.spans() if first > last)

    def stale_reads(self, own_only=False):
        for read, _, last in self.spans():
            if last < self.acknowledged_by(read.start, read.client if own_only else None):
                yield f"{read} missed {'its own' if own_only else 'an acknowledged'} write"

    def reads_going_back(self, own_only=False):
        spans = self.spans()
        for read, _, last in spans:
            for other, first, _ in spans:
                if other.end < read.start and last < first and (other.client == read.client or not own_only):
                    yield f"{read} is older than the earlier {other}"
                    break

    def session_faults(self):
        """Monotonic writes, and writes that follow reads, are implied by the log's agreement with real time."""
        yield from self.stale_reads(own_only=True)
        yield from self.reads_going_back(own_only=True)

    def reads_beyond(self, max_versions, max_seconds):
        for read, _, last in self.spans():
            if self.acknowledged_by(read.start) - last > max_versions:
                yield f"{read} is more than {max_versions} versions behind"
            if self.acknowledged_by(read.start - max_seconds) > last:
                yield f"{read} is more than {max_seconds} s behind"
