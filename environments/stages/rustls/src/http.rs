//! One GET over HTTP/1.1, and its response.

use pqlab_probe_rustls::record::Record;
use pqlab_probe_rustls::system::{Nanos, now};

const LONGEST_HEAD: usize = 4096;

pub fn request(path: &str, name: Option<&str>) -> String {
    let host = match name {
        Some(ipv6) if ipv6.contains(':') => format!("[{ipv6}]"),
        name => name.unwrap_or("pqlab").into(),
    };
    format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
}

#[derive(Default)]
pub struct Response {
    pub requested: Nanos,
    first_byte: Nanos,
    pub last_byte: Nanos,
    pub bytes: usize,
    start: Vec<u8>,
}

impl Response {
    pub fn take(&mut self, data: &[u8]) {
        self.last_byte = now();
        if self.bytes == 0 {
            self.first_byte = self.last_byte;
        }
        self.bytes += data.len();
        self.start.extend(data.iter().take(LONGEST_HEAD - self.start.len()));
    }

    pub fn report(&self, started: Nanos, record: &mut Record) {
        record.set("request_ns", self.requested - started);
        record.set("first_byte_ns", self.first_byte - started);
        record.set("last_byte_ns", self.last_byte - started);
        record.set("response_bytes", self.bytes);
        let Some(end) = self.start.windows(4).position(|four| four == b"\r\n\r\n") else {
            return;
        };
        let head = String::from_utf8_lossy(&self.start[..end]).to_lowercase();
        let status = head.strip_prefix("http/1.").and_then(|rest| rest.split_whitespace().nth(1));
        let Some(status) = status.and_then(|word| word.parse::<u16>().ok()) else {
            return;
        };
        let body_bytes = self.bytes - (end + 4);
        let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse::<usize>().ok());
        record.set("http_status", status);
        record.set("body_bytes", body_bytes);
        if let Some(length) = length {
            record.set("content_length", length);
        }
    }
}
