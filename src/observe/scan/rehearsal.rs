//! Parses a span before its turn, on the guess that no block is open where it starts. A wrong guess
//! wears off, since blocks end. So the rehearsal notes its bearings at cues along the way, and its
//! events count from the first cue at which the real scanner has the same.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use foldhash::HashSet;

use super::listener::{Audience, Listener};
use super::scanner::{LOOKBEHIND, Scanner};
use super::{STRIDE, count_lines, first_break};
use crate::limits;
use crate::model::Place;
use crate::observe::line::Labels;
use crate::observe::parse::{Bearings, Event, Gist};
use crate::source::Text;

/// Where no block is open, the first cue is met, so it comes soon.
const FIRST_STRIDE: usize = 4 << 10;
/// To bound memory, a span of very short lines is rehearsed only in part.
const MOST_EVENTS: usize = 1 << 15;
/// A failure holds as much memory as this many other events.
const WEIGHT_OF_A_FAILURE: usize = 12;
/// Past this backlog, a rehearsal would hold a copy of every open block, and seldom fall into step.
const LONGEST_BACKLOG: usize = 2000;

/// What a rehearsal needs to know of the text before it.
pub struct Script {
    labels: Labels,
    watched_shapes: HashSet<u64>,
}

/// One thread's own scanner, which keeps its short cuts from one rehearsal to the next.
pub struct Understudy(Scanner<Transcript>);

pub struct Rehearsal<'a> {
    scanner: &'a mut Scanner<Transcript>,
    stages: VecDeque<Stage>,
}

/// The text up to one cue.
struct Stage {
    events: Vec<Event>,
    end: u64,
    /// `None` where the guess may have left a mark that doesn't wear off.
    bearings: Option<(Place, Bearings)>,
    is_in_block: bool,
}

/// Keeps every event that the real listener could want.
#[derive(Default)]
struct Transcript {
    events: Vec<Event>,
    watched_shapes: HashSet<u64>,
    is_watching: bool,
}

impl Stage {
    fn weight(&self) -> usize {
        let weight = |event: &Event| match event {
            Event::Failure(_) => WEIGHT_OF_A_FAILURE,
            _ => 1,
        };
        self.events.iter().map(weight).sum()
    }
}

impl Transcript {
    #[inline]
    fn is_watched(&self, gist: &Gist) -> bool {
        self.is_watching
            && gist
                .shape()
                .is_some_and(|it| self.watched_shapes.contains(&it))
    }
}

impl Listener for Transcript {
    fn wants_every_line(&self) -> bool {
        true
    }

    #[inline]
    fn accept(&mut self, event: Event) {
        match &event {
            Event::Failure(_) => self.is_watching = true,
            Event::Chatter(chatter) => self.is_watching &= !self.is_watched(&chatter.gist),
            _ => {}
        }
        self.events.push(event);
    }

    #[inline]
    fn takes_unstamped(&self, gist: &Gist) -> bool {
        !self.is_watched(gist)
    }
}

impl Script {
    pub fn after(scanner: &Scanner<impl Audience>) -> Option<Self> {
        if scanner.backlog() > LONGEST_BACKLOG {
            return None;
        }
        Some(Self {
            watched_shapes: scanner.listener().watched_shapes()?,
            labels: scanner.labels().clone(),
        })
    }
}

impl Understudy {
    pub fn of(scanner: &Scanner<impl Listener>) -> Self {
        Self(scanner.afresh(Transcript::default()))
    }

    /// Rehearses as much of the span as there is time for. `line` is the one that it starts in.
    /// Gives `None` if no piece starts near there, or the text before it is gone.
    pub fn rehearse(
        &mut self,
        text: &Text,
        span: Range<u64>,
        line: u64,
        script: &Script,
        has_time: impl Fn() -> bool,
    ) -> io::Result<Option<Rehearsal<'_>>> {
        let from = span.start.saturating_sub(LOOKBEHIND as u64);
        let mut buffer = text.read(from..span.end.min(span.start + STRIDE as u64))?;
        let lookbehind = (span.start - from) as usize;
        let Some(length) = buffer.get(lookbehind..).and_then(first_break) else {
            return Ok(None);
        };
        let (scanner, before) = (&mut self.0, &buffer[..=lookbehind + length]);
        scanner.restart(&script.labels);
        scanner
            .listener_mut()
            .watched_shapes
            .clone_from(&script.watched_shapes);
        let line = line + count_lines(&before[lookbehind..]);
        scanner.jump(from + before.len() as u64, line, before);

        buffer.resize(STRIDE, 0);
        let (mut stages, mut size, mut events) = (VecDeque::new(), FIRST_STRIDE, 0);
        while scanner.end() < span.end && events < MOST_EVENTS && has_time() {
            let wanted = size.min((span.end - scanner.end()) as usize);
            if text.read_at(scanner.end(), &mut buffer[..wanted])? < wanted {
                break;
            }
            let stage = read_stage(scanner, &buffer[..wanted]);
            (size, events) = ((2 * size).min(STRIDE), events + stage.weight());
            stages.push_back(stage);
            if scanner.backlog() > LONGEST_BACKLOG {
                break;
            }
        }
        Ok(Some(Rehearsal { scanner, stages }))
    }
}

fn read_stage(scanner: &mut Scanner<Transcript>, bytes: &[u8]) -> Stage {
    // The real listener may hear this stage and none before it, and may have any number of facts.
    scanner.listener_mut().is_watching = true;
    scanner.note_unseen(limits::FACTS);
    scanner.push(bytes);
    let events = &mut scanner.listener_mut().events;
    let room = Vec::with_capacity(events.len() + events.len() / 8);
    Stage {
        events: std::mem::replace(events, room),
        end: scanner.end(),
        bearings: (!scanner.has_reached_a_limit()).then(|| scanner.bearings()),
        is_in_block: scanner.is_in_block(),
    }
}

impl Rehearsal<'_> {
    /// The offset that the real scanner is to read up to next.
    pub fn next_cue(&self) -> Option<u64> {
        self.stages.front().map(|stage| stage.end)
    }

    /// Drops all before that cue, and says whether the real scanner is in step there.
    pub fn pass_cue(&mut self, real: &Scanner<impl Listener>) -> bool {
        let stage = self.stages.pop_front();
        stage
            .is_some_and(|stage| stage.end == real.end() && stage.bearings == Some(real.bearings()))
    }

    /// Takes the real scanner to the rehearsal's end. Returns of how many bytes every line mattered.
    pub fn hand_over(self, real: &mut Scanner<impl Listener>) -> u64 {
        let (mut start, mut hot_bytes) = (real.end(), 0);
        for stage in self.stages {
            real.relay(stage.events.into_iter());
            if stage.is_in_block || real.listener().wants_every_line() {
                hot_bytes += stage.end - start;
            }
            start = stage.end;
        }
        real.take_over(self.scanner);
        hot_bytes
    }
}
