//! Addresses to give to clients, and networks to accept them from.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

/// A host and a port. It displays as `host:port`, with brackets round an IPv6 address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl From<SocketAddr> for Address {
    /// A socket that listens everywhere is reached through loopback.
    fn from(socket: SocketAddr) -> Address {
        let ip = match socket.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        Address { host: ip.to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        if let Ok(socket) = text.parse::<SocketAddr>() {
            return Ok(socket.into());
        }
        let is_name = |host: &str| {
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        text.rsplit_once(':')
            .filter(|(host, _)| is_name(host))
            .and_then(|(host, port)| Some(Address { host: host.to_owned(), port: port.parse().ok()? }))
            .ok_or_else(|| format!("'{text}' is not HOST:PORT"))
    }
}

/// One address, or a block of them such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug)]
pub struct Network {
    base: IpAddr,
    prefix_bits: u32,
}

impl Network {
    pub fn contains(&self, ip: IpAddr) -> bool {
        let shared_bits = match (self.base, ip.to_canonical()) {
            (IpAddr::V4(base), IpAddr::V4(ip)) => (base.to_bits() ^ ip.to_bits()).leading_zeros(),
            (IpAddr::V6(base), IpAddr::V6(ip)) => (base.to_bits() ^ ip.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= self.prefix_bits
    }
}

impl fmt::Display for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Network { base: base @ IpAddr::V4(_), prefix_bits: Ipv4Addr::BITS }
            | Network { base, prefix_bits: Ipv6Addr::BITS } => write!(formatter, "{base}"),
            Network { base, prefix_bits } => write!(formatter, "{base}/{prefix_bits}"),
        }
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Network, String> {
        let invalid = || format!("'{text}' is not an IP address or a block such as 10.0.0.0/8");
        let (base, prefix) = text.split_once('/').map_or((text, None), |(base, prefix)| (base, Some(prefix)));
        let base: IpAddr = base.parse().map_err(|_| invalid())?;
        let all_bits = if base.is_ipv4() { Ipv4Addr::BITS } else { Ipv6Addr::BITS };
        let prefix_bits = prefix.map_or(Ok(all_bits), str::parse).map_err(|_| invalid())?;
        if prefix_bits > all_bits { Err(invalid()) } else { Ok(Network { base, prefix_bits }) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_back_as_written() {
        for text in ["db.example:1", "10.1.2.3:65535", "[::1]:8081"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["db", ":1", "db:", "db:65536", "::1:80", "a b:1", "http://db:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn networks_hold_the_addresses_under_their_prefix() {
        let holds = |network: &str, ip: &str| network.parse::<Network>().unwrap().contains(ip.parse().unwrap());
        assert!(holds("10.0.0.0/9", "10.127.0.1") && !holds("10.0.0.0/9", "10.128.0.1"));
        assert!(holds("10.0.0.1", "::ffff:10.0.0.1") && !holds("10.0.0.1", "10.0.0.0"));
        assert!(holds("0.0.0.0/0", "200.1.1.1") && !holds("0.0.0.0/0", "fd00::1"));
        assert!(holds("fd00::/8", "fdff::1"));
        assert!("10.0.0.0/33".parse::<Network>().is_err());
    }
}
