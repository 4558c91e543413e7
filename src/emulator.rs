//! What `--emulator` does for the tools that start Microsoft's emulator in a container, such as Testcontainers.

use std::{
    env,
    io::{self, Write},
    net::IpAddr,
};

use orrery_net::{Api, Context};

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// As in the emulator, this key takes the place of the published one.
pub fn key() -> Option<String> {
    variable("AZURE_COSMOS_EMULATOR_KEY")
}

/// The address by which clients on another host reach the container.
pub fn address() -> Option<String> {
    variable("AZURE_COSMOS_EMULATOR_IP_ADDRESS_OVERRIDE").filter(|address| address.parse::<IpAddr>().is_ok())
}

/// The newer emulator takes these two together. `PORT` alone is too common a name to mean this.
pub fn port() -> Option<u16> {
    variable("PROTOCOL").and(variable("PORT"))?.parse().ok()
}

/// The lines that they wait for. The Java module wants the carriage return, and the Python one that nothing follows.
pub fn announce(context: &Context) -> io::Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "Now listening on: https://{}\nStarted\r\n", context.address(Api::Sql))?;
    out.flush()
}
