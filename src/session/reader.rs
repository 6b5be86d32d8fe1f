//! Reads one log as far as it goes, and says what it has shown so far.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::engine::{Engine, LogScanner};
use super::rhythm::Rhythm;
use crate::digest::{Dump, LogDigest, Pulse, Testimony};
use crate::limits::{OPENED_LOGS, OPENING_BYTES};
use crate::observe::scan;
use crate::source::{Bus, Flow, Log, TextMap};
use crate::text::byte_size;

pub struct LogReader {
    pub log: Log,
    /// What its places have as `Place::log`.
    pub number: usize,
    /// The name of the other machine that it is on.
    pub machine: Option<Arc<str>>,
    /// Until the log ends.
    scanner: Option<Box<LogScanner>>,
    /// Of all that has been scanned, once somebody has asked.
    digest: Option<Arc<LogDigest>>,
    rhythm: Rhythm,
    /// It comes through a pipe, whose writer lives while that is open.
    pub is_piped: bool,
    /// Its first bytes, if they are wanted. A stream's are gone once they are scanned.
    pub opening: Option<Vec<u8>>,
    pub dump: Option<Dump>,
}

impl LogReader {
    pub fn new(log: Log, number: usize, engine: &Engine) -> Self {
        Self {
            machine: log
                .origin
                .machine()
                .map(|(machine, _)| machine.name().into()),
            log,
            number,
            scanner: Some(Box::new(engine.scanner(number))),
            digest: None,
            rhythm: Rhythm::new(Instant::now()),
            is_piped: false,
            opening: (engine.keeps_openings && number < OPENED_LOGS).then(Vec::new),
            dump: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.scanner.is_none()
    }

    /// How many bytes have been scanned, while the log is open.
    pub fn scanned(&self) -> Option<u64> {
        self.scanner.as_ref().map(|scanner| scanner.end())
    }

    /// Scans what has arrived.
    pub fn read_on(&mut self, threads: usize, bus: &Bus) -> Result<Flow> {
        let Some(scanner) = &mut self.scanner else {
            return Ok(Flow::Ended);
        };
        // What came before a failure is still read.
        let polled = self.log.poll();
        let ready = polled
            .as_ref()
            .map_or(self.log.ready(), |(_, ready)| *ready);
        let (name, text) = (&self.log.label.name, &self.log.text);
        if self.log.has_encoded_growth() {
            self.rhythm.note_all_read();
        }
        if ready > scanner.end() {
            self.digest = None;
            if let Some(opening) = &mut self.opening {
                opening.extend(text.read(opening.len() as u64..ready.min(OPENING_BYTES))?);
            }
            self.rhythm.note_growth(Instant::now());
            let missed = scan::scan(text, ready, scanner, threads)
                .map_err(|error| anyhow!("{name}: {error}"))?;
            if missed > 0 {
                let size = byte_size(missed as f64);
                bus.loss(format!("{size} of {name} was gone before it could be read"));
            }
        } else if self.log.is_caught_up() {
            self.rhythm.note_all_read();
        }
        polled.map(|(flow, _)| flow)
    }

    /// `ending` is how many of the last bytes to read whole.
    pub fn end(&mut self, ending: u64) {
        if let Some(scanner) = self.scanner.take() {
            self.digest = Some(self.finish(*scanner, ending));
        }
    }

    /// Ends it with what its own machine made of it.
    pub fn adopt(&mut self, testimony: Testimony, map: TextMap) {
        self.log.leave_afar(map);
        self.scanner = None;
        self.digest = Some(testimony.log);
        self.dump = testimony.dump;
        if let Some(opening) = &mut self.opening {
            *opening = self.log.text.read(0..OPENING_BYTES).unwrap_or_default();
        }
    }

    /// The last one that was made.
    pub fn digest(&self) -> Option<&LogDigest> {
        self.digest.as_deref()
    }

    /// For a source that has ended, and whose bytes were not its text.
    pub fn replace_digest(&mut self, digest: LogDigest) {
        self.digest = Some(digest.into());
    }

    fn finish(&self, scanner: LogScanner, ending: u64) -> Arc<LogDigest> {
        let (text, end) = (&self.log.text, scanner.end());
        let kept = text.kept_from(end.saturating_sub(1)).unwrap_or(end);
        let bytes = text
            .read(end.saturating_sub(ending).max(kept)..end)
            .unwrap_or_default();
        Arc::new(scanner.finish(bytes))
    }

    pub fn pulse(&self, now: Instant) -> Option<Pulse> {
        let pulse = self.rhythm.pulse(now);
        let is_watched = !self.has_ended() && self.log.is_live();
        is_watched.then_some(Pulse {
            is_alive: pulse.is_alive || self.is_piped,
            ..pulse
        })
    }

    /// As if the log ended here.
    pub fn testimony(&mut self, ending: u64, now: Instant) -> Testimony {
        if let Some(scanner) = self.scanner.as_deref().filter(|_| self.digest.is_none()) {
            self.digest = Some(self.finish(scanner.clone(), ending));
        }
        Testimony {
            label: self.log.origin.relabel(&self.log.label),
            record: self.log.record(),
            pulse: self.pulse(now),
            dump: self.dump.clone(),
            log: self.digest.clone().unwrap_or_default(),
        }
    }
}
