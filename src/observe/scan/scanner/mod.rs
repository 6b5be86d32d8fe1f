//! Takes a log's bytes as they come, and keeps its place in them.
//!
//! Invariant: the result depends only on the bytes, not on how they are cut or on the prefilter.

mod handover;
mod pieces;

use std::sync::Arc;

pub use pieces::semblance;

use super::listener::{Audience, Listener};
use super::prefilter::{Prefilter, SharedPrefilter};
use super::shortcuts::Shortcuts;
use super::{BLOCK, first_break, last_break};
use crate::limits::{LINE_BYTES, Limit};
use crate::model::{Fate, Place};
use crate::observe::line::{Cleaner, Semblance};
use crate::observe::parse::{Event, Parser, Triggers};

/// How much of the text before a piece the parsers may look back on.
pub const LOOKBEHIND: usize = 8 << 10;

#[derive(Clone)]
pub struct Scanner<L> {
    prefilter: Option<SharedPrefilter>,
    shortcuts: Shortcuts,
    /// A line with a trigger is like another only if all its digits are the same.
    weighs_any_digit: bool,
    /// The length of the log when the prefilter was last tuned to it.
    tuned_at: u64,
    parser: Parser,
    listener: L,
    /// The lookbehind, then the unfinished piece from `start`. Preludes share it while a block is read.
    buffer: Arc<Vec<u8>>,
    start: usize,
    /// Where the unfinished piece starts in the log.
    at: Place,
    /// Bytes cut from the middle of the unfinished piece.
    dropped: u64,
    has_cut: bool,
    /// Where the last line with a carriage return starts, and what it starts with.
    known_head: Option<(Place, Semblance)>,
    crash_offsets: Vec<u64>,
}

impl<L: Listener> Scanner<L> {
    /// Without a prefilter it takes no short cut: every line is parsed, each time that it comes.
    pub fn new(
        log: u32,
        triggers: Arc<Triggers>,
        listener: L,
        prefilter: Option<SharedPrefilter>,
    ) -> Self {
        let cleaner = if prefilter.is_some() {
            Cleaner::remembering()
        } else {
            Cleaner::default()
        };
        Self {
            prefilter,
            shortcuts: Shortcuts::default(),
            weighs_any_digit: triggers.weigh_any_digit(),
            tuned_at: 0,
            parser: Parser::new(triggers, cleaner),
            listener,
            buffer: Arc::default(),
            start: 0,
            at: Place {
                log,
                offset: 0,
                line: 1,
            },
            dropped: 0,
            has_cut: false,
            known_head: None,
            crash_offsets: Vec::new(),
        }
    }

    pub fn prefilter(&self) -> Option<Arc<Prefilter>> {
        self.prefilter.as_ref().map(SharedPrefilter::current)
    }

    /// Tuning takes as long as scanning a few megabytes, so it is due only when the log has grown many times over.
    pub fn is_due_for_tuning(&self, length: u64) -> bool {
        length >= 4 * self.tuned_at.max(1 << 20)
    }

    pub fn tune(&mut self, sample: &[u8], length: u64) {
        self.prefilter
            .iter()
            .for_each(|prefilter| prefilter.tune(sample));
        self.tuned_at = length;
    }

    /// Where the unfinished piece starts.
    pub fn position(&self) -> Place {
        self.at
    }

    /// The offset of the next byte to push.
    pub fn end(&self) -> u64 {
        self.at.offset + (self.buffer.len() - self.start) as u64 + self.dropped
    }

    /// Whether lines without a trigger matter just now.
    pub fn is_hot(&self) -> bool {
        self.parser.is_busy() || self.listener.wants_every_line()
    }

    pub fn weighs_any_digit(&self) -> bool {
        self.weighs_any_digit
    }

    /// Whether a piece like this would change nothing just now.
    pub fn can_skip(&self, piece: Semblance) -> bool {
        !self.is_hot() && self.shortcuts.recall(piece).is_some()
    }

    /// Frees what only makes it faster, until more text comes.
    pub fn rest(&mut self) {
        self.shortcuts.rest();
        self.parser.rest();
    }

    /// Where the failures that were seen since the last call are.
    pub fn take_crash_offsets(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.crash_offsets)
    }

    /// Where the oldest failure that is still being read starts.
    pub fn undecided_offset(&self) -> Option<u64> {
        self.parser.oldest_open()
    }

    /// Goes on from the start of a later piece, with the text that precedes it.
    pub fn jump(&mut self, offset: u64, line: u64, before: &[u8]) {
        (self.buffer, self.known_head) = (Arc::new(before.to_vec()), None);
        (self.start, self.dropped, self.at) = (
            before.len(),
            0,
            Place {
                offset,
                line,
                ..self.at
            },
        );
    }

    pub fn push(&mut self, bytes: &[u8]) {
        // With blocks this small, only a block's first piece can be over-long.
        for block in bytes.chunks(BLOCK) {
            let (rest_of_piece, rest) = block.split_at(first_break(block).unwrap_or(block.len()));
            Arc::make_mut(&mut self.buffer).extend_from_slice(rest_of_piece);
            self.cut_long_piece();
            if let Some(last) = last_break(rest) {
                let complete = self.buffer.len() + last + 1;
                Arc::make_mut(&mut self.buffer).extend_from_slice(rest);
                self.read_pieces(complete);
                let spare = self.start.saturating_sub(LOOKBEHIND);
                match Arc::get_mut(&mut self.buffer) {
                    Some(buffer) => drop(buffer.drain(..spare)),
                    None => {
                        let mut own = Vec::with_capacity(self.buffer.len() - spare + block.len());
                        own.extend_from_slice(&self.buffer[spare..]);
                        self.buffer = Arc::new(own);
                    }
                }
                self.start -= spare;
            }
        }
    }

    fn cut_long_piece(&mut self) {
        let excess = (self.buffer.len() - self.start).saturating_sub(LINE_BYTES);
        if excess > 0 {
            let (buffer, middle) = (Arc::make_mut(&mut self.buffer), self.start + LINE_BYTES / 2);
            buffer.drain(middle..middle + excess);
            buffer[middle - 1] = b' ';
            (self.dropped, self.has_cut) = (self.dropped + excess as u64, true);
        }
    }
}

impl<L: Audience> Scanner<L> {
    /// Ends the log here. To diagnose a log that still grows, finish a clone. `ending` is as much of the
    /// text before the end as is to be read, if that can still be had.
    pub fn finish(mut self, mut ending: Vec<u8>) -> L::Output {
        let is_whole = ending.len() as u64 >= self.end();
        let is_open_line = self.start < self.buffer.len();
        if is_open_line {
            self.push(b"\n");
            ending.push(b'\n');
        }
        self.parser.finish(&mut |event| self.listener.accept(event));
        let own = &self.buffer[self.start.saturating_sub(LOOKBEHIND)..];
        if ending.len() < own.len() {
            ending = own.to_vec();
        }
        // A line's end alone may read as something else.
        if let Some(cut) = first_break(&ending).filter(|&cut| !is_whole && cut + 1 < ending.len()) {
            ending.drain(..=cut);
        }
        let mut reached = self.parser.reached().clone();
        reached.extend(self.has_cut.then_some(Limit::Line));
        self.listener.finish(&(ending, self.at).into(), reached)
    }
}

#[inline]
fn note_crash(event: &Event, offsets: &mut Vec<u64>) {
    if let Event::Failure(sighting) = event
        && sighting.fate >= Fate::Uncaught
        && offsets.len() < 4096
    {
        offsets.push(sighting.links[0].at.offset);
    }
}
