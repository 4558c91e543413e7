//! Where clients may come from. Loopback always may, and an empty list lets in everybody.

use std::{
    fs, io,
    net::IpAddr,
    path::{Path, PathBuf},
};

use parking_lot::{Mutex, RwLock};

use crate::{
    Network,
    files::{self, Persist},
};

const FILE: &str = "allowed-addresses";

#[derive(Default)]
pub struct AllowedAddresses {
    networks: RwLock<Vec<Network>>,
    /// Where a change is kept, one network on each line.
    file: Option<PathBuf>,
    changing: Mutex<()>,
}

impl AllowedAddresses {
    /// A list from the settings. A change to it lasts until the server stops.
    pub fn given(networks: Vec<Network>) -> AllowedAddresses {
        AllowedAddresses { networks: networks.into(), ..AllowedAddresses::default() }
    }

    /// The list that was last set while a server ran on this folder. One that cannot be read must not let everybody in.
    pub fn kept_in(folder: &Path) -> Result<AllowedAddresses, String> {
        let path = folder.join(FILE);
        let networks = match fs::read_to_string(&path) {
            Ok(text) => text.split_whitespace().map(str::parse).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.to_string()),
        };
        let networks = networks.map_err(|problem| format!("{}: {problem}", path.display()))?;
        Ok(AllowedAddresses { file: Some(path), ..AllowedAddresses::given(networks) })
    }

    pub fn networks(&self) -> Vec<Network> {
        self.networks.read().clone()
    }

    /// Whether a change outlasts a restart.
    pub fn is_kept(&self) -> bool {
        self.file.is_some()
    }

    pub fn would_allow(networks: &[Network], ip: IpAddr) -> bool {
        ip.to_canonical().is_loopback() || networks.is_empty() || networks.iter().any(|network| network.contains(ip))
    }

    pub(crate) fn allows(&self, ip: IpAddr) -> bool {
        AllowedAddresses::would_allow(&self.networks.read(), ip)
    }

    pub(crate) fn replace(&self, networks: Vec<Network>) -> io::Result<()> {
        let _one_at_a_time = self.changing.lock();
        if let Some(path) = &self.file {
            let lines: Vec<_> = networks.iter().map(|network| format!("{network}\n")).collect();
            files::write_private(path, lines.concat().as_bytes(), Persist::Now)?;
        }
        *self.networks.write() = networks;
        Ok(())
    }
}
