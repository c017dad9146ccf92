//! Reads the hellos, which travel in the clear (RFC 8446, 4.1.2, 4.1.3 and 4.2.8).

const HANDSHAKE_RECORD: usize = 22;
const CLIENT_HELLO: usize = 1;
const SERVER_HELLO: usize = 2;
const SUPPORTED_GROUPS: usize = 10;
const PRE_SHARED_KEY: usize = 41;
const KEY_SHARE: usize = 51;

/// Reading past its end gives nothing, and never fails.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, size: usize) -> &'a [u8] {
        let (part, rest) = self.0.split_at_checked(size).unwrap_or_default();
        self.0 = rest;
        part
    }

    pub fn number(&mut self, size: usize) -> usize {
        self.take(size).iter().fold(0, |value, byte| (value << 8) | usize::from(*byte))
    }

    fn vector(&mut self, length_size: usize) -> Self {
        let size = self.number(length_size);
        Self(self.take(size))
    }
}

/// One side's hellos. After a HelloRetryRequest, the second one gives the shares.
#[derive(Default)]
pub struct Hellos {
    pub count: usize,
    pub bytes: usize,
    pub random: Vec<u8>,
    pub groups: Vec<u16>,
    pub shares: Vec<u16>,
    pub share_bytes: usize,
    pub offers_session: bool,
}

impl Hellos {
    pub fn in_records(stream: &[u8]) -> Self {
        let mut records = Cursor(stream);
        let mut messages = Vec::new();
        while !records.0.is_empty() {
            let kind = records.number(1);
            records.take(2);
            let content = records.vector(2);
            if kind == HANDSHAKE_RECORD {
                messages.extend_from_slice(content.0);
            }
        }
        Self::in_messages(&messages)
    }

    pub fn in_messages(messages: &[u8]) -> Self {
        let mut messages = Cursor(messages);
        let mut hellos = Self::default();
        while !messages.0.is_empty() {
            let kind = messages.number(1);
            let body = messages.vector(3);
            if matches!(kind, CLIENT_HELLO | SERVER_HELLO) && !body.0.is_empty() {
                hellos.read(body, kind == CLIENT_HELLO);
            }
        }
        hellos
    }

    fn read(&mut self, mut body: Cursor, from_client: bool) {
        *self = Self { count: self.count + 1, bytes: self.bytes + 4 + body.0.len(), ..Self::default() };
        body.take(2);
        self.random = body.take(32).to_vec();
        body.vector(1);
        if from_client {
            body.vector(2);
            body.vector(1);
        } else {
            body.take(3);
        }
        let mut extensions = body.vector(2);
        while !extensions.0.is_empty() {
            let kind = extensions.number(2);
            let mut content = extensions.vector(2);
            match kind {
                PRE_SHARED_KEY => self.offers_session = true,
                SUPPORTED_GROUPS => {
                    let mut groups = content.vector(2);
                    while !groups.0.is_empty() {
                        self.groups.push(groups.number(2) as u16);
                    }
                }
                KEY_SHARE => {
                    let mut shares = if from_client { content.vector(2) } else { content };
                    while !shares.0.is_empty() {
                        self.shares.push(shares.number(2) as u16);
                        self.share_bytes += shares.vector(2).0.len();
                    }
                }
                _ => {}
            }
        }
    }

    pub fn random_hex(&self) -> String {
        self.random.iter().fold(String::new(), |text, byte| text + &format!("{byte:02X}"))
    }
}
