//! Cuts a log's bytes into pieces for the parser, skipping those that can't matter.
//!
//! Invariant: the result depends only on the bytes, not on how they are cut or on the prefilter.

use std::ops::Range;
use std::sync::Arc;

use super::listener::{Audience, Listener};
use super::prefilter::{Prefilter, SharedPrefilter, Stretch};
use super::shortcuts::{Ordinary, Shortcuts, Yield};
use super::{BLOCK, first_break, last_break};
use crate::limits::{LINE_BYTES, Limit};
use crate::model::{Fate, Place};
use crate::observe::line::{Before, Cleaner, Labels, Piece, Semblance};
use crate::observe::parse::{Bearings, Chatter, Event, Parser, Prelude, Triggers};
use crate::simd;

/// How much of the text before a piece the parsers may look back on.
pub const LOOKBEHIND: usize = 8 << 10;
const SHORT_LOG: u64 = 32 << 10;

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

    fn read_pieces(&mut self, complete: usize) {
        // Making one takes longer than parsing a short log.
        let is_long = self.at.offset + (complete - self.start) as u64 > SHORT_LOG;
        let shared = self.prefilter.as_ref().filter(|it| is_long || it.is_made());
        let prefilter = shared.map(SharedPrefilter::current);
        while self.start < complete {
            let length = match prefilter.as_ref().filter(|_| !self.parser.is_busy()) {
                Some(prefilter) if self.listener.wants_every_line() => {
                    self.read_next(prefilter, complete)
                }
                Some(prefilter) => self.read_next_hit(prefilter, complete),
                None => self.parse(complete, None),
            };
            let breaks = self.buffer[self.start + length..complete]
                .iter()
                .take_while(|byte| matches!(byte, b'\n' | b'\r' | 0));
            let (breaks, lines) = breaks.fold((0, 0), |(breaks, lines), &byte| {
                (breaks + 1, lines + u64::from(byte == b'\n'))
            });
            self.advance(length + breaks, lines);
        }
    }

    /// Skips to the piece with the next trigger, reads that, and returns its length.
    #[inline]
    fn read_next_hit(&mut self, prefilter: &Prefilter, complete: usize) -> usize {
        let unread = &self.buffer[self.start..complete];
        let Stretch { hit, lines } = prefilter.search(unread);
        let piece_start = |hit| last_break(&unread[..hit]).map_or(0, |index| index + 1);
        let skipped = hit.map_or(unread.len(), piece_start);
        self.advance(skipped, lines);
        let Some(hit) = hit else { return 0 };
        let (piece, head) = (self.next_piece(complete), self.head());
        let piece = &self.buffer[piece];
        let semblance = semblance(piece, head, Some(hit - skipped), self.weighs_any_digit);
        match semblance.and_then(|piece| self.shortcuts.recall(piece)) {
            Some(_) => piece.len(),
            None => self.parse(complete, semblance),
        }
    }

    /// Reads the next piece for a listener that wants every line, and returns its length.
    #[inline]
    fn read_next(&mut self, prefilter: &Prefilter, complete: usize) -> usize {
        let (piece, head) = (self.next_piece(complete), self.head());
        let (length, piece) = (piece.len(), &self.buffer[piece]);
        let mut likeness = semblance(piece, head, None, false);
        let mut known = likeness.and_then(|it| self.shortcuts.recall(it));
        if likeness.is_some()
            && !known.is_some_and(|known| known.has_no_trigger)
            && let hit @ Some(_) = prefilter.search(piece).hit
        {
            likeness = semblance(piece, head, hit, self.weighs_any_digit);
            known = likeness.and_then(|it| self.shortcuts.recall(it));
        }
        match known.map(|known| &known.line) {
            Some(Ordinary::Nothing) => {}
            Some(Ordinary::Line { gist, is_from_task }) if self.listener.takes_unstamped(gist) => {
                self.listener.accept(Event::Chatter(Chatter {
                    gist: gist.clone(),
                    at: self.at,
                    time: None,
                    rank: None,
                    is_from_task: *is_from_task,
                }));
            }
            // There is nothing new to learn of it.
            Some(Ordinary::Figures) => return self.parse(complete, None),
            _ => return self.parse(complete, likeness),
        }
        length
    }

    #[inline]
    fn next_piece(&self, complete: usize) -> Range<usize> {
        let unread = &self.buffer[self.start..complete];
        let length = simd::position(unread, |chunk| chunk.any_of(b"\n\r\0"));
        self.start..self.start + length.unwrap_or(unread.len())
    }

    /// After a carriage return, the line's start has a say in who wrote the next piece.
    #[inline]
    fn head(&mut self) -> Option<Semblance> {
        let before = &self.buffer[self.start.saturating_sub(LOOKBEHIND)..self.start];
        if !before.ends_with(b"\r") {
            return None;
        }
        // A bar is drawn many times on one line.
        if let Some((start, head)) = self.known_head
            && start.line == self.at.line
            && self.at.offset - start.offset < before.len() as u64
        {
            return Some(head);
        }
        let head = Before(before).line_head()?;
        let length = before.as_ptr_range().end.addr() - head.as_ptr().addr();
        let start = Place {
            offset: self.at.offset.saturating_sub(length as u64),
            ..self.at
        };
        let head = Semblance::of(head, None)?;
        self.known_head = Some((start, head));
        Some(head)
    }

    #[inline]
    fn advance(&mut self, length: usize, lines: u64) {
        if length > 0 {
            self.at.line += lines;
            self.at.offset += length as u64 + std::mem::take(&mut self.dropped);
            self.start += length;
        }
    }

    /// Parses the next piece, which ends before `complete`, and returns its length.
    fn parse(&mut self, complete: usize, semblance: Option<Semblance>) -> usize {
        let lookbehind = self.start.saturating_sub(LOOKBEHIND)..self.start;
        let before = Before(&self.buffer[lookbehind.clone()]);
        let piece = Piece::first_of(&self.buffer[self.start..complete], self.at, before);
        let prelude = || {
            let bar = leading_bar(piece.bytes).map_or(0, |length| length + 1);
            let end = Place {
                offset: self.at.offset + bar as u64,
                ..self.at
            };
            Prelude::new(
                self.buffer.clone(),
                lookbehind.start..lookbehind.end + bar,
                end,
            )
        };
        if !piece.bytes.is_empty() {
            let wants_chatter = self.prefilter.is_none() || self.listener.wants_every_line();
            let mut given = Yield::new(wants_chatter);
            let has_no_trigger = self
                .parser
                .feed(&piece, wants_chatter, &prelude, &mut |event| {
                    given.note(&event);
                    note_crash(&event, &mut self.crash_offsets);
                    self.listener.accept(event);
                });
            given.has_no_trigger = has_no_trigger;
            let semblance = semblance.filter(|_| !self.parser.is_busy());
            self.shortcuts.note_labels(self.parser.labels().learnt());
            self.shortcuts.learn(semblance, given);
        }
        piece.bytes.len()
    }
}

/// Reading a later part of the log on another thread, and taking over from there.
impl<L: Listener> Scanner<L> {
    /// One that has no block open, and is to `jump` before it reads.
    pub(super) fn afresh<M>(&self, listener: M) -> Scanner<M> {
        Scanner {
            prefilter: self.prefilter.clone(),
            shortcuts: Shortcuts::default(),
            weighs_any_digit: self.weighs_any_digit,
            tuned_at: self.tuned_at,
            parser: self.parser.afresh(),
            listener,
            buffer: Arc::default(),
            start: 0,
            at: self.at,
            dropped: 0,
            has_cut: false,
            known_head: None,
            crash_offsets: Vec::new(),
        }
    }

    pub(super) fn listener(&self) -> &L {
        &self.listener
    }

    pub(super) fn listener_mut(&mut self) -> &mut L {
        &mut self.listener
    }

    pub(super) fn labels(&self) -> &Labels {
        self.parser.labels()
    }

    /// Forgets all of the text so far but its short cuts. It is to `jump` before it reads.
    pub(super) fn restart(&mut self, labels: &Labels) {
        self.parser.restart(labels);
        self.shortcuts.note_labels(labels.learnt());
        self.has_cut = false;
        self.crash_offsets.clear();
    }

    pub(super) fn note_unseen(&mut self, facts: usize) {
        self.shortcuts.note_unseen(facts);
    }

    pub(super) fn is_in_block(&self) -> bool {
        self.parser.is_busy()
    }

    pub(super) fn has_reached_a_limit(&self) -> bool {
        !self.parser.reached().is_empty()
    }

    pub(super) fn bearings(&self) -> (Place, Bearings) {
        (self.at, self.parser.bearings())
    }

    /// Passes on what another scanner found.
    pub(super) fn relay(&mut self, events: impl Iterator<Item = Event>) {
        let mut facts = 0;
        for event in events {
            facts += usize::from(matches!(event, Event::Fact(_)));
            note_crash(&event, &mut self.crash_offsets);
            self.listener.accept(event);
        }
        self.note_unseen(facts);
    }

    /// Goes on from where that scanner stopped. That one is to `restart`.
    pub(super) fn take_over<M>(&mut self, ahead: &mut Scanner<M>) {
        self.parser.take_over(&mut ahead.parser);
        self.shortcuts.note_labels(self.parser.labels().learnt());
        (self.buffer, self.start, self.at) =
            (std::mem::take(&mut ahead.buffer), ahead.start, ahead.at);
        (self.dropped, self.has_cut) = (ahead.dropped, self.has_cut || ahead.has_cut);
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

#[inline]
pub fn semblance(
    piece: &[u8],
    head: Option<Semblance>,
    trigger: Option<usize>,
    weighs_any_digit: bool,
) -> Option<Semblance> {
    let exact_from = trigger.map(|at| if weighs_any_digit { 0 } else { at });
    let own = Semblance::of(piece, exact_from)?;
    Some(head.map_or(own, |head| own.and(head)))
}

/// The length of the bar that a message is glued onto. It is the last reading before that message.
fn leading_bar(piece: &[u8]) -> Option<usize> {
    let bar = memchr::memmem::find(piece, b"%|")?;
    let length = bar + memchr::memchr(b']', &piece[bar..])? + 1;
    (length < piece.len()).then_some(length)
}
