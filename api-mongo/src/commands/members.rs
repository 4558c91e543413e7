//! The regions as a replica set: the write region is the primary, at the main port, and each read region a secondary.
//!
//! Where several regions write, each port shows a set of its own with one member.

use orrery_core::region::{Endpoint, Region};
use orrery_core::value::Record;
use orrery_net::{Context, Peer};

use crate::error::Result;
use crate::language::types::{array, record};

/// Whether this port takes writes, and the fields of `hello` that tell of the members.
pub fn describe(context: &Context, peer: &Peer) -> Result<(bool, Record)> {
    let regions = context.store.regions();
    regions.check_online(peer.endpoint)?;
    let (topology, reached) = (regions.topology(), peer.address());
    let is_here = |region: &&Region| peer.endpoint == Endpoint::Region(region.id);
    let here = topology.regions.iter().find(is_here).unwrap_or(&topology.regions[0]);
    let address = |endpoint| context.address_for(peer, &reached, endpoint).map_err(orrery_core::Error::from);
    let is_primary = topology.takes_writes(here);
    let mut hosts = vec![if is_primary { reached.to_string() } else { address(Endpoint::Account)?.to_string() }];
    for region in topology.serving().filter(|region| !topology.takes_writes(region)) {
        hosts.push(address(Endpoint::Region(region.id))?.to_string());
    }
    let fields = record! {
        "secondary": !is_primary,
        "primary": hosts[0].as_str(),
        "hosts": array(hosts.iter().map(String::as_str)),
        "me": reached.to_string(),
        "tags": record! { "region": here.name.as_str() },
    };
    Ok((is_primary, fields))
}
