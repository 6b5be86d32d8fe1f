//! Builds digests from tables of observations, with no text to parse.

use std::ops::RangeInclusive;

use crate::digest::{Burst, Digest, LogDigest, Passage, Pulse, Remark, Tally, Testimony};
use crate::judge::judge;
use crate::model::{Diagnosis, Fate, LogLabel, Place, Progress, RankBasis, Role, Time};
use crate::observe::parse::{Chatter, Gist, Status, Tone, fingerprint};
use crate::testing::engine;

const TOTAL_STEPS: u64 = 1000;

#[derive(Clone)]
pub enum Seen {
    /// The lines that the program starts with.
    Banner,
    Launch,
    Steps(RangeInclusive<u64>),
    /// The same from one rank.
    StepsOf(u32, RangeInclusive<u64>),
    Loss(u64, f64),
    /// Lines that are all different.
    Lines(u64),
    Complaint(&'static str),
    Completion,
    Error(Fate, Role, Option<u32>, &'static str),
    /// The launcher reports that a rank exited with this status.
    Exit(u32, Status),
    /// What follows is stamped, from this many seconds after noon, and each step takes a second.
    Clock(u32),
}

#[derive(Default)]
struct Writer {
    log: LogDigest,
    /// All the text so far.
    passage: Passage,
    clock: Option<u32>,
}

impl Writer {
    fn write(&mut self, seen: &Seen) {
        match *seen {
            Seen::Banner => (1..=8).for_each(|shape| self.say("banner", shape, Tone::Plain)),
            Seen::Launch => {
                let at = self.next_line();
                self.log.last_launch = Some(at);
                if let Some(burst) = self.log.bursts.last_mut() {
                    burst.after.launch = Some(at);
                }
            }
            Seen::Steps(ref steps) => steps.clone().for_each(|step| self.step(None, step, 2.0)),
            Seen::StepsOf(rank, ref steps) => {
                steps
                    .clone()
                    .for_each(|step| self.step(Some(rank), step, 2.0));
            }
            Seen::Loss(step, loss) => self.step(None, step, loss),
            Seen::Lines(count) => {
                (0..count).for_each(|_| self.say("copied", 100 + self.log.end.line, Tone::Plain));
            }
            Seen::Complaint(text) => self.say(text, fingerprint(text), Tone::Complaint),
            Seen::Completion => {
                self.passage.completion = Some(self.hear(Gist::Completion, None).at)
            }
            Seen::Error(fate, role, rank, words) => self.fail(fate, role, rank, words, None),
            Seen::Exit(rank, status) => {
                self.fail(
                    Fate::Fatal,
                    Role::Vanished,
                    Some(rank),
                    "exited",
                    Some(status),
                );
            }
            Seen::Clock(second) => self.clock = Some(second),
        }
    }

    fn next_line(&mut self) -> Place {
        self.log.end.line += 1;
        self.log.end.offset += 100;
        self.log.end
    }

    fn time(&self) -> Option<Time> {
        let second = self.clock?;
        Time::new(3, 1, 12 + second / 3600, second / 60 % 60, second % 60)
    }

    fn hear(&mut self, gist: Gist, rank: Option<u32>) -> Chatter {
        let chatter = Chatter {
            gist,
            at: self.next_line(),
            time: self.time(),
            rank,
            is_from_task: false,
        };
        match self.log.bursts.last_mut() {
            Some(burst) => burst.after.note(&chatter, &self.log.opening),
            None if self.log.opening.is_open() => self.log.opening.note(&chatter),
            None => {}
        }
        self.passage.latest = chatter.time;
        chatter
    }

    fn remark(&mut self, chatter: &Chatter, text: &str, shape: u64, tone: Tone) {
        self.passage.remarks.push(Remark {
            at: chatter.at,
            text: text.to_owned(),
            rank: chatter.rank,
            time: chatter.time,
            tone,
            shape,
            followers: 0,
        });
    }

    fn say(&mut self, text: &str, shape: u64, tone: Tone) {
        let chatter = self.hear(Gist::Plain { shape }, None);
        let recent = self.passage.remarks.iter_mut().rev().take(100);
        recent.for_each(|remark| remark.followers += 1);
        self.remark(&chatter, text, shape, tone);
    }

    fn step(&mut self, rank: Option<u32>, step: u64, loss: f64) {
        let progress = Progress {
            step: Some(step),
            total: Some(TOTAL_STEPS),
            loss: Some(loss),
            is_training: true,
            ..Progress::default()
        };
        self.clock = self.clock.map(|second| second + 1);
        let chatter = self.hear(Gist::Step(progress.into()), rank);
        self.passage.steps.push(chatter.reading(progress));
        self.remark(&chatter, &format!("step {step}"), 0, Tone::Step);
    }

    fn fail(
        &mut self,
        fate: Fate,
        role: Role,
        rank: Option<u32>,
        words: &str,
        exit: Option<Status>,
    ) {
        let at = self.next_line();
        let mut error = Tally {
            count: 1,
            time: self.time(),
            exit,
            reporter: exit.and(Some((1, 2))),
            before: exit.map(|_| Box::new(self.passage.clone())),
            ..Tally::new(fingerprint(words), words, at, role, fate)
        };
        let ranks = rank.map(|rank| (RankBasis::Global, [rank].into_iter().collect()));
        error.ranks.note(&ranks);
        self.log.bursts.push(Burst {
            lead: self.passage.clone(),
            end: at,
            latest: error.time,
            errors: vec![error].into(),
            ..Burst::default()
        });
    }
}

pub fn testimony(number: u32, table: &[Seen]) -> Testimony {
    let mut writer = Writer::default();
    writer.log.end.log = number;
    table.iter().for_each(|seen| writer.write(seen));
    writer.log.tail = writer.passage;
    Testimony {
        label: LogLabel {
            name: format!("log {number}"),
            ..LogLabel::default()
        },
        log: writer.log.into(),
        ..Testimony::default()
    }
}

/// Judges a job with one table for each log.
pub fn verdict(logs: &[&[Seen]]) -> Diagnosis {
    let digests = (0..)
        .zip(logs)
        .map(|(number, table)| Digest::of(number, testimony(number, table)));
    judge(
        &digests.fold(Digest::default(), Digest::merge),
        &engine().knowledge,
        1,
    )
}

/// Judges a log that is being watched.
pub fn live_verdict(table: &[Seen], pulse: Pulse) -> Diagnosis {
    let mut watched = testimony(0, table);
    watched.pulse = Some(pulse);
    judge(&Digest::of(0, watched), &engine().knowledge, 1)
}
