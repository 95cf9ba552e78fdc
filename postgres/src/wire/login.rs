//! From settings to a session: the choice of a server, TLS, the password, and how values are spelled.

use esker_client::{Error, ErrorCode, Result};
use fallible_iterator::FallibleIterator;
use postgres_protocol::{
    authentication::{
        md5_hash,
        sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256},
    },
    message::{backend::Message, frontend},
};

use super::{
    connection::{Connection, Mode, malformed},
    settings::{Server, Settings},
    socket::{Socket, Stop},
    tls,
};

/// The snapshot and the stream both spell values by the session's settings, so these fix them.
/// The keepalives free the slot of a sync whose machine has gone. A server ignores what it lacks.
const SESSION: &str = "SELECT set_config(name, value, false) FROM (VALUES
    ('DateStyle', 'ISO, YMD'), ('TimeZone', 'UTC'), ('IntervalStyle', 'iso_8601'),
    ('extra_float_digits', '3'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'),
    ('array_nulls', 'on'), ('row_security', 'off'), ('default_transaction_read_only', 'off'),
    ('default_transaction_isolation', 'read committed'), ('statement_timeout', '0'),
    ('lock_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
    ('idle_in_transaction_session_timeout', '0'), ('tcp_keepalives_idle', '15'),
    ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '4'), ('jit', 'off')
) it(name, value) WHERE current_setting(name, true) IS NOT NULL";

impl Settings {
    /// To the first server that answers and is no standby.
    pub fn connect(&self, mode: Mode, stop: &Stop) -> Result<Connection> {
        let mut refusal = None;
        for server in &self.servers {
            let wants_tls = !server.is_local() && self.ssl_mode() != "disable";
            let mut outcome = self.log_in(server, mode, wants_tls, stop);
            // The server's rules may admit this user only without TLS.
            if let Err((error, true)) = &outcome
                && self.may_skip_tls()
                && error.message().contains("pg_hba.conf")
            {
                outcome = self.log_in(server, mode, false, stop).or(outcome);
            }
            match outcome {
                Ok(connection) => return Ok(connection),
                Err((error, _)) => {
                    refusal = Some(error.context(format_args!("{}:{}", server.host, server.port)))
                }
            }
        }
        Err(refusal.expect("there is always a server"))
    }

    fn may_skip_tls(&self) -> bool {
        matches!(self.ssl_mode(), "allow" | "prefer")
    }

    /// A failure comes with whether TLS was in use.
    fn log_in(
        &self,
        server: &Server,
        mode: Mode,
        wants_tls: bool,
        stop: &Stop,
    ) -> Result<Connection, (Error, bool)> {
        let socket =
            self.open(server, wants_tls, stop).map_err(|it| (it.context("PostgreSQL"), false))?;
        let (has_tls, mut connection) = (socket.tls.is_some(), Connection::new(socket));
        self.start(&mut connection, server, mode).map_err(|error| (error, has_tls))?;
        Ok(connection)
    }

    fn open(&self, server: &Server, wants_tls: bool, stop: &Stop) -> Result<Socket> {
        let mut socket = Socket::open(server, self.connect_timeout, stop)?;
        if !wants_tls {
            return Ok(socket);
        }
        let (mut request, mut answer) = (bytes::BytesMut::new(), [0]);
        frontend::ssl_request(&mut request);
        socket.write(&request)?;
        // One byte and no more, so that nothing sent in the clear passes for encrypted.
        socket.read(&mut answer, None)?;
        match &answer {
            b"S" => socket.encrypt(tls::begin(self, &server.host)?)?,
            b"N" if self.may_skip_tls() => {}
            b"N" => {
                return Err(tls::failed(
                    format!("sslmode={}", self.ssl_mode()),
                    "the server has no TLS",
                ));
            }
            _ => return Err(ErrorCode::Unavailable.with("the server takes no connection")),
        }
        Ok(socket)
    }

    fn start(&self, connection: &mut Connection, server: &Server, mode: Mode) -> Result<()> {
        let name = self.get("application_name").unwrap_or("esker sync");
        let mut parameters = vec![("user", self.user()), ("database", self.database())];
        parameters.extend([("client_encoding", "UTF8"), ("application_name", name)]);
        parameters.extend(self.get("options").map(|options| ("options", options)));
        parameters.extend((mode == Mode::Replication).then_some(("replication", "database")));
        connection.send(|out| frontend::startup_message(parameters, out))?;
        self.authenticate(connection, server)?;
        connection.take_rows(|_| Ok(()))?;
        connection.execute(SESSION)?;
        if connection.texts("SELECT pg_is_in_recovery()")? == ["t"] {
            return Err(
                ErrorCode::Unavailable.with("it is a standby, and the sync needs the primary")
            );
        }
        connection.socket.deadline = None;
        Ok(())
    }

    fn authenticate(&self, connection: &mut Connection, server: &Server) -> Result<()> {
        let password = || {
            let advice = "PostgreSQL wants a password: give it in PGPASSWORD, ~/.pgpass or --from";
            self.password(server)?.ok_or_else(|| denied(advice))
        };
        let binding = self.get("channel_binding").unwrap_or("prefer");
        let unbound = || denied("channel_binding=require needs TLS and SCRAM");
        let answer = match connection.receive()? {
            Message::AuthenticationSasl(offer) => {
                let offers_binding = offer.mechanisms().any(|it| Ok(it == SCRAM_SHA_256_PLUS));
                let chain = connection.socket.tls.as_ref().and_then(|it| it.peer_certificates());
                let end_point = chain.and_then(|chain| tls::end_point(chain.first()?));
                let (mechanism, channel) = match end_point.filter(|_| binding != "disable") {
                    Some(hash) if offers_binding.map_err(malformed)? => {
                        (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                    }
                    _ if binding == "require" => return Err(unbound()),
                    Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                return scram(
                    connection,
                    mechanism,
                    ScramSha256::new(password()?.as_bytes(), channel),
                );
            }
            _ if binding == "require" => return Err(unbound()),
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationCleartextPassword => password()?,
            Message::AuthenticationMd5Password(body) => {
                md5_hash(self.user().as_bytes(), password()?.as_bytes(), body.salt())
            }
            _ => return Err(denied("PostgreSQL asks for neither a password nor a certificate")),
        };
        connection.send(|out| frontend::password_message(answer.as_bytes(), out))
    }
}

fn scram(connection: &mut Connection, mechanism: &str, mut state: ScramSha256) -> Result<()> {
    let unproven = || denied("the server has not proved that it knows the password");
    connection.send(|out| frontend::sasl_initial_response(mechanism, state.message(), out))?;
    let Message::AuthenticationSaslContinue(body) = connection.receive()? else {
        return Err(unproven());
    };
    state.update(body.data()).map_err(malformed)?;
    connection.send(|out| frontend::sasl_response(state.message(), out))?;
    let Message::AuthenticationSaslFinal(body) = connection.receive()? else {
        return Err(unproven());
    };
    state.finish(body.data()).map_err(|_| unproven())
}

fn denied(why: &str) -> Error {
    ErrorCode::Unauthenticated.with(why)
}
