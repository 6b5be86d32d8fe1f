//! Makes a log's digest from its events, as they come.
//!
//! Invariant: unless `wants_every_line`, an ordinary line changes nothing here, so the prefilter may
//! skip it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use super::activity::Activity;
use super::burst::{Burst, Launcher, MOST_PIDS};
use super::collectives::Collectives;
use super::facts::{Facts, QuotedFacts};
use super::identity::{Identifier, Identity};
use super::log::LogDigest;
use super::milestones::MemoryReading;
use super::opening::Opening;
use super::passage::Passage;
use super::snapshots::Snapshots;
use super::tally::Tally;
use crate::limits::{self, Limit, Reached};
use crate::model::{Fate, RankBasis, Role};
use crate::observe::parse::{
    Chatter, Classifier, Event, Gist, Mention, Prelude, Reading, Sighting,
};
use crate::observe::scan::{Audience, Listener};
use crate::rules::Rules;
use crate::threads;
use crate::thresholds::{
    LINES_READ, LINES_READ_AFTER_MILD, STEPS, STEPS_READ, STEPS_READ_AFTER_MILD,
};

/// Up to this many bursts are all kept as they are.
const EXACT_BURSTS: usize = 64;
/// The latest always are.
const RECENT_BURSTS: usize = 16;

#[derive(Clone)]
pub struct Digester {
    identifier: Identifier,
    /// For reading the text before each burst, at the end.
    threads: usize,
    log: LogDigest,
    facts: Facts,
    snapshots: Snapshots,
    /// What the launcher and the watchdogs have said since the last error.
    notes: (Launcher, Collectives),
    kills: Kills,
    /// How many more steps and lines are read after the last error.
    wanted: (usize, u32),
    /// How many more lines are searched for a loss, while the last one was bad.
    lines_for_loss: u32,
    /// The position of the last error in its burst.
    last_error: Option<usize>,
    compact_at: usize,
}

/// The processes that a launcher or a scheduler has said it is killing.
#[derive(Clone, Default)]
struct Kills {
    pids: BTreeSet<u32>,
    is_of_all: bool,
}

impl Listener for Digester {
    #[inline]
    fn wants_every_line(&self) -> bool {
        self.is_reading_on() || self.log.opening.is_open() || self.lines_for_loss > 0
    }

    #[inline]
    fn takes_unstamped(&self, gist: &Gist) -> bool {
        let has_reopened = self
            .log
            .bursts
            .last()
            .is_some_and(|burst| burst.after.reopening.is_some());
        let could_reopen = || {
            gist.shape()
                .is_some_and(|it| self.log.opening.set_of(it) != 0)
        };
        !self.log.opening.is_open() && (has_reopened || !could_reopen())
    }

    #[inline]
    fn accept(&mut self, event: Event) {
        let (launcher, collectives) = &mut self.notes;
        match event {
            Event::Failure(sighting) => self.sight(*sighting),
            Event::Chatter(chatter) => self.hear(&chatter),
            Event::BadLoss(reading) => self.note_bad_loss(*reading),
            Event::Checkpoint(checkpoint) => self.log.milestones.add_checkpoint(*checkpoint),
            Event::Fact(fact) => {
                let since = self.log.bursts.last().map(|burst| burst.end);
                self.facts.add(fact, since, &mut self.log.reached);
            }
            Event::Launch(at) => {
                self.log.last_launch = Some(at);
                if let Some(burst) = self.log.bursts.last_mut() {
                    burst.after.launch.get_or_insert(at);
                }
                self.kills = Kills::default();
            }
            Event::Killing(Some(pid)) if self.kills.pids.len() < MOST_PIDS => {
                self.kills.pids.insert(pid);
                launcher.add_worker(pid);
                launcher.has_local_ranks = true;
            }
            Event::Killing(_) => self.kills.is_of_all = true,
            Event::Blamed(rank) => launcher.blamed.insert(rank),
            Event::Placed { rank, local_rank } => launcher.place(rank, local_rank),
            Event::Collective(collective) => collectives.note(*collective),
            Event::Snapshot(snapshot) => self.snapshots.add(*snapshot, &mut self.log.reached),
        }
    }
}

impl Audience for Digester {
    type Output = LogDigest;

    fn watched_shapes(&self) -> Option<HashSet<u64>> {
        let opening = &self.log.opening;
        (!opening.is_open()).then(|| opening.shapes().collect())
    }

    fn finish(mut self, tail: &Prelude, reached: Reached) -> LogDigest {
        if self
            .log
            .bursts
            .last()
            .is_some_and(|last| last.after.is_faint())
        {
            self.file_notes();
        }
        let mut log = self.log;
        let is_dumped = |at| self.snapshots.cover(at);
        let mut quoted = QuotedFacts::default();
        let recent = log.bursts.len().saturating_sub(RECENT_BURSTS);
        let bursts = log.bursts.iter_mut().enumerate();
        let telling = bursts.filter(|(position, burst)| *position >= recent || !burst.is_minor());
        threads::map_with(self.threads, telling.collect(), |classifier, (_, burst)| {
            let prelude = burst.errors.iter().find_map(|error| error.prelude.as_ref());
            let lead = prelude.map(|text| Passage::read(text, &log.opening, classifier, is_dumped));
            burst.lead = lead.unwrap_or_default();
            read_before_exits(burst, &log.opening, classifier);
        });
        for burst in &mut log.bursts {
            for error in burst.errors.iter() {
                quoted.read(error, &mut burst.facts);
            }
        }
        let mut of_earlier = Vec::new();
        for error in log.earlier.iter() {
            quoted.read(error, &mut of_earlier);
        }
        for fact in of_earlier {
            let (at, host) = (fact.at, fact.host.clone());
            self.facts.add(
                Mention {
                    fact: fact.into(),
                    at,
                    host,
                },
                None,
                &mut log.reached,
            );
        }
        log.facts = self.facts.into_vec();
        log.snapshots = self.snapshots.to_vec();
        log.tail = Passage::read(tail, &log.opening, &mut Classifier::default(), is_dumped);
        log.milestones.last_memory = MemoryReading::last_in(tail);
        log.end = tail.end();
        log.reached.extend(reached);
        log
    }
}

impl Digester {
    pub fn new(rules: Arc<Rules>, threads: usize) -> Self {
        Self {
            identifier: Identifier::new(rules),
            threads,
            log: LogDigest::default(),
            facts: Facts::default(),
            snapshots: Snapshots::default(),
            notes: Default::default(),
            kills: Kills::default(),
            wanted: (0, 0),
            lines_for_loss: 0,
            last_error: None,
            compact_at: EXACT_BURSTS,
        }
    }

    fn is_reading_on(&self) -> bool {
        self.wanted.0 > 0 && self.wanted.1 > 0
    }

    fn hear(&mut self, chatter: &Chatter) {
        if self.lines_for_loss > 0 {
            self.lines_for_loss -= 1;
            if let Gist::Step(progress) = &chatter.gist
                && progress.is_training
                && progress.loss.is_some_and(f64::is_finite)
            {
                self.log.bad_losses = None;
                self.lines_for_loss = 0;
            }
        }
        let is_reading_on = self.is_reading_on();
        if let Some(burst) = self.log.bursts.last_mut().filter(|_| is_reading_on) {
            let (after, (steps, lines)) = (&mut burst.after, &mut self.wanted);
            let steps_before = after.steps.len();
            after.note(chatter, &self.log.opening);
            *steps -= after.steps.len() - steps_before;
            *lines -= 1;
            if *steps == 0 || *lines == 0 {
                after.unread_from = Some(chatter.at);
                self.wanted = (0, 0);
            }
        }
        if self.log.opening.is_open() {
            self.log.milestones.note_opening(chatter.time);
            self.log.opening.note(chatter);
            // The opening's own lines have not come again.
            if let Some(burst) = self.log.bursts.last_mut() {
                burst.after.opening_again = 0;
            }
        }
    }

    fn note_bad_loss(&mut self, reading: Reading) {
        if self.log.bad_losses.is_none() {
            self.log.milestones.pin();
        }
        let first = self.log.bad_losses.map_or(reading, |(first, _)| first);
        self.log.bad_losses = Some((first, reading));
        self.lines_for_loss = LINES_READ;
    }

    fn sight(&mut self, mut sighting: Sighting) {
        let mut identity = self.identifier.identify(&sighting);
        if let Some(error) = self.owner_of_stack(&sighting, &identity) {
            return error.add_stacks(sighting, identity.link);
        }
        if self.starts_a_burst(&sighting, &identity) {
            self.open_burst();
        }
        if let Some(status) = sighting.exit {
            let is_named = sighting
                .pid
                .is_some_and(|pid| self.kills.pids.contains(&pid));
            identity.name_exit(
                status,
                status.is_kill() && (self.kills.is_of_all || is_named),
            );
            self.note_worker(&sighting);
        }
        if identity.is_from_scheduler(&sighting) {
            // Whichever task relays the scheduler's words is no culprit.
            sighting.ranks = None;
            sighting.host = None;
            self.kills.is_of_all = true;
        }
        let looks_final = sighting.fate >= Fate::Uncaught && identity.role != Role::Harmless;
        let (steps, lines) = match looks_final {
            true => (STEPS_READ, LINES_READ),
            false => (STEPS_READ_AFTER_MILD, LINES_READ_AFTER_MILD),
        };
        self.wanted = (self.wanted.0.max(steps), self.wanted.1.max(lines));
        if sighting.fate >= Fate::Caught && identity.role != Role::Harmless {
            self.log.opening.close();
        }
        self.file_notes();
        let burst = self.log.bursts.last_mut().expect("a burst was opened");
        burst.end = burst.end.max(sighting.links[identity.link].at);
        burst.latest = sighting.time.or(burst.latest);
        self.last_error = burst.errors.add(sighting, &identity, &mut self.log.reached);
    }

    /// A stack with no message of its own belongs to the error just before it.
    fn owner_of_stack(&mut self, sighting: &Sighting, identity: &Identity) -> Option<&mut Tally> {
        let has_message = !sighting.links[identity.link].headline.is_empty();
        let burst = self.log.bursts.last_mut().filter(|_| !has_message)?;
        let is_near = burst.after.is_faint() && burst.after.unread_from.is_none();
        let error = burst.errors.get_mut(self.last_error?)?;
        let is_fragment = sighting.fate == Fate::Hint
            || sighting.copies > 1
            || error.stacks().any(|stack| stack.partial);
        (is_near && is_fragment && error.role < Role::Wrapper).then_some(error)
    }

    fn starts_a_burst(&self, sighting: &Sighting, identity: &Identity) -> bool {
        let Some(burst) = self.log.bursts.last() else {
            return true;
        };
        // Only a new process can have something to say once its launcher has reported the last.
        let is_news = sighting.exit.is_none() && identity.role < Role::Wrapper;
        let last = self
            .last_error
            .and_then(|position| burst.errors.get(position));
        let is_reported = last.is_some_and(Tally::is_launchers_report);
        burst.after.is_notable() || (is_news && is_reported)
    }

    fn open_burst(&mut self) {
        let last = self.log.bursts.last();
        if last.is_some_and(|last| !last.after.is_faint()) {
            self.kills.is_of_all = false;
        }
        if self.log.bursts.len() >= self.compact_at {
            compact(&mut self.log);
            self.compact_at = self.log.bursts.len() + EXACT_BURSTS - RECENT_BURSTS;
        }
        self.log.milestones.pin();
        self.log.bursts.push(Burst::default());
    }

    fn note_worker(&mut self, sighting: &Sighting) {
        let launcher = &mut self.notes.0;
        if let Some((basis, _)) = sighting.ranks {
            launcher.has_local_ranks |= basis == RankBasis::Local;
            if let Some(pid) = sighting.pid.filter(|_| basis != RankBasis::Task) {
                launcher.add_worker(pid);
            }
        }
    }

    fn file_notes(&mut self) {
        if let Some(burst) = self.log.bursts.last_mut() {
            let (launcher, collectives) = std::mem::take(&mut self.notes);
            burst.launcher.merge(launcher);
            burst.collectives.merge(collectives);
        }
    }
}

fn read_before_exits(burst: &mut Burst, opening: &Opening, classifier: &mut Classifier) {
    let explains =
        |error: &Tally| error.looks_final() && error.exit.is_none() && error.role <= Role::Own;
    if !burst.errors.iter().any(explains) {
        let is_bare = |error: &&mut Tally| error.exit.is_some() || error.role == Role::Wrapper;
        for error in burst.errors.iter_mut().filter(is_bare) {
            let before = error
                .prelude
                .as_ref()
                .map(|text| Passage::read(text, opening, classifier, |_| false));
            error.before = before.map(Box::new);
        }
    }
}

/// Makes room among the older bursts, by the steps that lose least: it joins those with next to
/// nothing between them, folds away errors that work followed, and only then drops the oldest.
fn compact(log: &mut LogDigest) {
    let recent = log.bursts.split_off(log.bursts.len() - RECENT_BURSTS);
    let mut joined: Vec<Burst> = Vec::new();
    for burst in std::mem::take(&mut log.bursts) {
        match joined.last_mut() {
            Some(last) if are_close(last, &burst) => last.absorb(burst, &mut log.reached),
            _ => joined.push(burst),
        }
    }
    let mut surplus = joined.len().saturating_sub(limits::INCIDENTS);
    for burst in joined {
        let is_mild =
            !burst.looks_final() && !burst.after.is_faint() && !holds_a_start(&burst.after);
        let is_spare = surplus > 0 && is_worked_past(&burst);
        if is_mild || is_spare {
            surplus = surplus.saturating_sub(1);
            fold(burst, log);
        } else {
            log.bursts.push(burst);
        }
    }
    if surplus > 0 {
        let dropped = log.bursts.drain(..surplus);
        log.dropped_bursts += dropped.filter(Burst::looks_final).count();
        log.reached.insert(Limit::Incidents);
    }
    log.bursts.extend(recent);
}

fn are_close(first: &Burst, second: &Burst) -> bool {
    let could_hide_a_run = first.looks_final() && first.after.may_hold_a_start();
    first.after.is_faint() && !could_hide_a_run && (first.looks_final() || !second.looks_final())
}

/// The first line alone may be a heartbeat, or the first of a loop's.
fn holds_a_start(activity: &Activity) -> bool {
    activity.launch.is_some() || activity.opening_again.count_ones() > 1
}

fn is_worked_past(burst: &Burst) -> bool {
    let has_exit = burst.errors.iter().any(|error| error.fate == Fate::Fatal);
    !has_exit && burst.after.steps.len() >= STEPS && !holds_a_start(&burst.after)
}

fn fold(burst: Burst, log: &mut LogDigest) {
    if let Some(before) = log.bursts.last_mut() {
        before.after.extend(&burst.after);
    }
    for error in Vec::from(burst.errors) {
        let error = Tally {
            prelude: None,
            ..error
        };
        log.earlier.merge(error, &mut log.reached);
    }
}
