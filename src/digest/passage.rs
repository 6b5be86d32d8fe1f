//! What the ordinary lines just before a burst, or before the end of a log, show. These are read
//! whether or not they hold a trigger.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::opening::Opening;
use crate::model::{Place, Ranks, Time};
use crate::observe::line::Line;
use crate::observe::parse::{Chatter, Classifier, Gist, Prelude, Reading, Tone};
use crate::text::shorten_middle;
use crate::thresholds::{LAST_WORDS, ROUTINE_LINES};

/// The log's last lines that are kept, whoever wrote them.
const REMARKS: usize = 16;
/// Ranks whose own last lines are kept besides.
const SPEAKERS: usize = 32;
const REMARK_CHARS: usize = 1_000;
/// One reading is kept for this many bytes of text at most.
const BYTES_PER_READING: usize = 128;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Passage {
    /// The last readings of progress, oldest first.
    pub steps: Vec<Reading>,
    /// The last lines, and each rank's, oldest first. Of several of one shape, only the last is here.
    pub remarks: Vec<Remark>,
    /// The last line that says that training ran to its end.
    pub completion: Option<Place>,
    /// The set of the log's opening lines that came again after the last step or completion.
    pub opening_again: u64,
    /// The shapes of line that recur.
    pub routine: Vec<u64>,
    pub ranks: Ranks,
    pub latest: Option<Time>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Remark {
    pub at: Place,
    /// Without any prefix.
    pub text: String,
    pub rank: Option<u32>,
    pub time: Option<Time>,
    pub tone: Tone,
    pub shape: u64,
    /// How many plain lines follow it.
    pub followers: usize,
}

/// Builds a passage from its lines, the last one first.
#[derive(Default)]
struct Backward {
    passage: Passage,
    most_steps: usize,
    plain_lines: usize,
    shapes: BTreeMap<u64, u32>,
    speakers: BTreeMap<u32, usize>,
}

impl Passage {
    pub fn read(
        text: &Prelude,
        opening: &Opening,
        classifier: &mut Classifier,
        is_left_out: impl Fn(Place) -> bool,
    ) -> Self {
        let mut backward = Backward {
            most_steps: (text.len() / BYTES_PER_READING).max(64),
            ..Backward::default()
        };
        text.find(|line| {
            if !is_left_out(line.at) {
                backward.note(line, classifier.classify(line), opening);
            }
            (backward.passage.steps.len() >= backward.most_steps).then_some(())
        });
        let mut passage = backward.passage;
        passage.steps.reverse();
        passage.remarks.reverse();
        let recurring = backward
            .shapes
            .into_iter()
            .filter(|&(_, count)| count >= ROUTINE_LINES);
        passage.routine = recurring.map(|(shape, _)| shape).collect();
        passage
    }

    pub fn is_empty(&self) -> bool {
        self.remarks.is_empty()
    }

    pub fn training_steps(&self) -> impl DoubleEndedIterator<Item = &Reading> {
        self.steps
            .iter()
            .filter(|reading| reading.progress.is_training)
    }
}

impl Backward {
    fn note(&mut self, line: &Line, chatter: Chatter, opening: &Opening) {
        let passage = &mut self.passage;
        passage.latest = passage.latest.or(line.time);
        if let Some(rank) = line.writer.rank {
            passage.ranks.insert(rank);
        }
        self.keep_remark(line, &chatter);
        let passage = &mut self.passage;
        match chatter.gist {
            Gist::Step(ref progress) => passage.steps.push(chatter.reading(**progress)),
            Gist::Completion => passage.completion = passage.completion.or(Some(line.at)),
            Gist::Plain { shape } => {
                let is_last = passage.completion.is_none()
                    && passage.training_steps().next().is_none()
                    && passage
                        .remarks
                        .iter()
                        .all(|later| later.tone != Tone::Farewell);
                if is_last && line.at > opening.end {
                    passage.opening_again |= opening.set_of(shape);
                }
                self.plain_lines += 1;
                *self.shapes.entry(shape).or_default() += 1;
            }
            Gist::Talk | Gist::Noise { .. } => {}
        }
    }

    fn keep_remark(&mut self, line: &Line, chatter: &Chatter) {
        let remarks = &mut self.passage.remarks;
        let is_wanted_of = |rank| match self.speakers.get(&rank) {
            Some(&kept) => kept < LAST_WORDS,
            None => self.speakers.len() < SPEAKERS,
        };
        let is_wanted = remarks.len() < REMARKS || chatter.rank.is_some_and(is_wanted_of);
        if !is_wanted || !line.body.contains(char::is_alphanumeric) {
            return;
        }
        let shape = crate::observe::parse::line_shape(line.body);
        if let Some(rank) = chatter.rank {
            *self.speakers.entry(rank).or_default() += 1;
        }
        let is_known = |known: &Remark| known.shape == shape && known.rank == chatter.rank;
        if !remarks.iter().any(is_known) {
            remarks.push(Remark {
                at: line.at,
                text: shorten_middle(line.body.trim(), REMARK_CHARS).into_owned(),
                rank: chatter.rank,
                time: line.time,
                tone: Tone::of(line, &chatter.gist),
                shape,
                followers: self.plain_lines,
            });
        }
    }
}
