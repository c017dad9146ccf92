//! The floor that the client and server are judged against: the same handshakes in one thread, through memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};

use pqlab_probe_rustls::plan::Plan;
use pqlab_probe_rustls::system::{now, real_now, tcp};
use pqlab_probe_rustls::{die, tls};

use crate::client::started_record;
use crate::connection::{Connection, Side, Stop};

const MOST_FLIGHTS: usize = 3; // of the client, with a HelloRetryRequest

struct Pipe<'a> {
    incoming: &'a RefCell<VecDeque<u8>>,
    outgoing: &'a RefCell<VecDeque<u8>>,
}

impl Read for Pipe<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self.incoming.borrow_mut().read(into)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            size => Ok(size),
        }
    }
}

impl Write for Pipe<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.outgoing.borrow_mut().write(data)
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.outgoing.borrow_mut().write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn run(asking: &Plan, answering: &Plan) {
    if asking.configs.len() != answering.configs.len() {
        die("the two plans have different numbers of configs");
    }
    let clients = crate::set_up(asking, |config| tls::Client::new(config, None));
    let servers = crate::set_up(answering, |config| tls::Server::new(config, None));
    let (up, down) = (RefCell::default(), RefCell::default());
    for (index, attempt) in asking.attempts.iter().enumerate() {
        let (Ok(client), Ok(server)) = (&clients[attempt.config], &servers[attempt.config]) else {
            die(format!("cannot set up config {}", attempt.config));
        };
        let mut client = Connection::new(Side::Client(client), Pipe { incoming: &down, outgoing: &up });
        let mut server = Connection::new(Side::Server(server, Box::default()), Pipe { incoming: &up, outgoing: &down });

        let started_at = real_now();
        client.begun = now();
        for _ in 0..MOST_FLIGHTS {
            for side in [&mut client, &mut server].into_iter().filter(|side| side.finished == 0) {
                match side.handshake() {
                    Ok(()) | Err(Stop::Waiting) => {}
                    Err(failure) => die(format!("a handshake in memory failed: {}", failure.words())),
                }
            }
        }
        if server.finished == 0 {
            die("a handshake in memory stalled");
        }
        let mut record = started_record(index, client.begun, started_at, &tcp::Facts::default());
        record.set("connect_ns", 0);
        client.report(&mut record);
        record.print();
    }
}
