//! What it takes to read any log. It must not know where a log is.

use std::sync::Arc;

use crate::digest::{Digest, Digester, LogDigest, Testimony};
use crate::judge::{Knowledge, judge};
use crate::model::Diagnosis;
use crate::observe::scan::{Scanner, SharedPrefilter};

/// This much of a log's end is read whole, for its last words and its last losses. A spool keeps as much.
pub const ENDING_BYTES: u64 = 64 << 10;

pub type LogScanner = Scanner<Digester>;

#[derive(Clone)]
pub struct Engine {
    pub knowledge: Arc<Knowledge>,
    prefilter: Option<SharedPrefilter>,
    pub(super) threads: usize,
    /// The start of the first logs is kept, for their settings.
    pub(super) keeps_openings: bool,
    /// The number of a job's first log, where several jobs make one report.
    pub(super) first_log: usize,
}

impl Engine {
    pub fn new(knowledge: Arc<Knowledge>, threads: usize) -> Self {
        Self {
            prefilter: Some(SharedPrefilter::new(knowledge.triggers.texts().into())),
            knowledge,
            threads,
            keeps_openings: false,
            first_log: 0,
        }
    }

    /// One that takes its short cuts even in a short log.
    #[cfg(any(test, fuzzing))]
    pub fn with_prefilter_made(self) -> Self {
        self.scanner(0).prefilter();
        self
    }

    /// An engine that parses every line, to hold the fast one against.
    #[cfg(any(test, fuzzing))]
    pub fn without_prefilter(&self) -> Self {
        Self {
            prefilter: None,
            ..self.clone()
        }
    }

    pub fn scanner(&self, log: usize) -> LogScanner {
        let Knowledge {
            rules, triggers, ..
        } = &*self.knowledge;
        let digester = Digester::new(rules.clone(), self.threads);
        Scanner::new(
            log as u32,
            triggers.clone(),
            digester,
            self.prefilter.clone(),
        )
    }

    /// Diagnoses a text that is at hand.
    pub fn diagnose_text(&self, text: &[u8]) -> Diagnosis {
        let mut scanner = self.scanner(0);
        scanner.push(text);
        self.diagnose_scanned(scanner, text)
    }

    /// The same for a text that the scanner has read.
    pub fn diagnose_scanned(&self, scanner: LogScanner, text: &[u8]) -> Diagnosis {
        let testimony = Testimony {
            log: digest_of(scanner, text).into(),
            ..Testimony::default()
        };
        judge(&Digest::of(0, testimony), &self.knowledge, self.threads)
    }
}

/// Finishes a scanner that has just read `text`.
pub fn digest_of(scanner: LogScanner, text: &[u8]) -> LogDigest {
    let start = text.len().saturating_sub(ENDING_BYTES as usize);
    scanner.finish(text[start..].to_vec())
}
