//! Keeps the TLS messages that pass between quinn and rustls. quinn tells neither their sizes nor what they agreed on.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use pqlab_probe_rustls::about;
use pqlab_probe_rustls::hello::{Cursor, Hellos};
use pqlab_probe_rustls::record::Record;
use quinn_proto::crypto::{
    ClientConfig, ExportKeyingMaterialError, HeaderKey, KeyPair, Keys, PacketKey, ServerConfig, Session,
    UnsupportedVersion,
};
use quinn_proto::transport_parameters::TransportParameters;
use quinn_proto::{ConnectError, ConnectionId, Side, TransportError};
use rustls::crypto::aws_lc_rs::{ALL_CIPHER_SUITES, ALL_KX_GROUPS};

const SERVER_HELLO: usize = 2;
const COMPRESSED_CERTIFICATE: usize = 25;
const MESSAGES: [(&[usize], &str); 6] = [
    (&[1, SERVER_HELLO], "hello"),
    (&[8], "extensions"),
    (&[13], "certificate_request"),
    (&[11, COMPRESSED_CERTIFICATE], "certificate"),
    (&[15], "certificate_verify"),
    (&[20], "finished"),
];

#[derive(Default)]
pub struct Transcript {
    pub sent: Vec<u8>,
    pub received: Vec<u8>,
}

thread_local!(static CURRENT: RefCell<Transcript> = RefCell::default());

/// Each message's type and body.
fn messages(stream: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut rest = Cursor(stream);
    std::iter::from_fn(move || {
        let (kind, size) = (!rest.0.is_empty()).then(|| (rest.number(1), rest.number(3)))?;
        Some((kind, rest.take(size)))
    })
}

fn cipher(server_hello: &[u8]) -> Option<String> {
    let mut hello = Cursor(server_hello);
    hello.take(2 + 32);
    let session_size = hello.number(1);
    hello.take(session_size);
    let code = hello.number(2);
    let suite = ALL_CIPHER_SUITES.iter().find(|suite| usize::from(u16::from(suite.suite())) == code)?;
    Some(about::cipher_name(*suite))
}

impl Transcript {
    /// Adds the messages of `step`. A session cannot be reached through quinn, so this says whose is running.
    pub fn during<T>(&mut self, step: impl FnOnce() -> T) -> T {
        CURRENT.set(std::mem::take(self));
        let result = step();
        *self = CURRENT.take();
        result
    }

    /// The client's messages, then the server's.
    pub fn by_sender(&self, own: Side) -> (&[u8], &[u8]) {
        if own.is_client() { (&self.sent, &self.received) } else { (&self.received, &self.sent) }
    }

    /// Reports a finished handshake, and says whether it was resumed.
    pub fn report(&self, own: Side, record: &mut Record) -> bool {
        let (from_client, from_server) = self.by_sender(own);
        let (client, server) = (Hellos::in_messages(from_client), Hellos::in_messages(from_server));
        let code_point = server.shares.first().copied().unwrap_or_default();
        let group = ALL_KX_GROUPS.iter().find(|group| u16::from(group.name()) == code_point);
        let hello = messages(from_server).filter(|(kind, _)| *kind == SERVER_HELLO).last();
        let compressed = messages(from_server).any(|(kind, _)| kind == COMPRESSED_CERTIFICATE);
        record.set("code_point", code_point);
        record.set("group", group.map(|group| about::group_name(*group)));
        record.set("cipher", hello.and_then(|(_, body)| cipher(body)));
        record.set("compression", if compressed { "zlib" } else { "none" });
        record.set("hello_retries", client.count - 1);
        record.flag("offered_session", client.offers_session);
        for (side, stream, hellos) in [("client", from_client, &client), ("server", from_server, &server)] {
            record.set(&format!("{side}_share_bytes"), hellos.share_bytes);
            for (kinds, name) in MESSAGES {
                let sizes = messages(stream).filter(|(kind, _)| kinds.contains(kind)).map(|(_, body)| 4 + body.len());
                if let Some(size) = sizes.reduce(|sum, size| sum + size) {
                    record.set(&format!("{side}_{name}_bytes"), size);
                }
            }
        }
        server.offers_session
    }
}

/// One of quinn's rustls configs or sessions, with the messages copied on their way.
pub struct Watched<T>(pub T);

impl<T: ClientConfig> ClientConfig for Watched<Arc<T>> {
    fn start_session(
        self: Arc<Self>,
        version: u32,
        server_name: &str,
        parameters: &TransportParameters,
    ) -> Result<Box<dyn Session>, ConnectError> {
        Ok(Box::new(Watched(self.0.clone().start_session(version, server_name, parameters)?)))
    }
}

impl<T: ServerConfig> ServerConfig for Watched<Arc<T>> {
    fn start_session(self: Arc<Self>, version: u32, parameters: &TransportParameters) -> Box<dyn Session> {
        Box::new(Watched(self.0.clone().start_session(version, parameters)))
    }

    fn initial_keys(&self, version: u32, id: &ConnectionId) -> Result<Keys, UnsupportedVersion> {
        self.0.initial_keys(version, id)
    }

    fn retry_tag(&self, version: u32, id: &ConnectionId, packet: &[u8]) -> [u8; 16] {
        self.0.retry_tag(version, id, packet)
    }
}

impl Session for Watched<Box<dyn Session>> {
    fn read_handshake(&mut self, bytes: &[u8]) -> Result<bool, TransportError> {
        CURRENT.with_borrow_mut(|transcript| transcript.received.extend_from_slice(bytes));
        self.0.read_handshake(bytes)
    }

    fn write_handshake(&mut self, bytes: &mut Vec<u8>) -> Option<Keys> {
        let before = bytes.len();
        let keys = self.0.write_handshake(bytes);
        CURRENT.with_borrow_mut(|transcript| transcript.sent.extend_from_slice(&bytes[before..]));
        keys
    }

    fn initial_keys(&self, id: &ConnectionId, side: Side) -> Keys {
        self.0.initial_keys(id, side)
    }

    fn handshake_data(&self) -> Option<Box<dyn Any>> {
        self.0.handshake_data()
    }

    fn peer_identity(&self) -> Option<Box<dyn Any>> {
        self.0.peer_identity()
    }

    fn early_crypto(&self) -> Option<(Box<dyn HeaderKey>, Box<dyn PacketKey>)> {
        self.0.early_crypto()
    }

    fn early_data_accepted(&self) -> Option<bool> {
        self.0.early_data_accepted()
    }

    fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    fn transport_parameters(&self) -> Result<Option<TransportParameters>, TransportError> {
        self.0.transport_parameters()
    }

    fn next_1rtt_keys(&mut self) -> Option<KeyPair<Box<dyn PacketKey>>> {
        self.0.next_1rtt_keys()
    }

    fn is_valid_retry(&self, id: &ConnectionId, header: &[u8], payload: &[u8]) -> bool {
        self.0.is_valid_retry(id, header, payload)
    }

    fn export_keying_material(
        &self,
        output: &mut [u8],
        label: &[u8],
        context: &[u8],
    ) -> Result<(), ExportKeyingMaterialError> {
        self.0.export_keying_material(output, label, context)
    }
}
