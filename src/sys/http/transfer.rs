//! Bodies in motion: stopped by Ctrl-C, and perhaps for being too slow.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use super::failure::Failure;
use crate::sys::{Error, process};

const SLOWEST_BYTES_A_SECOND: f64 = 100_000.0;

pub struct Transfer<R> {
    input: R,
    done: u64,
    /// For a transfer that must keep its pace. Every byte moves it on.
    deadline: Option<Instant>,
    /// Turns a failed read into one of our errors.
    explain: fn(io::Error, u64) -> Error,
}

impl<R> Transfer<R> {
    /// With a `head_start`, the transfer fails once it falls that far behind 100 kB/s.
    pub fn upload(input: R, head_start: Option<Duration>) -> Self {
        let deadline = head_start.map(|time| Instant::now() + time);
        Self { input, done: 0, deadline, explain: |error, _| error.into() }
    }

    pub fn download(input: R, head_start: Option<Duration>) -> Self {
        let explain =
            |error: io::Error, done| Error::of(Failure::CutOff { done, cause: error.into() });
        Self { explain, ..Self::upload(input, head_start) }
    }
}

impl<R: Read> Read for Transfer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        process::check_interrupt()?;
        let count = self.input.read(buffer).map_err(|error| (self.explain)(error, self.done))?;
        self.done += count as u64;
        if let Some(deadline) = &mut self.deadline {
            *deadline += Duration::from_secs_f64(count as f64 / SLOWEST_BYTES_A_SECOND);
            if Instant::now() > *deadline {
                return Err(Error::new("it is slower than 100 kB/s").into());
            }
        }
        Ok(count)
    }
}
