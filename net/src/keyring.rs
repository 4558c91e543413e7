//! The account's four keys, each in a file of the data folder.
//!
//! Only the primary exists from the first start. The others are made when somebody first asks to see them, so an
//! account that never uses them has no more secrets to lose. A key is on disk before anybody is told it.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use arc_swap::{ArcSwap, Guard};
use base64::{Engine, engine::general_purpose::STANDARD};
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
    #[error("gateways derive their keys from the primary; restart them all with another --key to change them")]
    Derived,
    #[error("{} holds no key; delete it to get a new one", .0.display())]
    Malformed(PathBuf),
    #[error("cannot keep the key in {}: {}", .0.display(), .1)]
    Unusable(PathBuf, io::Error),
}

pub(crate) type Keys = BTreeMap<KeyName, Key>;

#[derive(Debug)]
pub struct Keyring {
    keys: ArcSwap<Keys>,
    folder: PathBuf,
    persist: Persist,
    is_primary_given: bool,
    is_derived: bool,
    changing: Mutex<()>,
}

impl Keyring {
    /// A primary key that is `given` takes the place of the kept one, and is not stored.
    pub fn open(folder: &Path, persist: Persist, given: Option<Key>) -> Result<Keyring, KeyError> {
        let is_primary_given = given.is_some();
        let mut keys = Keys::from_iter(given.map(|key| (KeyName::Primary, key)));
        for name in KeyName::ALL.into_iter().skip(keys.len()) {
            keys.extend(read(name.file_in(folder))?.map(|key| (name, key.read_only(name.is_read_only()))));
        }
        let (keys, changing) = (ArcSwap::from_pointee(keys), Mutex::default());
        let keyring =
            Keyring { keys, folder: folder.to_owned(), persist, is_primary_given, is_derived: false, changing };
        keyring.get(KeyName::Primary)?;
        Ok(keyring)
    }

    /// For gateways, which have no folder in common: the other keys follow from the primary, and none is stored.
    pub fn derived(primary: Key) -> Keyring {
        let derive = |name: KeyName| {
            // No request is signed over such a text, so no signature that was seen is a part of a key.
            let halves = [1, 2].map(|half| primary.sign(format!("\0key {} {half}", name.as_str()).as_bytes()));
            let text = STANDARD.encode([halves[0].as_ref(), halves[1].as_ref()].concat());
            text.parse::<Key>().expect("it is base64").read_only(name.is_read_only())
        };
        let mut keys: Keys = KeyName::ALL[1..].iter().map(|name| (*name, derive(*name))).collect();
        keys.insert(KeyName::Primary, primary);
        let (keys, folder, changing) = (ArcSwap::from_pointee(keys), PathBuf::new(), Mutex::default());
        Keyring { keys, folder, persist: Persist::Lazily, is_primary_given: true, is_derived: true, changing }
    }

    /// Makes the key if it does not exist yet, and then waits for the disk.
    pub fn get(&self, name: KeyName) -> Result<Key, KeyError> {
        let _one_at_a_time = self.changing.lock();
        self.current().get(&name).cloned().map_or_else(|| self.generate(name), Ok)
    }

    pub fn can_regenerate(&self, name: KeyName) -> bool {
        !self.is_derived && (name != KeyName::Primary || !self.is_primary_given)
    }

    /// Returns the key that was replaced.
    pub(crate) fn regenerate(&self, name: KeyName) -> Result<Option<Key>, KeyError> {
        if !self.can_regenerate(name) {
            return Err(if self.is_derived { KeyError::Derived } else { KeyError::Given });
        }
        let _one_at_a_time = self.changing.lock();
        let old = self.current().get(&name).cloned();
        self.generate(name).map(|_| old)
    }

    pub(crate) fn current(&self) -> Guard<Arc<Keys>> {
        self.keys.load()
    }

    fn generate(&self, name: KeyName) -> Result<Key, KeyError> {
        let (key, path) = (Key::generate().read_only(name.is_read_only()), name.file_in(&self.folder));
        files::write_private(&path, format!("{}\n", key.text()).as_bytes(), self.persist)
            .map_err(|error| KeyError::Unusable(path, error))?;
        let mut keys = Keys::clone(&self.current());
        keys.insert(name, key.clone());
        self.keys.store(Arc::new(keys));
        Ok(key)
    }
}

fn read(path: PathBuf) -> Result<Option<Key>, KeyError> {
    match fs::read_to_string(&path) {
        Ok(text) => text.parse().map(Some).map_err(|_| KeyError::Malformed(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(KeyError::Unusable(path, error)),
    }
}
