//! The open fjall database. Only the engine's own threads hold it; readers get [`super::stored`] snapshots.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use fjall::config::{CompressionPolicy, HashRatioPolicy, PartitioningPolicy};
use fjall::{
    AbstractTree, AnyTree, CompressionType, Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode,
};
use parking_lot::Mutex;

use super::folder::Folder;
use super::layout::{self, PerSpace, Space, meta};
use super::room::Room;
use super::stored::Snapshots;
use super::{inspection, witness};
use crate::{Error, Result, Stamp};

/// Every retained journal is read at start-up.
const MAX_JOURNAL_BYTES: u64 = 128 << 20;
/// A smaller store is replayed sooner than it is flushed.
const LEAST_BYTES_TO_SHED_JOURNAL: u64 = 4 << 20;
/// At one more sealed memtable, or four more runs, fjall makes a writer wait, and for ever if its workers have failed.
const MAX_SEALED_MEMTABLES: usize = 3;
const MAX_FIRST_LEVEL_RUNS: usize = 26;
/// fjall's first worker only flushes, and spins for as long as a compaction waits for another worker. So there is one for
/// each keyspace that grows, however few cores there are.
const WORKERS: usize = 5;
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Disk {
    pub items: Keyspace,
    pub keys: Keyspace,
    pub log: Keyspace,
    pub large: Keyspace,
    pub meta: Keyspace,
    pub database: Database,
    /// The stamp up to which index entries are in run files. Recovery needs the log from there on.
    pub watermark: AtomicU64,
    /// By commits, since the reclaimer last looked.
    pub written_bytes: AtomicU64,
    /// Held for each write to the journal but the committer's, which does the [paving](super::paver) itself.
    pub journal: Mutex<()>,
    memory_bytes: u64,
    /// Last, so that the folder is held until fjall has let go of it.
    pub folder: Arc<Folder>,
}

impl Disk {
    pub fn open(folder: Arc<Folder>, memory_bytes: u64) -> Result<Disk> {
        let acknowledged = witness::read(&folder);
        if folder.is_created() {
            inspection::prepare(&folder.store(), acknowledged)?;
        }
        let database = Database::builder(folder.store())
            .cache_size(memory_bytes / 4)
            .max_journaling_size(MAX_JOURNAL_BYTES)
            .worker_threads(WORKERS)
            .open()?;
        // fjall fixes these sizes at creation, so they are kept small enough for a later, smaller budget.
        let keyspace = |name, memtable_bytes: u64, tune: fn(KeyspaceCreateOptions) -> KeyspaceCreateOptions| {
            if folder.is_created() && !database.keyspace_exists(name) {
                return Err(Error::Corrupt(format!("the keyspace '{name}' is missing")));
            }
            let memtable_bytes = memtable_bytes.min(memory_bytes / 16).max(64 << 10);
            // By default only deep levels are compressed, but files of rising keys move down without being rewritten.
            let options = KeyspaceCreateOptions::default()
                .max_memtable_size(memtable_bytes)
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4));
            // Whole, a flushed file's index stays in memory, and a large file's filter is read anew for each look-up if
            // it does not fit in one shard of the cache. The more cores, the smaller the shards.
            let options = options
                .index_block_partitioning_policy(PartitioningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(true));
            Ok(database.keyspace(name, || tune(options))?)
        };
        let for_look_ups =
            |options: KeyspaceCreateOptions| options.data_block_hash_ratio_policy(HashRatioPolicy::all(1.0));
        let items = keyspace("items", 32 << 20, for_look_ups)?;
        let keys = keyspace("keys", 8 << 20, for_look_ups)?;
        let log = keyspace("log", 16 << 20, |options| options)?;
        let large = keyspace("large", 16 << 20, |options| options)?;
        let meta = keyspace("meta", 1 << 20, |options| options)?;
        folder.finish_creation()?;

        let last_commit = meta.get(meta::TIME)?.map_or(Ok(Stamp(0)), |bytes| layout::read_stamp(&bytes))?;
        if acknowledged.is_some_and(|acknowledged| last_commit < acknowledged) {
            return Err(witness::writes_are_missing());
        }
        let disk = Disk {
            items,
            keys,
            log,
            large,
            meta,
            database,
            watermark: 0.into(),
            written_bytes: 0.into(),
            journal: Mutex::default(),
            memory_bytes,
            folder,
        };
        super::load::Marker::undo(&disk).map(|()| disk)
    }

    pub fn keyspace(&self, space: Space) -> &Keyspace {
        match space {
            Space::Items => &self.items,
            Space::Keys => &self.keys,
            Space::Log => &self.log,
            Space::Large => &self.large,
            Space::Meta => &self.meta,
        }
    }

    pub fn keyspaces(&self) -> PerSpace<&Keyspace> {
        Space::ALL.map(|space| self.keyspace(space))
    }

    /// Those whose keys start with a container's id.
    pub fn of_containers(&self) -> [&Keyspace; 4] {
        [&self.items, &self.keys, &self.log, &self.large]
    }

    pub fn is_large(&self, keyspace: &Keyspace) -> bool {
        keyspace.name() == self.large.name()
    }

    pub fn snapshots(&self) -> Snapshots {
        let tree = |keyspace: &Keyspace| match &keyspace.tree {
            AnyTree::Standard(tree) => tree.clone(),
            AnyTree::Blob(_) => unreachable!("no keyspace keeps its values apart"),
        };
        Snapshots::new(self.keyspaces().map(tree), self.memory_bytes / 8)
    }

    /// Fails once any write to the disk has failed, one of fjall's own too.
    pub fn check_health(&self) -> Result<()> {
        Ok(self.database.persist(PersistMode::Buffer)?)
    }

    /// Waits until fjall can take a batch without making its writer wait.
    pub fn wait_for_turn(&self) -> Result<()> {
        self.wait_while(is_behind)
    }

    pub fn is_behind(&self) -> bool {
        self.keyspaces().into_iter().any(is_behind)
    }

    pub fn wait_while(&self, is_busy: impl Fn(&Keyspace) -> bool) -> Result<()> {
        while self.keyspaces().into_iter().any(&is_busy) {
            self.check_health()?;
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    pub fn write(&self, batch: OwnedWriteBatch) -> Result<()> {
        self.wait_for_turn()?;
        let _writing = self.journal.lock();
        Ok(batch.commit()?)
    }

    pub fn remove_from_meta(&self, key: &[u8]) -> Result<()> {
        let mut batch = self.database.batch();
        batch.remove(&self.meta, key);
        self.write(batch)
    }

    /// Writes out the memtables, which is also when fjall deletes the journals and files that nobody reads any more.
    pub fn flush(&self, before_rotating: impl FnOnce() -> Result<()>) -> Result<()> {
        // fjall keeps a journal until each keyspace has a file with a later write, so none may be left without one.
        let mut batch = self.database.batch();
        self.keyspaces().into_iter().for_each(|keyspace| batch.insert(keyspace, layout::ANCHOR, []));
        self.write(batch)?;
        before_rotating()?;
        self.keyspaces().into_iter().try_for_each(|keyspace| keyspace.rotate_memtable().map(drop))?;
        self.wait_while(|keyspace| keyspace.sealed_memtable_count() > 0)
    }

    /// Leaves the next start no journal to replay. Nothing may be written during this or after it.
    pub fn shed_journal(&self) -> Result<()> {
        let unflushed_bytes = self.database.write_buffer_size();
        let bytes = unflushed_bytes + self.keyspaces().into_iter().map(Keyspace::disk_space).sum::<u64>();
        if bytes < LEAST_BYTES_TO_SHED_JOURNAL || !Room::of(self).fits(unflushed_bytes) {
            return Ok(());
        }
        self.flush(|| Ok(()))?;
        if self.keyspaces().into_iter().all(|keyspace| keyspace.tree.get_highest_memtable_seqno().is_none()) {
            inspection::empty_journal(&self.folder.store())?;
        }
        Ok(())
    }
}

fn is_behind(keyspace: &Keyspace) -> bool {
    keyspace.sealed_memtable_count() >= MAX_SEALED_MEMTABLES || keyspace.tree.l0_run_count() >= MAX_FIRST_LEVEL_RUNS
}

impl From<fjall::Error> for Error {
    fn from(error: fjall::Error) -> Error {
        match error {
            fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => error.into(),
            fjall::Error::Poisoned => Error::Unavailable("a write to the disk has failed".into()),
            error => Error::Corrupt(format!("{error:?}")),
        }
    }
}

impl From<fjall::LsmError> for Error {
    fn from(error: fjall::LsmError) -> Error {
        fjall::Error::Storage(error).into()
    }
}
