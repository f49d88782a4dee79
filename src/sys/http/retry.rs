//! The one retry policy, for downloads, S3 and registries.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::failure::Failure;
use crate::sys::{Error, Result, process};

const ATTEMPTS: u32 = 6;
/// Each of these attempts has already taken a whole timeout.
const ATTEMPTS_AFTER_SILENCE: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(150);
/// Rate limits are counted in seconds.
const FIRST_PAUSE_WHEN_THROTTLED: Duration = Duration::from_secs(1);
/// A server that asks for a longer pause is given up at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// Runs `job` until it succeeds, or fails in a way that another attempt will not get past.
pub fn retry<T>(mut job: impl FnMut() -> Result<T>) -> Result<T> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match job() {
            Ok(value) => return Ok(value),
            Err(error) => wait_or_give_up(error, attempts)?,
        }
    }
}

fn wait_or_give_up(error: Error, attempts: u32) -> Result<()> {
    match error.find().and_then(|failure| pause(failure, attempts)) {
        None if attempts == 1 => Err(error),
        None => Err(error.context(format!("tried {attempts} times"))),
        Some(pause) if pause > LONGEST_PAUSE => {
            Err(error.help(format!("the server asks to wait {} s", pause.as_secs())))
        }
        Some(pause) => {
            tracing::debug!("{}; trying again in {pause:.1?}", error.message());
            // Up to a quarter longer, so that the machines of a fleet do not all return at once.
            let random = std::hash::RandomState::new().hash_one(attempts) as u8;
            sleep(pause + pause * u32::from(random) / 1024)
        }
    }
}

/// How long to wait after this many attempts. `None` gives up.
fn pause(failure: &Failure, attempts: u32) -> Option<Duration> {
    let (first, asked, limit) = match failure {
        Failure::Status { status, retry_after, explanation } => match status.as_u16() {
            429 => (FIRST_PAUSE_WHEN_THROTTLED, *retry_after, ATTEMPTS),
            501 | 505 => return None,
            408 | 500.. => (FIRST_PAUSE, *retry_after, ATTEMPTS),
            // S3's status for an upload that stalled.
            400 if explanation.as_ref()?.code.as_deref() == Some("RequestTimeout") => {
                (FIRST_PAUSE, None, ATTEMPTS)
            }
            _ => return None,
        },
        Failure::Silent(_) | Failure::CutOff { cause: ureq::Error::Timeout(_), .. } => {
            (FIRST_PAUSE, None, ATTEMPTS_AFTER_SILENCE)
        }
        Failure::Connection(_) | Failure::CutOff { .. } => (FIRST_PAUSE, None, ATTEMPTS),
        Failure::Untrusted(_) | Failure::Handshake(_) | Failure::Invalid(_) => return None,
    };
    (attempts < limit).then(|| asked.unwrap_or(first * 2_u32.pow(attempts - 1)))
}

fn sleep(time: Duration) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < time {
        process::check_interrupt()?;
        std::thread::sleep(Duration::from_millis(25));
    }
    process::check_interrupt()
}

/// `Retry-After` holds seconds or a date.
pub(super) fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(code: u16, retry_after: Option<u64>) -> Failure {
        let retry_after = retry_after.map(Duration::from_secs);
        Failure::Status { status: code.try_into().unwrap(), explanation: None, retry_after }
    }

    fn pauses(failure: Failure) -> Vec<u128> {
        (1..).map_while(|attempts| pause(&failure, attempts)).map(|one| one.as_millis()).collect()
    }

    #[test]
    fn each_kind_of_failure_has_its_pauses() {
        let doubling = [150, 300, 600, 1200, 2400];
        assert_eq!(pauses(status(503, None)), doubling);
        assert_eq!(pauses(Failure::Connection(ureq::Error::ConnectionFailed)), doubling);
        assert_eq!(pauses(status(429, None)), [1000, 2000, 4000, 8000, 16000]);
        assert_eq!(pauses(status(429, Some(7))), [7000; 5]);
        assert_eq!(pauses(Failure::Silent(ureq::Error::Timeout(ureq::Timeout::Connect))), [150]);
        for code in [301, 400, 401, 403, 404, 501] {
            assert!(pauses(status(code, Some(1))).is_empty(), "{code}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-01-05T10:00:00Z".parse().unwrap();
        let seconds = |value| parse_retry_after(value, now).map(|pause| pause.as_secs());
        assert_eq!(seconds(" 12"), Some(12));
        assert_eq!(seconds("Mon, 05 Jan 2026 10:01:30 GMT"), Some(90));
        assert_eq!(seconds("Mon, 05 Jan 2026 09:00:00 GMT"), Some(0));
        assert_eq!((seconds("-1"), seconds("soon")), (None, None));
    }

    #[test]
    fn only_a_passing_failure_is_tried_again_and_its_cause_is_kept() {
        let attempts = |error: Error| {
            let mut count = 0;
            let last = retry::<()>(|| {
                count += 1;
                Err(error.clone())
            });
            (count, last.unwrap_err())
        };
        let (count, last) = attempts(Error::of(status(503, Some(0))).context("a.tar"));
        assert_eq!((count, last.find().and_then(Failure::status)), (6, Some(503)));
        assert_eq!(attempts(Error::new("the disk is full")).0, 1);
        let (count, last) = attempts(Error::of(status(429, Some(u64::MAX))));
        assert!(count == 1 && last.advice().is_some());
    }
}
