//! `orrery serve`: opens the ports and the store, starts the adapters, and stops them on a signal.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    net::SocketAddr,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use orrery_core::{Durability, Store, StoreOptions};
use orrery_explorer::Explorer;
use orrery_net::{
    Account, Address, Admission, AllowedAddresses, Api, Context, Invitation, Keyring, Server, Shutdown,
    files::{self, Persist},
    tls::Identity,
};
use tokio::net::TcpListener;

use crate::{
    Result, apis, emulator,
    folder::Folder,
    memory, regions,
    settings::{self, Ports, Settings, Storage},
    storage::Gateway,
    watchdog::{Watchdog, stop_signal},
};

const SIGN_IN_TIME: Duration = Duration::from_secs(30);
/// File descriptors that connections must leave to the store.
const RESERVED_FILES: u64 = 2048;

pub async fn run(settings: &Settings) -> Result<()> {
    let Settings { ports, access, .. } = settings;
    let mut stop = std::pin::pin!(stop_signal().map_err(|error| format!("cannot listen for signals: {error}"))?);
    let max_connections = affordable_connections(ports.max_connections.get());
    let (listeners, listening) = open_ports(ports)?;
    let folder = Folder::create(&settings.storage)?;
    // The store comes first: it is what keeps a second server out of the folder.
    let (store, keyring, gateway) = open_store(settings, &folder).await?;
    store.govern(settings.throughput.policy(settings.storage.ephemeral), &folder.path);
    store.log_slow_requests(settings.slow_request);
    let identity = identity(settings, &folder)?;
    if let Some(path) = &access.certificate_copy {
        std::fs::read(&identity.certificate)
            .and_then(|pem| std::fs::write(path, pem))
            .map_err(|error| format!("cannot write --certificate-copy {}: {error}", path.display()))?;
    }
    let watchdog = memory::keep_freed_within(settings.storage.memory_bytes()?, &store)
        .and_then(|()| Watchdog::start(store.clone()))
        .map_err(|error| format!("cannot start threads: {error}"))?;
    let allowed = match access.allow_from.as_slice() {
        [] => AllowedAddresses::kept_in(&folder.path)?,
        given => AllowedAddresses::given(given.to_vec()),
    };
    let admission =
        Admission { allowed, allow_plaintext: access.allow_plaintext, max_connections, sign_in_time: SIGN_IN_TIME };
    let mut server = Server::new(admission, identity.config);
    let context = Arc::new(Context {
        store,
        account: Account::new(keyring, access.account.clone(), access.adds_published_keys()),
        gate: server.gate(),
        endpoints: server.endpoints(),
        shutdown: Shutdown::default(),
        listening,
        advertised: ports.advertise.iter().cloned().collect(),
        prefers_tls: !ports.is_loopback() && !access.allow_plaintext,
        certificate: identity.certificate,
        folder: folder.path.clone(),
        console: OnceLock::new(),
    });
    context.console.get_or_init(|| Box::new(Explorer::new(context.clone())));
    if let Some(gateway) = gateway {
        tokio::spawn(gateway.follow_keys(context.clone()));
    }

    let seeded = settings.seeds.plant(&context, server.sibling(), &mut stop).await;
    // After the first data, so that every region starts with it.
    let seeded = seeded.and(settings.regions.apply(&context.store).await);
    let outcome = seeded.and_then(|()| start_apis(&mut server, listeners, &context)).and_then(|invitations| {
        context.open_regions().map_err(|error| format!("cannot open a region's port: {error}"))?;
        if !settings.quiet {
            // A closed pipe is no reason to stop serving.
            let _ = print_invitations(&context, &invitations).and_then(|()| settings.seeds.print_hints());
        }
        if access.emulator {
            let _ = emulator::announce(&context);
        }
        settings.ready_file.iter().try_for_each(|path| write_ready_file(path, &context, &invitations))
    });
    if outcome.is_ok() {
        stop.await;
        if let Some(path) = &settings.ready_file {
            let _ = std::fs::remove_file(path);
        }
    }
    context.shutdown.begin();
    server.stop().await;
    drop(watchdog);
    context.store.close().await;
    outcome
}

/// Raises the limit on open files as far as it may go, and fits the number of connections under it.
fn affordable_connections(wanted: usize) -> usize {
    let needed = (wanted as u64).saturating_add(RESERVED_FILES);
    match rlimit::increase_nofile_limit(needed) {
        Ok(files) if files < needed => {
            let connections = wanted.min((files - RESERVED_FILES.min(files / 2)) as usize);
            tracing::debug!(connections, "the limit on open files (ulimit -n) lowers --max-connections");
            connections
        }
        _ => wanted,
    }
}

fn open_ports(ports: &Ports) -> Result<(Vec<TcpListener>, BTreeMap<Api, Address>)> {
    let open = |api: Api| {
        let address = SocketAddr::new(ports.bind, ports.port(api));
        let opened = orrery_net::listen(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
        opened.map(|(local, listener)| (listener, (api, local.into()))).map_err(|error| {
            let (port, name) = (address.port(), api.name());
            match error.kind() {
                io::ErrorKind::AddrInUse => format!(
                    "port {port} for the {api} API is in use; stop what holds it, or pass --{name}-port or --free-ports"
                ),
                _ => format!("cannot listen on {address} for the {api} API: {error}; check --bind and --{name}-port"),
            }
        })
    };
    apis::ALL.iter().map(|entry| open(entry.api)).collect()
}

async fn open_store(
    Settings { storage, access, .. }: &Settings,
    folder: &Folder,
) -> Result<(Store, Keyring, Option<Gateway>)> {
    let (store, keyring, gateway) = match &storage.engine {
        None => (open_embedded(storage, folder)?, folder.keyring(access.key()?)?, None),
        Some(url) => {
            let gateway = Gateway::connect(url, &storage.standby, true, storage.memory_bytes()?).await?;
            let keyring = Keyring::shared(Box::new(gateway.clone()), gateway.keys().await?, access.key()?);
            let keyring = keyring.map_err(|error| error.to_string())?;
            (gateway.serving(&folder.path), keyring, Some(gateway))
        }
    };
    if store.is_half_loaded() {
        store.close().await;
        return Err(
            "a copy or restore into this store was not finished; wait for it, or repeat it into a new one".into()
        );
    }
    Ok((store, keyring, gateway))
}

fn open_embedded(storage: &Storage, folder: &Folder) -> Result<Store> {
    let is_buffered = storage.ephemeral || storage.durability == Some(settings::Durability::Buffered);
    Store::open(StoreOptions {
        path: folder.path.clone(),
        durability: if is_buffered { Durability::Buffered } else { Durability::Sync },
        memory_bytes: storage.memory_bytes()?,
        compilers: apis::compilers(),
    })
    .map_err(|error| error.to_string())
}

fn identity(Settings { ports, access, .. }: &Settings, folder: &Folder) -> Result<Identity> {
    if let (Some(certificate), Some(key)) = (&access.tls_cert, &access.tls_key) {
        return Identity::load(certificate, key).map_err(|error| {
            format!("cannot use --tls-cert {} with --tls-key {}: {error}", certificate.display(), key.display())
        });
    }
    let mut names = access.tls_name.clone();
    names.push(Address::from(SocketAddr::new(ports.bind, 0)).host);
    names.extend(ports.advertise.iter().map(|(_, address)| address.host.clone()));
    folder.certificate(&names)
}

fn start_apis(server: &mut Server, ports: Vec<TcpListener>, context: &Arc<Context>) -> Result<Vec<(Api, Invitation)>> {
    let start = |(entry, listener): (&apis::Entry, TcpListener)| {
        (entry.start)(server, listener, context.clone())
            .map(|invitation| (entry.api, invitation))
            .map_err(|error| format!("cannot start the {} API: {error}", entry.api))
    };
    apis::ALL.iter().zip(ports).map(start).collect()
}

fn print_invitations(context: &Context, invitations: &[(Api, Invitation)]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "Orrery {} is ready. Ctrl-C stops it.\n", env!("CARGO_PKG_VERSION"))?;
    for (api, invitation) in invitations {
        writeln!(out, "{api}")?;
        invitation.hint.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    writeln!(out, "Data Explorer\n  {}", orrery_explorer::sign_in_url(context))?;
    regions::print(context, &mut out)?;
    writeln!(out, "\nData:        {}\nCertificate: {}", context.folder.display(), context.certificate.display())
}

fn write_ready_file(path: &Path, context: &Context, invitations: &[(Api, Invitation)]) -> Result<()> {
    let mut ready = serde_json::json!({ "key": context.account.key().text() });
    for (api, invitation) in invitations {
        ready[api.name()] = invitation.ready.as_str().into();
    }
    ready["explorer"] = orrery_explorer::sign_in_url(context).into();
    ready["regions"] = regions::addresses(context).map_err(|error| error.to_string())?.into();
    ready["certificate"] = context.certificate.to_string_lossy().into();
    files::write_private(path, format!("{ready:#}\n").as_bytes(), Persist::Lazily)
        .map_err(|error| format!("cannot write --ready-file {}: {}", path.display(), error.kind()))
}
