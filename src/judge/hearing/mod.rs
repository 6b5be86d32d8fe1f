//! Hears all of a job's sources at once: lines their runs up, settles what one log alone can't, and
//! says how the job stands.

mod conclusion;
mod speakers;
mod standing;

use std::collections::BTreeMap;

use super::episode::{Episode, Gravity};
use super::facts::JobFacts;
use super::knowledge::Knowledge;
use super::runs::{self, Runs};
use super::scheduler::SchedulersWord;
use super::{ending, hang, last_words};
use crate::digest::{Activity, Digest, Passage, Tallies, Testimony};
use crate::limits::Reached;
use crate::model::{Diagnosis, Ending, Fact, Place, Time};
use crate::thresholds::LATER_SECONDS;

/// One source, and what has been made of it alone.
struct Witness<'a> {
    number: u32,
    testimony: &'a Testimony,
    ending: Ending,
    /// Where its last failed run ends.
    restart: Option<Place>,
    /// What follows the errors that it ends with.
    after_errors: Option<Activity>,
    /// The job's run that its end is of.
    run: usize,
}

struct Hearing<'a> {
    knowledge: &'a Knowledge,
    threads: usize,
    scheduler: Option<SchedulersWord<'a>>,
    /// In the order of their names.
    witnesses: Vec<Witness<'a>>,
    episodes: BTreeMap<usize, Episode<'a>>,
    last_run: usize,
    handled: Tallies,
    facts: JobFacts,
    is_thread: bool,
    reached: Reached,
}

pub fn judge(digest: &Digest, knowledge: &Knowledge, threads: usize) -> Diagnosis {
    let mut testimonies: Vec<_> = digest.testimonies().collect();
    testimonies.sort_by_key(|(_, testimony)| &testimony.label.name);
    let logs = testimonies.into_iter().map(|(number, testimony)| {
        (
            number,
            testimony,
            runs::split(&testimony.log, &knowledge.rules),
        )
    });
    let mut logs: Vec<_> = logs.collect();
    let scheduler = SchedulersWord::in_digest(digest);
    if let Some(scheduler) = scheduler {
        for (_, testimony, runs) in &mut logs {
            scheduler.close_earlier_attempt(&testimony.label, runs);
        }
    }
    let last_runs = logs
        .iter()
        .map(|(_, testimony, runs)| runs.last_run().max(testimony.label.attempt.unwrap_or(0)));
    let mut hearing = Hearing {
        knowledge,
        threads,
        witnesses: Vec::new(),
        episodes: BTreeMap::new(),
        scheduler,
        last_run: last_runs
            .chain(scheduler.map(SchedulersWord::last_attempt))
            .max()
            .unwrap_or(0),
        handled: Tallies::default(),
        facts: JobFacts::default(),
        is_thread: false,
        reached: Reached::default(),
    };
    for (number, testimony, runs) in logs {
        hearing.hear(number, testimony, runs);
    }
    hearing.settle_last_run();
    if scheduler.is_none_or(SchedulersWord::leaves_the_end_open) {
        hearing.hear_last_words();
    }
    hearing.hear_scheduler();
    let mut diagnosis = hearing.conclude();
    hang::weigh_dumps(&mut diagnosis, digest, knowledge);
    diagnosis.timelines = super::timeline::tell(digest, &diagnosis, threads);
    diagnosis
}

impl Witness<'_> {
    fn tail(&self) -> &Passage {
        &self.testimony.log.tail
    }

    /// The rank that wrote it, by its name.
    fn writer(&self) -> Option<u32> {
        self.testimony.label.rank.map(|(_, rank)| rank)
    }

    fn last_worked(&self) -> Option<Time> {
        self.tail().training_steps().next_back()?.time
    }
}

impl<'a> Hearing<'a> {
    fn hear(&mut self, number: u32, testimony: &'a Testimony, mut runs: Runs<'a>) {
        let (label, log) = (&testimony.label, &testimony.log);
        // Logs end together, so their runs line up from the last one backward.
        let behind = self.last_run - runs.last_run();
        let shift = label.attempt.map_or(behind, |attempt| attempt.min(behind));
        let host = || label.host.as_deref().map(Into::into);
        let mut add_fact = |fact: &Fact, at: Place, run: usize| {
            self.facts.add(Fact {
                run: run + shift,
                at,
                host: fact.host.clone().or_else(host),
                ..fact.clone()
            });
        };
        for sighted in &log.facts {
            for &at in std::iter::once(&sighted.fact.at).chain(&sighted.again) {
                add_fact(&sighted.fact, at, runs.run_at(at));
            }
        }
        for fact in &runs.facts {
            add_fact(fact, fact.at, runs.run_at(fact.at));
        }
        let (restart, run) = (runs.restart(), runs.last_run() + shift);
        let (last, after_errors) = runs.last.take().unzip();
        let episodes: Vec<_> = (runs.unlisted..)
            .zip(runs.failed.into_iter().chain(last))
            .collect();
        for (run, episode) in &episodes {
            episode
                .facts
                .iter()
                .for_each(|fact| add_fact(fact, fact.at, *run));
        }
        for (run, mut episode) in episodes {
            for error in episode.errors.iter_mut() {
                error.assume(label.rank, label.host.as_deref());
            }
            self.add_episode(run + shift, episode);
        }
        for mut error in Vec::from(runs.handled) {
            error.assume(label.rank, label.host.as_deref());
            self.handled.merge(error, &mut self.reached);
        }
        self.is_thread |= runs.is_thread;
        self.reached.extend(runs.reached.iter().chain(&log.reached));
        self.witnesses.push(Witness {
            number,
            testimony,
            ending: ending::of(log, restart),
            restart,
            after_errors,
            run,
        });
    }

    fn add_episode(&mut self, run: usize, episode: Episode<'a>) {
        match self.episodes.get_mut(&run) {
            Some(known) => known.merge(episode, &mut self.reached),
            None => drop(self.episodes.insert(run, episode)),
        }
    }

    /// One log's last errors may have been survived, or followed by a new run, as another log shows.
    fn settle_last_run(&mut self) {
        let Some(episode) = self.episodes.get(&self.last_run) else {
            return;
        };
        let is_later = |time: Time| {
            episode
                .latest
                .is_some_and(|failed| time.since(failed) > LATER_SECONDS)
        };
        let bystanders = || {
            let has_no_part = |witness: &&Witness| {
                episode
                    .that_matter()
                    .all(|error| error.at.log != witness.number)
            };
            self.witnesses.iter().filter(has_no_part)
        };
        let has_finished = bystanders().any(|witness| witness.ending == Ending::Finished);
        let mut workers =
            bystanders().filter(|witness| witness.last_worked().is_some_and(is_later));
        let is_survived = match episode.gravity {
            Gravity::Minor => true,
            Gravity::Logged => has_finished || workers.next().is_some(),
            _ => {
                // Another rank's steps prove nothing, and a clock in another zone is not later.
                let is_restart = |witness: &Witness| {
                    let is_same_writer = witness
                        .writer()
                        .is_none_or(|rank| episode.ranks().contains(rank));
                    is_same_writer && has_steps_on_both_sides(witness.tail(), episode.latest)
                };
                self.last_run += usize::from(workers.any(is_restart));
                false
            }
        };
        if is_survived && let Some(episode) = self.episodes.remove(&self.last_run) {
            self.excuse(episode);
        }
    }

    fn hear_scheduler(&mut self) {
        let Some(scheduler) = self.scheduler else {
            return;
        };
        let end = |witness: &Witness<'a>| {
            let Testimony { label, log, .. } = witness.testimony;
            (witness.run, label, &log.tail)
        };
        let tails: Vec<_> = self.witnesses.iter().map(end).collect();
        let (rules, reached) = (&self.knowledge.rules, &mut self.reached);
        scheduler.add_deaths(&mut self.episodes, self.last_run, &tails, rules, reached);
    }

    fn excuse(&mut self, episode: Episode) {
        for error in Vec::from(episode.errors) {
            self.handled.merge(error, &mut self.reached);
        }
    }

    /// Where nothing has failed or finished, a log may still end on a complaint that no rule knows.
    fn hear_last_words(&mut self) {
        let is_settled =
            |witness: &Witness| witness.ending == Ending::Finished || witness.testimony.is_alive();
        if self.episodes.contains_key(&self.last_run) || self.witnesses.iter().any(is_settled) {
            return;
        }
        let rules = &self.knowledge.rules;
        let mut episodes = Vec::new();
        for witness in &self.witnesses {
            let log = &witness.testimony.log;
            let known = log
                .bursts
                .iter()
                .rfind(|burst| !burst.is_minor())
                .map(|burst| burst.end);
            let Some(remark) = last_words::complaint(&log.tail, known, rules) else {
                continue;
            };
            // Without clocks, another log's steps may all be later.
            let is_after = |other: &Witness| match other.last_worked().zip(remark.time) {
                Some((worked, time)) => worked.since(time) <= LATER_SECONDS,
                None => {
                    other.number == witness.number || other.tail().training_steps().next().is_none()
                }
            };
            let mut error = last_words::as_error(remark, rules);
            let is_survived = self
                .handled
                .iter()
                .any(|known| known.message.contains(&error.headline));
            if self.witnesses.iter().all(is_after) && !is_survived {
                let label = &witness.testimony.label;
                error.assume(label.rank, label.host.as_deref());
                episodes.push(Episode {
                    errors: vec![error].into(),
                    gravity: Gravity::Logged,
                    leads: vec![&log.tail],
                    end: remark.at,
                    latest: remark.time,
                    is_guess: true,
                    ..Episode::default()
                });
            }
        }
        for episode in episodes {
            self.add_episode(self.last_run, episode);
        }
    }
}

/// Whether a log's clock can be trusted to be the failure's: its steps are stamped close to it or before
/// it, or else they end at no whole number of hours from it, as a dying job's in another zone would.
fn has_steps_on_both_sides(passage: &Passage, failed: Option<Time>) -> bool {
    const HOUR: i64 = 3600;
    let offsets = passage
        .training_steps()
        .filter_map(|reading| Some(reading.time?.since(failed?)));
    let offsets: Vec<i64> = offsets.collect();
    let is_whole_hours =
        |offset: &i64| (offset + 2 * LATER_SECONDS).rem_euclid(HOUR) < 3 * LATER_SECONDS;
    offsets.first().is_some_and(|first| *first <= LATER_SECONDS)
        || !offsets.last().is_some_and(is_whole_hours)
}
