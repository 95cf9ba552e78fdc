//! Which server to use and how, from what libpq would take it: `--from`, a service, variables.

use std::{env, fs, os::unix::fs::MetadataExt, path::PathBuf, time::Duration};

use esker_client::{Error, Result};
use esker_json::invalid;
use nix::unistd::{Uid, User};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::conninfo::{self, Parameters};

/// Each parameter that has an effect, with its variable.
const KNOWN: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// The sync makes these choices itself, and none of them protects anything.
const IGNORED: &str = "client_encoding fallback_application_name keepalives keepalives_count \
    keepalives_idle keepalives_interval load_balance_hosts replication sslcompression \
    sslnegotiation sslsni target_session_attrs tcp_user_timeout";
const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// It has no `Debug`, since it may hold a password.
#[derive(Clone)]
pub struct Settings {
    parameters: Parameters,
    pub(super) servers: Vec<Server>,
    pub(super) connect_timeout: Duration,
}

#[derive(Clone)]
pub(super) struct Server {
    /// A name, an address, or the directory of a Unix socket.
    pub host: String,
    /// Where to connect, which is the host unless `hostaddr` is given.
    pub address: String,
    pub port: u16,
}

impl Settings {
    pub fn new(from: &str) -> Result<Self> {
        let mut parameters = conninfo::parse(from)?;
        if let Some(name) = parameters.remove("service").or_else(|| variable("PGSERVICE")) {
            parameters = service(&name)?.into_iter().chain(parameters).collect();
        }
        parameters.retain(|key, value| {
            let declines_gss = key == "gssencmode" && value != "require";
            !value.is_empty() && !declines_gss && IGNORED.split(' ').all(|it| it != key)
        });
        if let Some(key) = parameters.keys().find(|key| KNOWN.iter().all(|it| it.0 != *key)) {
            let is_a_name = key.chars().all(|it| it.is_ascii_lowercase() || it == '_');
            let which = if is_a_name { format!("{key:?}") } else { "of that name".to_owned() };
            return Err(invalid(format!("no connection parameter {which} is supported")));
        }
        for (key, name) in KNOWN.into_iter().filter(|it| it.0 != "service") {
            if let Some(value) = variable(name) {
                parameters.entry(key.to_owned()).or_insert(value);
            }
        }
        if !parameters.contains_key("user") {
            let user = User::from_uid(Uid::effective()).ok().flatten();
            let user = user.ok_or_else(|| invalid("--from or PGUSER must name a user"))?;
            parameters.insert("user".to_owned(), user.name);
        }
        let user = parameters["user"].clone();
        parameters.entry("dbname".to_owned()).or_insert(user);

        let seconds = parameters.get("connect_timeout").map_or(Ok(10), |it| it.parse::<u32>());
        let seconds = seconds.map_err(|_| invalid("connect_timeout is not a number of seconds"))?;
        let connect_timeout = Duration::from_secs(if seconds == 0 { 3600 } else { seconds.into() });
        let settings = Self { servers: servers(&parameters)?, parameters, connect_timeout };
        settings.check_choice("sslmode", &SSL_MODES)?;
        settings.check_choice("channel_binding", &["disable", "prefer", "require"])?;
        Ok(settings)
    }

    /// All but the password, so that it can be stored and shown.
    pub fn url(&self) -> String {
        let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let server = |Server { host, port, .. }: &Server| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{}:{port}", escape(host)),
        };
        let servers = Vec::from_iter(self.servers.iter().map(server)).join(",");
        let mut url =
            format!("postgres://{}@{servers}/{}", escape(self.user()), escape(self.database()));
        let is_left_out = |key: &str| ["host", "port", "user", "dbname", "password"].contains(&key);
        for (key, value) in self.parameters.iter().filter(|it| !is_left_out(it.0)) {
            url += &format!("{}{key}={}", if url.contains('?') { '&' } else { '?' }, escape(value));
        }
        url
    }

    pub fn user(&self) -> &str {
        &self.parameters["user"]
    }

    pub fn database(&self) -> &str {
        &self.parameters["dbname"]
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(String::as_str)
    }

    pub(super) fn ssl_mode(&self) -> &str {
        let trusts_the_system = self.get("sslrootcert") == Some("system");
        self.get("sslmode").unwrap_or(if trusts_the_system { "verify-full" } else { "prefer" })
    }

    /// The file that a parameter names, or else the one in the home directory, if it is there.
    pub(super) fn file(&self, key: &str, usual: &str) -> Option<PathBuf> {
        self.get(key).map(PathBuf::from).or_else(|| in_home(usual).filter(|path| path.exists()))
    }

    pub(super) fn password(&self, server: &Server) -> Result<Option<String>> {
        let (None, Some(path)) = (self.get("password"), self.file("passfile", ".pgpass")) else {
            return Ok(self.get("password").map(str::to_owned));
        };
        let in_file = |cause| invalid(format!("{}: {cause}", path.display()));
        if path.metadata().map_err(in_file)?.mode() & 0o007 != 0 {
            return Err(invalid(format!("others may use {}; give it mode 0600", path.display())));
        }
        let (file, port) = (fs::read_to_string(&path).map_err(in_file)?, server.port.to_string());
        let find =
            |host| conninfo::find_password(&file, [host, &port, self.database(), self.user()]);
        Ok(find(&server.host).or_else(|| find("localhost").filter(|_| server.is_local())))
    }

    fn check_choice(&self, key: &str, choices: &[&str]) -> Result<()> {
        match self.get(key).is_none_or(|it| choices.contains(&it)) {
            true => Ok(()),
            false => Err(invalid(format!("{key} must be one of {}", choices.join(", ")))),
        }
    }
}

impl Server {
    pub fn is_local(&self) -> bool {
        self.address.starts_with('/')
    }
}

fn servers(parameters: &Parameters) -> Result<Vec<Server>> {
    let list = |key| Vec::from_iter(parameters.get(key).map_or("", |it| it).split(','));
    let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let server = |place: usize| {
        let given =
            |list: &[&str]| list.get(place).filter(|it| !it.is_empty()).map(|it| it.to_string());
        let port = match *ports.get(place).unwrap_or(&ports[0]) {
            "" => 5432,
            port => port.parse().map_err(|_| invalid("the port is not a number below 65536"))?,
        };
        let host = given(&hosts).or(given(&addresses)).unwrap_or_else(|| socket_directory(port));
        Ok(Server { address: given(&addresses).unwrap_or(host.clone()), host, port })
    };
    (0..hosts.len().max(addresses.len())).map(server).collect()
}

/// Distributions build libpq with the first, and its own default is the second.
fn socket_directory(port: u16) -> String {
    let is_in_tmp = fs::exists(format!("/tmp/.s.PGSQL.{port}")).unwrap_or(false);
    let is_in_run = fs::exists(format!("/var/run/postgresql/.s.PGSQL.{port}")).unwrap_or(false);
    if is_in_run || !is_in_tmp { "/var/run/postgresql" } else { "/tmp" }.to_owned()
}

fn service(name: &str) -> Result<Parameters> {
    let path = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
    let path = path.ok_or_else(|| invalid("a service needs PGSERVICEFILE or HOME"))?;
    let file = fs::read_to_string(&path).map_err(|it| Error::from(it).context(path.display()))?;
    conninfo::find_service(&file, name)
        .ok_or_else(|| invalid(format!("{} has no service {name:?}", path.display())))
}

fn in_home(name: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(name))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
