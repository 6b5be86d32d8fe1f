//! Keeps one open block for each writer, so that interleaved ranks come apart. It must not know any
//! format.

use std::collections::VecDeque;

use nohash_hasher::IntMap;

use super::acquaintances::Acquaintances;
use super::chatter::{self, Chatter, Gist};
use super::event::Event;
use super::grammar::{Block, Context, Opened, Uptake};
use super::prelude::Prelude;
use super::trail::{Trail, Turn};
use super::triggers::Triggers;
use crate::limits::{self, Limit};
use crate::observe::line::{Familiar, Line};

/// Lines that a block may wait for its next one, plus a few for each other block that is open.
const PATIENCE: u64 = 200;
/// A failure keeps the text before it only while fewer than this many events wait, to bound memory.
const PRELUDES: usize = 256;

#[derive(Clone, Default)]
pub struct Blocks {
    open: IntMap<u64, Open>,
    /// The ranked writer that each channel heard last: bare lines may continue its block.
    last_ranked: IntMap<u64, u64>,
    /// Events leave in the order in which their blocks began.
    queue: VecDeque<Slot>,
    released: u64,
    lines: u64,
    next_sweep: u64,
    trail: Trail,
    pub context: Context,
    /// `None` where no short cut is taken.
    acquaintances: Option<Acquaintances>,
    /// Nobody listens for ordinary lines, unless this piece gives them cause.
    pub skips_chatter: bool,
    /// No line of this piece could hold a trigger, whatever its digits.
    pub has_no_trigger: bool,
}

#[derive(Clone)]
enum Slot {
    Open {
        offset: u64,
        trail: Trail,
    },
    Closed(Vec<Event>),
    /// The same for an ordinary line, without an allocation.
    Lone(Chatter),
}

#[derive(Clone)]
struct Open {
    block: Box<dyn Block>,
    slot: u64,
    last_fed: u64,
    prelude: Option<Prelude>,
}

impl Blocks {
    pub fn new(remembers: bool) -> Self {
        let mut blocks = Self::default();
        if remembers {
            blocks.acquaintances = Some(Acquaintances::default());
            blocks.context.facts = Some(Familiar::default());
            blocks.context.checkpoints = Some(Familiar::default());
        }
        blocks
    }

    pub fn restart(&mut self) {
        self.open.clear();
        self.last_ranked.clear();
        self.queue.clear();
        self.context.reached.clear();
    }

    pub fn rest(&mut self) {
        self.acquaintances.iter_mut().for_each(Acquaintances::rest);
        self.context.facts.iter_mut().for_each(Familiar::rest);
        self.context.checkpoints.iter_mut().for_each(Familiar::rest);
    }

    #[inline]
    pub fn is_any_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The open blocks, and all that waits behind them.
    pub fn backlog(&self) -> usize {
        self.queue.len()
    }

    pub fn oldest_open(&self) -> Option<u64> {
        match self.queue.front()? {
            Slot::Open { offset, .. } => Some(*offset),
            Slot::Closed(_) | Slot::Lone(_) => None,
        }
    }

    /// All that is kept here came of the turns since the oldest open block began, but for when the next
    /// sweep is due. `None` if no block is open, and so nothing is kept.
    pub fn bearings(&self) -> Option<[u64; 4]> {
        let &Slot::Open { offset, trail } = self.queue.front()? else {
            return None;
        };
        let open = self.open.keys().fold(0, |all, id| all ^ Trail::mark(*id));
        let turns = self.trail.since(trail);
        Some([offset, turns, open, self.next_sweep - self.lines])
    }

    pub fn finish(&mut self, emit: &mut impl FnMut(Event)) {
        // In order, so that the events of all don't wait in memory together.
        let mut open: Vec<_> = self
            .open
            .iter()
            .map(|(&id, open)| (open.slot, id))
            .collect();
        open.sort_unstable();
        for (_, id) in open {
            self.close(id);
            self.release(emit);
        }
        self.release(emit);
    }

    pub fn feed(&mut self, line: &Line, triggers: &Triggers, prelude: &impl Fn() -> Prelude) {
        let id = line.writer.id();
        if self.is_taken(line, id) {
            self.has_no_trigger = false;
            self.count_line();
        } else if !line.is_blank() {
            self.start(line, id, triggers, prelude);
            self.count_line();
        }
    }

    /// Reads a line that continues no block.
    #[inline(never)]
    fn start(&mut self, line: &Line, id: u64, triggers: &Triggers, prelude: &impl Fn() -> Prelude) {
        if line.writer.rank.is_some_and(|rank| rank > limits::RANK) {
            self.context.reached.insert(Limit::Rank);
        }
        let is_every_line_read = !self.skips_chatter || !self.open.is_empty();
        let known = self.acquaintances.as_mut().filter(|_| is_every_line_read);
        let known = known.and_then(|known| known.meet(line, triggers));
        let has_no_trigger = known.as_ref().is_some_and(|known| known.has_no_trigger);
        self.has_no_trigger &= has_no_trigger;
        let opened = match has_no_trigger {
            true => Opened::No,
            false => triggers.open(line, &mut self.context),
        };
        let mut events = std::mem::take(&mut self.context.events);
        let (trail, has_room) = (self.trail, self.queue.len() < PRELUDES);
        let prelude = || has_room.then(prelude);
        let is_eventful = !events.is_empty() || !matches!(opened, Opened::No);
        let turn = match is_eventful && !has_room {
            true => Turn::StartedInACrowd,
            false => Turn::Started,
        };
        self.trail.note(turn, line, id);
        if let Opened::Block(block) = opened {
            let prelude = prelude();
            self.close(id);
            if self.open.len() >= limits::OPEN_BLOCKS {
                self.close_quietest();
            }
            self.enqueue(events);
            let slot = self.released + self.queue.len() as u64;
            self.queue.push_back(Slot::Open {
                offset: line.at.offset,
                trail,
            });
            if self.open.is_empty() {
                (self.lines, self.next_sweep) = (0, PATIENCE);
            }
            self.open.insert(
                id,
                Open {
                    block,
                    slot,
                    last_fed: self.lines,
                    prelude,
                },
            );
            if line.writer.rank.is_some() {
                self.last_ranked.insert(line.writer.channel, id);
            }
        } else {
            attach_prelude(&mut events, prelude);
            let is_cause = |event: &Event| matches!(event, Event::BadLoss(_));
            if self.skips_chatter && self.queue.is_empty() && !events.iter().any(is_cause) {
                return self.enqueue(events);
            }
            let mut chatter = matches!(opened, Opened::No).then(|| match known {
                Some(known) => known.classify(line),
                None => chatter::classify(line),
            });
            let is_plain = chatter.as_ref().is_some_and(|it| it.gist.ignores_digits());
            let absorbed = self.open.get_mut(&id).is_some_and(|open| {
                self.trail.note(Turn::LeftOver, line, id);
                open.block.leftover(line, is_plain)
            });
            // A message has no terminator, so a line that it took may yet be the next run's first.
            if let Some(chatter) = chatter.as_mut().filter(|_| absorbed)
                && let Gist::Plain { shape } = chatter.gist
            {
                chatter.gist = Gist::Noise { shape: Some(shape) };
            }
            match chatter {
                Some(chatter) if events.is_empty() => self.queue.push_back(Slot::Lone(chatter)),
                _ => {
                    events.extend(chatter.map(Event::Chatter));
                    self.enqueue(events);
                }
            }
        }
    }

    /// Offers the line to its writer's block and, if it is bare, to the ranked one that it may continue.
    fn is_taken(&mut self, line: &Line, id: u64) -> bool {
        if self.open.is_empty() {
            return false;
        }
        if line.writer.rank.is_some() {
            return self.offer(id, line, Turn::Own);
        }
        let ranked = self.last_ranked.get(&line.writer.channel).copied();
        let last_fed = |id| self.open.get(&id).map(|open| open.last_fed);
        let ranked = ranked.filter(|&ranked| last_fed(ranked) >= last_fed(id));
        ranked.is_some_and(|ranked| self.offer(ranked, line, Turn::Bare))
            || (line.writer.task.is_some() && self.offer(0, line, Turn::Mislabelled))
            || self.offer(id, line, Turn::Own)
    }

    #[inline]
    fn offer(&mut self, id: u64, line: &Line, turn: Turn) -> bool {
        let Some(open) = self.open.get_mut(&id) else {
            return false;
        };
        self.trail.note(turn, line, id);
        let step = match turn {
            Turn::Bare => open.block.feed_bare(line, &mut self.context),
            Turn::Mislabelled => open.block.feed_mislabelled(line, &mut self.context),
            _ => open.block.feed(line, &mut self.context),
        };
        match step {
            Uptake::Taken if !line.is_blank() => open.last_fed = self.lines,
            Uptake::Taken | Uptake::Passed => {}
            Uptake::Last | Uptake::Ended => self.close(id),
        }
        matches!(step, Uptake::Taken | Uptake::Last)
    }

    #[inline]
    fn count_line(&mut self) {
        self.lines += 1;
        if self.lines >= self.next_sweep && !self.open.is_empty() {
            self.close_stale();
        }
    }

    fn close_stale(&mut self) {
        let patience = PATIENCE + 8 * self.open.len() as u64;
        let (now, backlog) = (self.lines, self.released + self.queue.len() as u64);
        // A block that never ends mustn't hold back all later events.
        self.close_where(|open| {
            now - open.last_fed >= patience || backlog - open.slot > 100 * patience
        });
        // Counted from a block's line and not from the last sweep, so that parsers that began at different
        // places fall into step.
        let quietest = self.open.values().map(|open| open.last_fed).min();
        let count = self.open.len() as u64;
        let period = PATIENCE / 2 + count;
        let first = quietest.unwrap_or(now) + PATIENCE + period / 2;
        let soonest = now + 1 + count / 2;
        self.next_sweep = first + soonest.saturating_sub(first).next_multiple_of(period);
    }

    /// Patience grows with the open blocks, so ever new writers would keep them all open.
    fn close_quietest(&mut self) {
        let mut last_fed: Vec<_> = self.open.values().map(|open| open.last_fed).collect();
        let eighth = last_fed.len() / 8;
        let (_, &mut newest_to_go, _) = last_fed.select_nth_unstable(eighth);
        self.close_where(|open| open.last_fed <= newest_to_go);
    }

    fn close_where(&mut self, is_over: impl Fn(&Open) -> bool) {
        let over: Vec<u64> = self
            .open
            .iter()
            .filter(|(_, open)| is_over(open))
            .map(|(&id, _)| id)
            .collect();
        over.into_iter().for_each(|id| self.close(id));
    }

    fn close(&mut self, id: u64) {
        let Some(open) = self.open.remove(&id) else {
            return;
        };
        open.block.finish(&mut self.context);
        let mut events = std::mem::take(&mut self.context.events);
        attach_prelude(&mut events, || open.prelude);
        self.queue[(open.slot - self.released) as usize] = Slot::Closed(events);
        if self.open.is_empty() {
            self.last_ranked.clear();
        }
    }

    fn enqueue(&mut self, events: Vec<Event>) {
        if !events.is_empty() {
            self.queue.push_back(Slot::Closed(events));
        }
    }

    #[inline]
    pub fn release(&mut self, emit: &mut impl FnMut(Event)) {
        while !matches!(self.queue.front(), None | Some(Slot::Open { .. })) {
            self.released += 1;
            match self.queue.pop_front() {
                Some(Slot::Closed(events)) => events.into_iter().for_each(&mut *emit),
                Some(Slot::Lone(chatter)) => emit(Event::Chatter(chatter)),
                _ => {}
            }
        }
    }
}

fn attach_prelude(events: &mut [Event], prelude: impl FnOnce() -> Option<Prelude>) {
    if let Some(Event::Failure(sighting)) = events
        .iter_mut()
        .find(|event| matches!(event, Event::Failure(_)))
    {
        sighting.prelude = prelude();
    }
}
