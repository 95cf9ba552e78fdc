//! The settings and their defaults.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use esker_model::{CollectionName, StoreUrl, ViewDefinition};
use serde::{Deserialize, Serialize};

use crate::{
    Embedder, Grant,
    units::{duration, file_mode, optional_size, size},
};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Declares a table of settings, each with its default.
macro_rules! table {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

table!(Config {
    data: Option<PathBuf> = None,
    socket: Option<PathBuf> = None,
    #[serde(deserialize_with = "file_mode")]
    socket_mode: u32 = 0o600,
    listen: Option<String> = None,
    http: Option<String> = None,
    api: Option<String> = None,
    qdrant: Option<String> = None,
    insecure: bool = false,
    cores: Option<usize> = None,
    access: Access = Access::default(),
    tls: Tls = Tls::default(),
    metrics: Metrics = Metrics::default(),
    store: Store = Store::default(),
    memory: Memory = Memory::default(),
    spill: Spill = Spill::default(),
    flush: Flush = Flush::default(),
    merge: Merge = Merge::default(),
    retention: Retention = Retention::default(),
    loads: Loads = Loads::default(),
    wal: Wal = Wal::default(),
    disk: Disk = Disk::default(),
    collections: Collections = Collections::default(),
    net: Net = Net::default(),
    io: Io = Io::default(),
    embedders: BTreeMap<String, Embedder> = BTreeMap::new(),
    views: BTreeMap<CollectionName, ViewDefinition> = BTreeMap::new(),
});

table!(Access {
    tokens: Option<PathBuf> = None,
    users: BTreeMap<String, Vec<Grant>> = BTreeMap::new(),
    groups: BTreeMap<String, Vec<Grant>> = BTreeMap::new(),
    hosts: Vec<String> = Vec::new(),
    origins: Vec<String> = Vec::new(),
});

table!(Tls {
    cert: Option<PathBuf> = None,
    key: Option<PathBuf> = None,
    client_ca: Option<PathBuf> = None,
});

table!(Metrics { max_collections: usize = 100 });

table!(Store {
    url: Option<StoreUrl> = None,
    endpoint: Option<String> = None,
    credentials: Credentials = Credentials::Keys,
    follow: bool = false,
    standby: bool = false,
    advertise: Option<String> = None,
    /// A flag only: in a file it would act again at every restart.
    #[serde(skip)]
    take_over: bool = false,
    reader_id: Option<String> = None,
    unannounced: bool = false,
    #[serde(deserialize_with = "size")]
    cache_bytes: u64 = 16 * GIB,
    #[serde(deserialize_with = "duration")]
    ship_interval: Duration = Duration::from_millis(100),
    #[serde(deserialize_with = "duration")]
    max_lag: Duration = Duration::from_secs(10),
    #[serde(deserialize_with = "duration")]
    poll_interval: Duration = Duration::from_millis(200),
    #[serde(deserialize_with = "duration")]
    lease: Duration = Duration::from_secs(5),
    #[serde(deserialize_with = "duration")]
    timeout: Duration = Duration::from_secs(10),
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Credentials {
    /// Only those in the environment.
    Keys,
    /// Failing those, whatever the machine's metadata service gives.
    Instance,
}

table!(Memory {
    #[serde(deserialize_with = "size")]
    budget: u64 = GIB,
    #[serde(deserialize_with = "optional_size")]
    namespace_budget: Option<u64> = None,
    #[serde(deserialize_with = "optional_size")]
    collection_budget: Option<u64> = None,
});

table!(Spill {
    dir: Option<PathBuf> = None,
    #[serde(deserialize_with = "size")]
    budget: u64 = 4 * GIB,
});

table!(Flush {
    #[serde(deserialize_with = "size")]
    bytes: u64 = 64 * MIB,
    #[serde(deserialize_with = "duration")]
    interval: Duration = Duration::from_secs(30),
});

table!(Merge {
    enabled: bool = true,
    fan_out: usize = 4,
    #[serde(deserialize_with = "size")]
    max_set_bytes: u64 = 8192 * MIB,
});

table!(Retention {
    #[serde(deserialize_with = "duration")]
    tombstone_grace: Duration = Duration::from_hours(1),
});

table!(Loads {
    #[serde(deserialize_with = "size")]
    max_staged_bytes: u64 = 64 * GIB,
    #[serde(deserialize_with = "duration")]
    idle_timeout: Duration = Duration::from_mins(10),
    #[serde(deserialize_with = "duration")]
    import_timeout: Duration = Duration::from_hours(24),
});

table!(Wal {
    #[serde(deserialize_with = "size")]
    max_backlog: u64 = 8 * GIB,
});

table!(Disk {
    #[serde(deserialize_with = "size")]
    reserve: u64 = 4 * MIB,
});

table!(Collections {
    max_open: Option<usize> = None,
    #[serde(deserialize_with = "duration")]
    idle_timeout: Duration = Duration::from_mins(5),
    /// The most that names take in the head of the root. Only the simulator changes it.
    #[serde(skip)]
    head_bytes: usize = 16 << 10,
});

table!(Net {
    max_connections: Option<usize> = None,
    #[serde(deserialize_with = "duration")]
    default_timeout: Duration = Duration::from_secs(10),
    #[serde(deserialize_with = "duration")]
    stall_timeout: Duration = Duration::from_secs(30),
    #[serde(deserialize_with = "duration")]
    handshake_timeout: Duration = Duration::from_secs(10),
});

table!(Io {
    backend: Backend = Backend::Auto,
    #[serde(deserialize_with = "duration")]
    spin: Duration = Duration::from_micros(200),
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Auto,
    Uring,
    Portable,
}

impl Config {
    /// When a delta is full. The budget must have room for those that are being flushed, too.
    pub fn flush_bytes(&self) -> u64 {
        self.flush.bytes.min(self.memory.for_collection() / 4)
    }
}

impl Memory {
    pub fn for_namespace(&self) -> u64 {
        self.namespace_budget.unwrap_or(self.budget)
    }

    pub fn for_collection(&self) -> u64 {
        self.collection_budget.unwrap_or(self.budget / 2).min(self.for_namespace())
    }
}
