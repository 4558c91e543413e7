"""Transactions through all six APIs at once, recorded as done, failed or unknown, and the checks on that record.

A *deposit* inserts three items in the API's own container. A *transfer* moves money between two accounts of the shared
bank, and appends its name to the log of both. So any read of the bank shows which transfers it has seen, in what order.
"""

import collections
import contextlib
import dataclasses
import graphlib
import itertools
import random
import threading
import time

import pymongo

from .clients import APIS, BANK, PATIENCE_SECONDS, WRITE_CONFLICT, Account, connect, create_containers, own

ACCOUNTS = [f"a{number}" for number in range(6)]
OPENING_BALANCE = 100
PARTS = 3


@dataclasses.dataclass
class Transfer:
    source: str
    sink: str
    amount: int
    began: float
    ended: float = float("inf")
    is_done: bool | None = None
    # What the same client wrote just before, in its own container.
    deposit: str | None = None


@dataclasses.dataclass
class Read:
    began: float
    ended: float
    accounts: dict


def names_in(account):
    return account.log.split()[1:]


class Workload:
    def __init__(self, seed=0, item_bytes=2000):
        self.seed, self.item_bytes, self.numbers = seed, item_bytes, itertools.count()
        self.deposits = {api: {} for api in APIS}
        self.transfers, self.reads, self.errors = {}, [], []
        self.done = collections.Counter()

    def prepare(self, server):
        with connect(server) as clients:
            create_containers(clients)
            clients["cassandra"].create(BANK)
            clients["cassandra"].insert(BANK, {id: Account(OPENING_BALANCE, "opened") for id in ACCOUNTS})
        return self

    def parts_of(self, name):
        log = random.Random(name).randbytes(self.item_bytes // 2).hex()
        return {f"{name}p{part}": Account(part, log) for part in range(PARTS)}

    def deposit(self, client):
        name = f"d{next(self.numbers)}"
        self.deposits[client.name][name] = None
        try:
            client.insert(own(client.name), self.parts_of(name))
        except pymongo.errors.OperationFailure as error:
            # A change of the container's indexes aborts the transactions that are open on it.
            if error.code != WRITE_CONFLICT:
                raise
            self.deposits[client.name][name] = False
            return self.deposit(client)
        self.deposits[client.name][name] = True
        return name

    def transfer(self, client, chance, deposit):
        # The slower clients would lose nearly every race.
        if self.done[client.name] > min(self.done[api] for api in APIS) + 2:
            time.sleep(chance.random() * 0.1)
        began = time.monotonic()
        seen = client.read(BANK)
        self.reads.append(Read(began, time.monotonic(), seen))
        name, (source, sink), amount = f"t{next(self.numbers)}", chance.sample(ACCOUNTS, 2), chance.randint(1, 9)
        changes = {
            id: (seen[id], Account(seen[id].balance + gain, f"{seen[id].log} {name}"))
            for id, gain in [(source, -amount), (sink, amount)]
        }
        transfer = self.transfers[name] = Transfer(source, sink, amount, time.monotonic(), deposit=deposit)
        transfer.is_done = client.swap(BANK, changes)
        transfer.ended = time.monotonic()
        self.done[client.name] += transfer.is_done

    @contextlib.contextmanager
    def running(self, server, *extra_steps, deposits=True):
        """Each API works in a thread of its own until the block ends, or until its first error."""
        stop = self.stop = threading.Event()

        def repeat(step):
            try:
                while not stop.is_set():
                    step()
            except Exception as error:
                if not stop.is_set():
                    self.errors.append(error)

        def step_of(client, chance):
            return lambda: self.transfer(client, chance, self.deposit(client) if deposits else None)

        with connect(server) as clients:
            seeds = (f"{self.seed}/{number}" for number in self.numbers)
            steps = [step_of(client, random.Random(next(seeds))) for client in clients.values()]
            steps += [lambda step=step: step(clients) for step in extra_steps]
            threads = [threading.Thread(target=repeat, args=[step], daemon=True) for step in steps]
            for thread in threads:
                thread.start()
            try:
                yield clients
            finally:
                stop.set()
                for thread in threads:
                    thread.join(PATIENCE_SECONDS * 2)
        assert not self.errors and not any(thread.is_alive() for thread in threads), self.errors

    def wait_for_transfers(self, count):
        """Until each API has made that many more."""
        goals, deadline = {api: self.done[api] + count for api in APIS}, time.monotonic() + PATIENCE_SECONDS * 2
        while any(self.done[api] < goal for api, goal in goals.items()):
            assert not self.errors and time.monotonic() < deadline, self.errors
            time.sleep(0.005)

    def verify(self, server, is_complete=True):
        """A server that `is_complete` must have all that was acknowledged. Any must have whole transactions only."""
        with connect(server) as clients:
            for api, client in clients.items():
                self.verify_deposits(self.deposits[api], client.read(own(api)), is_complete)
            began, bank = time.monotonic(), clients["sql"].read(BANK)
            assert all(client.read(BANK) == bank for client in clients.values())
            self.verify_index(clients["sql"])
        self.verify_state(bank)
        if is_complete:
            self.verify_history([*self.reads, Read(began, time.monotonic(), bank)])
            present = {name for account in bank.values() for name in names_in(account)}
            for name, transfer in self.transfers.items():
                if transfer.is_done is None:
                    transfer.is_done, transfer.ended = name in present, began
            self.reads = []
        return bank

    def verify_deposits(self, deposits, stored, is_complete):
        names = {id.rsplit("p", 1)[0] for id in stored}
        assert stored == {id: part for name in names for id, part in self.parts_of(name).items()}, "a partial write"
        assert all(deposits[name] is not False for name in names), "a write that had been lost came back"
        if is_complete:
            assert not [name for name, is_done in deposits.items() if is_done and name not in names], "lost writes"
            deposits |= {name: name in names for name in deposits}

    def verify_index(self, sql):
        link = f"dbs/TablesDB/colls/{own('sql')}"
        by_index = sql.rest.query(link, "SELECT VALUE COUNT(1) FROM c WHERE c.pk = 'p' AND c.balance = 1")
        assert sum(by_index) * PARTS == len(sql.read(own("sql")))

    def verify_state(self, accounts):
        """The bank shows whole transfers, none of them failed, in an order that could have been one at a time."""
        assert sorted(accounts) == ACCOUNTS
        logs = {id: names_in(account) for id, account in accounts.items()}
        order = graphlib.TopologicalSorter()
        for id, names in logs.items():
            transfers = [self.transfers[name] for name in names]
            gains = [transfer.amount * (1 if transfer.sink == id else -1) for transfer in transfers]
            assert accounts[id].balance == OPENING_BALANCE + sum(gains)
            assert all(transfer.is_done is not False for transfer in transfers), "a failed transfer took effect"
            assert all(one.began < other.ended for one, other in itertools.pairwise(transfers))
            for earlier, later in itertools.pairwise(names):
                order.add(later, earlier)
        counts = collections.Counter(name for names in logs.values() for name in names)
        assert set(counts.values()) <= {2}, "a partial or repeated transfer"
        assert sum(account.balance for account in accounts.values()) == OPENING_BALANCE * len(ACCOUNTS)
        order.prepare()

    def verify_history(self, reads):
        """Every read is a state that the bank passed through, and not older than anything known when it began."""
        final = reads[-1].accounts
        seen = [{name for account in read.accounts.values() for name in names_in(account)} for read in reads]
        for read, names in zip(reads, seen, strict=True):
            self.verify_state(read.accounts)
            acknowledged = {name for name, it in self.transfers.items() if it.is_done and it.ended < read.began}
            assert acknowledged <= names, "lost writes"
            assert all(f"{final[id].log} ".startswith(f"{read.accounts[id].log} ") for id in ACCOUNTS), "lost writes"
        by_size = sorted(range(len(reads)), key=lambda at: (len(seen[at]), reads[at].began))
        assert all(seen[one] <= seen[other] for one, other in itertools.pairwise(by_size)), "two reads disagree"
        latest_start = 0
        for at in by_size:
            assert latest_start <= reads[at].ended, "a later read saw less"
            latest_start = max(latest_start, reads[at].began)
