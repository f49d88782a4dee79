//! Real servers, on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::Cmd;

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server, killed with all its children on drop.
pub struct Daemon(Child);

impl Daemon {
    /// Returns once `port` takes connections.
    pub fn start(Cmd(mut command): Cmd, port: u16) -> Self {
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command.spawn();
        let mut daemon =
            Self(child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")));
        for _ in 0..2400 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return daemon;
            }
            assert!(daemon.0.try_wait().unwrap().is_none(), "{command:?} has ended");
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!("{command:?} never listened");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        _ = self.0.wait();
    }
}

/// What a [`Relay`] does with one request.
pub enum Verdict {
    Forward,
    /// Closes the connection without an answer.
    Drop,
    /// Forwards the request, and loses the end of the answer.
    CutShort,
    /// A status with any further header lines, and a body.
    Answer(String, String),
}

impl Verdict {
    pub fn status(head: &str) -> Self {
        Self::Answer(head.into(), String::new())
    }
}

/// An HTTP server in front of a real one, to misbehave as networks and services do.
pub struct Relay {
    pub port: u16,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// `decide` is given each request's number and its head.
    pub fn start(
        upstream: u16,
        decide: impl Fn(usize, &str) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let (seen, decide) = (Arc::clone(&relay.seen), Arc::new(decide));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (seen, decide) = (Arc::clone(&seen), Arc::clone(&decide));
                std::thread::spawn(move || relay_one(&client, upstream, &seen, &*decide));
            }
        });
        relay
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn relay_one(
    mut client: &TcpStream,
    upstream: u16,
    seen: &Mutex<Vec<String>>,
    decide: &dyn Fn(usize, &str) -> Verdict,
) -> io::Result<()> {
    let mut input = BufReader::new(client);
    // A client that tries TLS first must not be left waiting for the end of a line.
    if !input.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
    }
    let mut head = String::new();
    while input.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    input.read_exact(&mut body)?;
    let number = {
        let mut seen = seen.lock().unwrap();
        seen.push(head.clone());
        seen.len() - 1
    };
    let lost = match decide(number, &head) {
        Verdict::Drop => return Ok(()),
        Verdict::Answer(status, text) => {
            let length = text.len();
            let text = if head.starts_with("HEAD") { "" } else { &text };
            let ending = format!("connection: close\r\ncontent-length: {length}\r\n\r\n{text}");
            return client.write_all(format!("HTTP/1.1 {status}\r\n{ending}").as_bytes());
        }
        Verdict::CutShort => 10,
        Verdict::Forward => 0,
    };
    let (mut server, mut answer) = (TcpStream::connect(("127.0.0.1", upstream))?, Vec::new());
    server.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.trim_end()).as_bytes())?;
    server.write_all(&body)?;
    server.read_to_end(&mut answer)?;
    client.write_all(&answer[..answer.len().saturating_sub(lost)])
}
