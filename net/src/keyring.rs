//! The account's four keys, each in a file of the data folder, or in the database that gateways share.
//!
//! Only the primary exists from the first start. The others are made when somebody first asks to see them, so an
//! account that never uses them has no more secrets to lose. A key is on disk before anybody is told it.

use std::{
    collections::BTreeMap,
    fmt, fs, io,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use crate::{
    Key,
    files::{self, Persist},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyName {
    Primary,
    Secondary,
    PrimaryReadOnly,
    SecondaryReadOnly,
}

impl KeyName {
    pub const ALL: [KeyName; 4] =
        [KeyName::Primary, KeyName::Secondary, KeyName::PrimaryReadOnly, KeyName::SecondaryReadOnly];

    pub fn as_str(self) -> &'static str {
        match self {
            KeyName::Primary => "primary",
            KeyName::Secondary => "secondary",
            KeyName::PrimaryReadOnly => "primary-read-only",
            KeyName::SecondaryReadOnly => "secondary-read-only",
        }
    }

    fn is_read_only(self) -> bool {
        matches!(self, KeyName::PrimaryReadOnly | KeyName::SecondaryReadOnly)
    }

    fn file_in(self, folder: &Path) -> PathBuf {
        folder.join(if self == KeyName::Primary { "key".to_owned() } else { format!("key.{}", self.as_str()) })
    }
}

impl FromStr for KeyName {
    type Err = String;

    fn from_str(text: &str) -> Result<KeyName, String> {
        // The text is not repeated: somebody may have passed a key for its name.
        let unknown = || format!("the keys are named {}", KeyName::ALL.map(KeyName::as_str).join(", "));
        KeyName::ALL.into_iter().find(|name| name.as_str().eq_ignore_ascii_case(text)).ok_or_else(unknown)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the primary key was given with --key; restart the server with another to change it")]
    Given,
    #[error("cannot keep the key in the database: {0}")]
    Unshared(String),
    #[error("{} holds no key; delete it to get a new one", .0.display())]
    Malformed(PathBuf),
    #[error("cannot keep the key in {}: {}", .0.display(), .1)]
    Unusable(PathBuf, io::Error),
}

pub(crate) type Keys = BTreeMap<KeyName, Key>;

/// Where gateways, which have no folder in common, keep their keys.
pub trait SharedKeys: fmt::Debug + Send + Sync {
    /// Returns the key that is kept under the name: an earlier one, unless this one `replaces` it. It may block.
    fn keep(&self, name: KeyName, key: &Key, replaces: bool) -> Result<Key, String>;
}

#[derive(Debug)]
enum Home {
    Folder(PathBuf, Persist),
    Shared(Box<dyn SharedKeys>),
}

#[derive(Debug)]
pub struct Keyring {
    keys: ArcSwap<Keys>,
    home: Home,
    is_primary_given: bool,
    /// How many keys this process has made.
    changing: Mutex<u64>,
}

impl Keyring {
    /// A primary key that is `given` takes the place of the kept one, and is not stored.
    pub fn open(folder: &Path, persist: Persist, given: Option<Key>) -> Result<Keyring, KeyError> {
        let mut kept = Vec::new();
        for name in KeyName::ALL.into_iter().skip(usize::from(given.is_some())) {
            kept.extend(read(name.file_in(folder))?.map(|key| (name, key)));
        }
        Keyring::new(Home::Folder(folder.to_owned(), persist), kept, given)
    }

    /// Like [`Keyring::open`], for a gateway. Pass on later changes with [`crate::Context::adopt_keys`].
    pub fn shared(
        home: Box<dyn SharedKeys>,
        kept: Vec<(KeyName, Key)>,
        given: Option<Key>,
    ) -> Result<Keyring, KeyError> {
        Keyring::new(Home::Shared(home), kept, given)
    }

    fn new(home: Home, kept: Vec<(KeyName, Key)>, given: Option<Key>) -> Result<Keyring, KeyError> {
        let is_primary_given = given.is_some();
        let keys = ArcSwap::from_pointee(Keys::from_iter(given.map(|key| (KeyName::Primary, key))));
        let keyring = Keyring { keys, home, is_primary_given, changing: Mutex::default() };
        keyring.adopt(kept, 0);
        keyring.get(KeyName::Primary)?;
        Ok(keyring)
    }

    /// Makes the key if it does not exist yet, and then waits for the disk.
    pub fn get(&self, name: KeyName) -> Result<Key, KeyError> {
        let mut made = self.changing.lock();
        self.current().get(&name).cloned().map_or_else(|| self.generate(name, false, &mut made), Ok)
    }

    pub fn can_regenerate(&self, name: KeyName) -> bool {
        name != KeyName::Primary || !self.is_primary_given
    }

    /// Returns the key that was replaced.
    pub(crate) fn regenerate(&self, name: KeyName) -> Result<Option<Key>, KeyError> {
        if !self.can_regenerate(name) {
            return Err(KeyError::Given);
        }
        let mut made = self.changing.lock();
        let old = self.current().get(&name).cloned();
        self.generate(name, true, &mut made).map(|_| old)
    }

    /// Changes with every key that this process makes. Nothing while it is making one.
    pub fn edition(&self) -> Option<u64> {
        self.changing.try_lock().map(|made| *made)
    }

    /// Takes the keys that were read at that [`Keyring::edition`], unless it is over. Returns those that were replaced.
    pub(crate) fn adopt(&self, kept: Vec<(KeyName, Key)>, edition: u64) -> Vec<Key> {
        let Some(_one_at_a_time) = self.changing.try_lock().filter(|made| **made == edition) else { return Vec::new() };
        let is_new = |(name, key): &(KeyName, Key)| {
            self.can_regenerate(*name) && self.current().get(name).is_none_or(|own| own.text() != key.text())
        };
        kept.into_iter().filter(is_new).filter_map(|(name, key)| self.put(name, key)).collect()
    }

    pub(crate) fn current(&self) -> Guard<Arc<Keys>> {
        self.keys.load()
    }

    fn generate(&self, name: KeyName, replaces: bool, made: &mut u64) -> Result<Key, KeyError> {
        let key = Key::generate();
        let kept = match &self.home {
            Home::Folder(folder, persist) => {
                let path = name.file_in(folder);
                files::write_private(&path, format!("{}\n", key.text()).as_bytes(), *persist)
                    .map_err(|error| KeyError::Unusable(path, error))?;
                key
            }
            Home::Shared(shared) => shared.keep(name, &key, replaces).map_err(KeyError::Unshared)?,
        };
        *made += 1;
        self.put(name, kept);
        Ok(self.current()[&name].clone())
    }

    /// Returns the key that was replaced.
    fn put(&self, name: KeyName, key: Key) -> Option<Key> {
        let mut keys = Keys::clone(&self.current());
        let old = keys.insert(name, key.read_only(name.is_read_only()));
        self.keys.store(Arc::new(keys));
        old
    }
}

fn read(path: PathBuf) -> Result<Option<Key>, KeyError> {
    match fs::read_to_string(&path) {
        Ok(text) => text.parse().map(Some).map_err(|_| KeyError::Malformed(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(KeyError::Unusable(path, error)),
    }
}
