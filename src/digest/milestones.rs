//! What a run's story needs besides its errors: when the log began, its checkpoints, and its last
//! readings of memory. It must not know which run each belongs to.

use serde::{Deserialize, Serialize};

use crate::model::{Place, Time};
use crate::observe::line::{Quantity, read_measures};
use crate::observe::parse::{Checkpoint, Prelude};

/// Of the checkpoints between two errors, the last may be unfinished, so the one before is kept too.
const LATEST: usize = 2;
const MOST_CHECKPOINTS: usize = 512;
/// Two lines are about the same checkpoint if they have its step and are this close: every rank may
/// print a few. With no step, they must be closer.
const LINES_OF_ONE_STEP: u64 = 8_000;
const LINES_OF_ONE_SAVE: u64 = 8;
/// The last lines of a text that are searched for memory.
const LINES_FOR_MEMORY: usize = 256;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Milestones {
    /// The first stamp in the log's opening.
    pub first_stamp: Option<Time>,
    /// In log order: the last ones before each error, before the loss turned bad, and before the end.
    pub checkpoints: Vec<Checkpoint>,
    /// How many of them no later one replaces.
    pinned: usize,
    pub last_memory: Vec<MemoryReading>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct MemoryReading {
    pub at: Place,
    pub time: Option<Time>,
    pub rank: Option<u32>,
    pub name: String,
    /// Finite.
    pub value: f64,
    pub unit: String,
}

impl Milestones {
    pub fn note_opening(&mut self, stamp: Option<Time>) {
        self.first_stamp = self.first_stamp.or(stamp);
    }

    pub fn add_checkpoint(&mut self, new: Checkpoint) {
        let recent = &mut self.checkpoints[self.pinned..];
        let is_same = |last: &&mut Checkpoint| match last.step.zip(new.step) {
            Some((known, step)) => known == step && new.at.line <= last.at.line + LINES_OF_ONE_STEP,
            None => {
                new.at.line <= last.at.line + LINES_OF_ONE_SAVE && (new.is_done || !last.is_done)
            }
        };
        if let Some(last) = recent.last_mut().filter(is_same) {
            let is_first_done = new.is_done && !last.is_done;
            let names = [last.name.take(), new.name];
            let mut names = names.into_iter().flatten();
            *last = Checkpoint {
                name: if is_first_done {
                    names.next_back()
                } else {
                    names.next()
                },
                step: last.step.or(new.step),
                names_its_step: last.names_its_step || new.names_its_step,
                is_done: last.is_done || new.is_done,
                ..new
            };
            return;
        }
        if recent.len() == LATEST {
            self.checkpoints.remove(self.pinned);
        } else if self.checkpoints.len() == MOST_CHECKPOINTS {
            self.checkpoints.remove(0);
            self.pinned -= 1;
        }
        self.checkpoints.push(new);
    }

    /// Something has gone wrong, so the checkpoints up to here stay.
    pub fn pin(&mut self) {
        self.pinned = self.checkpoints.len();
    }
}

impl MemoryReading {
    /// In log order.
    pub fn last_in(text: &Prelude) -> Vec<Self> {
        let (mut readings, mut lines) = (Vec::new(), 0);
        text.find(|line| {
            let may_tell = Quantity::Memory.may_be_named_in(line.body);
            let measures = may_tell
                .then(|| read_measures(line.body))
                .into_iter()
                .flatten();
            let of_memory = measures.filter(|measure| {
                measure.value.is_finite() && Quantity::of(&measure.name) == Quantity::Memory
            });
            let writer = line.writer;
            readings.extend(of_memory.rev().map(|measure| {
                Self {
                    at: line.at,
                    time: line.time,
                    rank: writer
                        .rank
                        .or(writer.local_rank)
                        .or(writer.task)
                        .or_else(|| line.logged_rank()),
                    name: measure.name,
                    value: measure.value,
                    unit: measure.unit.to_owned(),
                }
            }));
            lines += 1;
            (lines.max(readings.len()) >= LINES_FOR_MEMORY).then_some(())
        });
        readings.reverse();
        readings
    }
}
