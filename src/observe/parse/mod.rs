//! Turns the pieces of a log into events.
//!
//! Invariant: while no block is open, a line without a trigger changes no state here. That is what
//! lets the prefilter skip it.

mod acquaintances;
mod bad_loss;
mod blocks;
mod chatter;
mod checkpoint;
mod dump;
mod event;
pub mod facts;
mod formats;
mod grammar;
mod launcher;
mod native;
mod nccl;
mod nccl2;
mod prelude;
mod python;
mod signal;
mod snapshot;
mod tone;
mod trail;
mod triggers;

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use blocks::Blocks;
pub use chatter::{Chatter, Classifier, Gist, Reading, fingerprint, line_shape};
pub use event::*;
pub use prelude::Prelude;
pub use signal::Status;
pub use snapshot::{Process, Snapshot, ThreadStack};
pub use tone::Tone;
pub use triggers::{LineRules, Triggers};

use crate::limits::Reached;
use crate::observe::line::{Cleaner, Labels, Piece};

#[derive(Clone)]
pub struct Parser {
    triggers: Arc<Triggers>,
    cleaner: Cleaner,
    blocks: Blocks,
}

/// Two parsers that have the same at one place in a log give the same events from there on, wherever
/// each of them began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bearings(u64);

impl Parser {
    pub fn new(triggers: Arc<Triggers>, cleaner: Cleaner) -> Self {
        Self {
            triggers,
            blocks: Blocks::new(cleaner.remembers()),
            cleaner,
        }
    }

    /// One for the same log that has read nothing.
    pub fn afresh(&self) -> Self {
        Self::new(self.triggers.clone(), Cleaner::remembering())
    }

    /// Forgets all of the text so far but what only makes it faster, and knows these labels.
    pub fn restart(&mut self, labels: &Labels) {
        self.cleaner.restart(labels);
        self.blocks.restart();
    }

    pub fn bearings(&self) -> Bearings {
        let open = self.blocks.bearings();
        let unfinished = open.map(|_| self.cleaner.unfinished());
        Bearings(FixedState::default().hash_one((self.labels().learnt(), open, unfinished)))
    }

    /// Goes on from where a parser stopped that had the same bearings. That one is to `restart`.
    pub fn take_over(&mut self, ahead: &mut Self) {
        std::mem::swap(self, ahead);
        self.blocks.context.reached.extend(ahead.reached());
    }

    #[inline]
    pub fn labels(&self) -> &Labels {
        self.cleaner.labels()
    }

    /// Frees what only makes it faster.
    pub fn rest(&mut self) {
        self.blocks.rest();
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.blocks.is_any_open()
    }

    pub fn backlog(&self) -> usize {
        self.blocks.backlog()
    }

    /// Where the oldest open block starts.
    pub fn oldest_open(&self) -> Option<u64> {
        self.blocks.oldest_open()
    }

    pub fn reached(&self) -> &Reached {
        &self.blocks.context.reached
    }

    /// `prelude` keeps the text before the piece. Returns true only if no piece that differs from it
    /// in its digits alone holds a trigger.
    pub fn feed(
        &mut self,
        piece: &Piece,
        wants_chatter: bool,
        prelude: &impl Fn() -> Prelude,
        emit: &mut impl FnMut(Event),
    ) -> bool {
        let busy = self.is_busy();
        self.blocks.skips_chatter = !wants_chatter;
        self.blocks.has_no_trigger = true;
        self.cleaner.clean(piece, busy, &mut |line| {
            self.blocks.feed(line, &self.triggers, prelude)
        });
        self.blocks.release(emit);
        self.blocks.has_no_trigger
    }

    /// Ends every open block, as the end of the log does.
    pub fn finish(&mut self, emit: &mut impl FnMut(Event)) {
        self.blocks.finish(emit);
    }
}
