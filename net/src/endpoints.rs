//! The regions' own ports. An API's main port is the account's address, and leads to the write region of the moment.
//!
//! A port stays open once it has been opened, so that the clients of a region that is gone are told so.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc};

use orrery_core::region::{Endpoint, Region, RegionId};
use parking_lot::Mutex;
use tokio::{net::TcpListener, task::AbortHandle};

use crate::{Address, Api, Context, Peer, listen};

/// A region's port is this many times its id above the main one, unless that is taken.
const PORT_STEP: u16 = 10;

/// Starts to serve a region's port, whose number is also given.
type Serve = Box<dyn Fn(TcpListener, RegionId, u16) -> AbortHandle + Send>;

#[derive(Default)]
pub struct Endpoints(Mutex<Ports>);

#[derive(Default)]
struct Ports {
    apis: BTreeMap<Api, (SocketAddr, Serve)>,
    open: BTreeMap<(RegionId, Api), (u16, AbortHandle)>,
}

impl Endpoints {
    pub(crate) fn offer(&self, api: Api, main: SocketAddr, serve: Serve) {
        self.0.lock().apis.insert(api, (main, serve));
    }

    pub(crate) fn close(&self) {
        std::mem::take(&mut *self.0.lock()).open.values().for_each(|(_, task)| task.abort());
    }

    /// Opens the port if it is not open yet.
    fn port(&self, region: RegionId, api: Api) -> io::Result<u16> {
        let Ports { apis, open } = &mut *self.0.lock();
        if let Some((port, _)) = open.get(&(region, api)) {
            return Ok(*port);
        }
        let (main, serve) = apis.get(&api).ok_or_else(|| io::Error::other("the server is stopping"))?;
        let wanted = main.port().checked_add(PORT_STEP * u16::from(region)).unwrap_or(0);
        let listener = listen(SocketAddr::new(main.ip(), wanted)).or_else(|_| listen(SocketAddr::new(main.ip(), 0)))?;
        let port = listener.local_addr()?.port();
        open.insert((region, api), (port, serve(listener, region, port)));
        Ok(port)
    }
}

impl Address {
    /// Where port `to` is reached, if this is where port `from` is and a whole block of ports is mapped alike.
    pub(crate) fn shifted(&self, from: u16, to: u16) -> Address {
        Address { host: self.host.clone(), port: self.port.wrapping_sub(from).wrapping_add(to) }
    }
}

impl Context {
    /// A region's address for connection strings. An account's only region has the account's own.
    fn address_in(&self, region: &Region, api: Api) -> io::Result<Address> {
        if self.store.regions().topology().regions.len() == 1 {
            return Ok(self.address(api).clone());
        }
        Ok(self.address(api).shifted(self.listening[&api].port, self.endpoints.port(region.id, api)?))
    }

    /// The addresses of a region's APIs, by their names.
    pub fn addresses_in(&self, region: &Region) -> io::Result<BTreeMap<&'static str, String>> {
        self.listening.keys().map(|api| Ok((api.name(), self.address_in(region, *api)?.to_string()))).collect()
    }

    /// Where a client that has reached this API at `reached` finds an endpoint of it.
    pub fn address_for(&self, peer: &Peer, reached: &Address, endpoint: Endpoint) -> io::Result<Address> {
        let port = match endpoint {
            Endpoint::Region(region) => self.endpoints.port(region, peer.api)?,
            Endpoint::Account | Endpoint::None => self.listening[&peer.api].port,
        };
        Ok(reached.shifted(peer.local.port(), port))
    }

    /// Opens the ports of the regions, and from now on those of each region that is added.
    pub fn open_regions(self: &Arc<Self>) -> io::Result<()> {
        let (context, mut changes) = (self.clone(), self.store.regions().watch());
        self.open_region_ports()?;
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    () = context.shutdown.begun() => return,
                    _ = changes.changed() => {}
                }
                if let Err(error) = context.open_region_ports() {
                    tracing::warn!(%error, "cannot open a region's port");
                }
            }
        });
        Ok(())
    }

    fn open_region_ports(&self) -> io::Result<()> {
        self.store.regions().topology().regions.iter().try_for_each(|region| self.addresses_in(region).map(drop))
    }
}
