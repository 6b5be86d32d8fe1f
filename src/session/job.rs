//! One job's logs while they are read, and their diagnosis at any moment.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::afar;
use super::dumps::Dumps;
use super::engine::{ENDING_BYTES, Engine, digest_of};
use super::reader::LogReader;
use super::stacks::StackTaker;
use super::view::LogView;
use super::watch::Watch;
use crate::digest::{Digest, Dump, Pulse, Testimony};
use crate::judge::judge;
use crate::model::Diagnosis;
use crate::source::{Bus, Flow, Job, Log, Options};

/// Archives and remote files that are read at once from one machine, where they have an end.
const STREAMS_AT_ONCE: usize = 4;
/// A first verdict comes from this much of the end of a large log.
const PREVIEW_BYTES: u64 = 1 << 20;
/// A job with more logs than this has less of each one's end read, down to an eighth.
const LOGS_READ_DEEPLY: u64 = 64;
/// No events arrive on NFS or Lustre, so followed files are looked at this often regardless.
const POLL: Duration = Duration::from_millis(200);

/// After a scheduler has reported a job's end, for its last lines to reach the files.
const AFTER_THE_JOB: Duration = Duration::from_secs(1);

pub struct Session {
    /// Since when nothing has arrived, once the scheduler has reported the job's end.
    quiet_since: Option<Instant>,
    engine: Engine,
    options: Options,
    readers: Vec<LogReader>,
    /// The first reader that hasn't ended.
    unfinished: usize,
    /// The first reader that its own machine hasn't been asked to scan.
    unasked: usize,
    watch: Option<(Watch, mpsc::Receiver<Log>)>,
    /// What the caller knows of the job's process, which outranks the logs' growth.
    is_alive: Option<bool>,
    dumps: Dumps,
    stack_taker: StackTaker,
}

impl Session {
    pub fn new(logs: Vec<Log>, engine: Engine, options: Options) -> Self {
        let mut session = Self {
            engine,
            options,
            readers: Vec::new(),
            unfinished: 0,
            unasked: 0,
            watch: None,
            is_alive: None,
            dumps: Dumps::default(),
            stack_taker: StackTaker::default(),
            quiet_since: None,
        };
        logs.into_iter().for_each(|log| _ = session.add(log));
        session
    }

    /// Opens a job's files after any `piped` logs, and watches them if they are followed.
    pub fn open(job: &Job, mut piped: Vec<Log>, engine: Engine, options: Options) -> Result<Self> {
        let pipes = piped.len();
        piped.extend(job.open(&options)?);
        let watch = options.follow.then(|| Watch::start(job.clone(), &options));
        let mut session = Self::new(piped, engine, options);
        session.watch = watch;
        session.stack_taker.quarry = job.quarry.clone();
        for reader in &mut session.readers[..pipes] {
            reader.is_piped = true;
        }
        Ok(session)
    }

    fn add(&mut self, log: Log) -> &mut LogReader {
        let number = self.engine.first_log + self.readers.len();
        self.readers.push(LogReader::new(log, number, &self.engine));
        self.readers.last_mut().expect("one was just added")
    }

    pub fn bus(&self) -> Arc<Bus> {
        self.options.bus.clone()
    }

    pub fn logs(&self) -> impl Iterator<Item = &Log> {
        self.readers.iter().map(|reader| &reader.log)
    }

    pub(super) fn openings(&self) -> impl Iterator<Item = &[u8]> {
        self.readers.iter().filter_map(|it| it.opening.as_deref())
    }

    pub fn is_live(&self) -> bool {
        self.options.follow || self.logs().any(Log::is_live)
    }

    pub fn set_alive(&mut self, is_alive: bool) {
        self.is_alive = Some(is_alive);
    }

    pub fn has_ended(&self) -> bool {
        let finds_files = self
            .watch
            .as_ref()
            .is_some_and(|(watch, _)| watch.finds_files());
        let awaits_stacks = self.stack_taker.is_busy() || self.options.bus.wants_stacks();
        self.unfinished == self.readers.len() && !finds_files && !awaits_stacks
    }

    /// Scans what has arrived, and returns whether there was anything. A log that fails is a notice,
    /// unless it is the only one and gave nothing.
    pub fn step(&mut self) -> Result<bool> {
        let found: Vec<_> = self
            .watch
            .iter()
            .flat_map(|(_, found)| found.try_iter())
            .collect();
        let mut has_changed = !found.is_empty();
        found.into_iter().for_each(|log| _ = self.add(log));
        has_changed |= self.add_live_stacks()?;
        has_changed |= self.scan_afar();
        let (is_alone, ending) = (self.readers.len() == 1, self.ending_bytes());
        let bus = &self.options.bus;
        let mut streams = BTreeMap::<Option<Arc<str>>, usize>::new();
        for reader in &mut self.readers[self.unfinished..] {
            let Some(before) = reader.scanned() else {
                continue;
            };
            let open = streams.entry(reader.machine.clone()).or_default();
            if *open == STREAMS_AT_ONCE && !self.options.follow {
                continue;
            }
            let record = reader.log.record();
            let flow = match reader.read_on(self.engine.threads, bus) {
                Err(error) if is_alone && reader.scanned() == Some(0) => return Err(error),
                Err(error) => {
                    bus.loss(format!("stopped reading {error:#}"));
                    Flow::Ended
                }
                Ok(flow) => flow,
            };
            if flow == Flow::Ended {
                reader.end(ending);
                self.dumps.read(reader, &self.engine, bus);
            }
            has_changed |= reader.scanned() != Some(before) || reader.log.record() != record;
            *open += usize::from(flow == Flow::Open);
        }
        has_changed |= self.end_with_the_job(has_changed);
        let rest = self.readers[self.unfinished..].iter();
        self.unfinished += rest.take_while(|reader| reader.has_ended()).count();
        if self.options.follow || self.unfinished == self.readers.len() {
            let named = self.dumps.find_named(&self.readers, &self.options);
            has_changed |= !named.is_empty();
            named.into_iter().for_each(|log| _ = self.add(log));
        }
        Ok(has_changed)
    }

    /// Has new logs scanned where they are. A followed one has no end, so it is always streamed.
    fn scan_afar(&mut self) -> bool {
        let ending = self.ending_bytes();
        let first = std::mem::replace(&mut self.unasked, self.readers.len());
        let readers = &mut self.readers[first..];
        let is_due = !self.options.follow && readers.iter().any(|reader| reader.machine.is_some());
        if is_due {
            afar::scan(readers, ending, &self.engine, &self.options);
        }
        is_due
    }

    /// Returns whether any have just been taken. A failure is an error only if there is nothing else to read.
    fn add_live_stacks(&mut self) -> Result<bool> {
        let is_live = self.is_live();
        match self.stack_taker.step(&self.readers, &self.options) {
            Ok(Some(log)) => {
                let log_ends = self.logs().map(|log| log.text.expected_len()).collect();
                self.add(log).dump = Some(Dump::Live { log_ends });
                return Ok(true);
            }
            Ok(None) => {}
            Err(error) if self.readers.is_empty() && !is_live => return Err(error),
            Err(error) if is_live => self.options.bus.notice(format!("no stacks: {error:#}")),
            Err(error) => self.options.bus.loss(format!("no stacks: {error:#}")),
        }
        Ok(false)
    }

    /// What has become of a request for stacks since the last call.
    pub fn take_news(&mut self) -> Option<String> {
        self.stack_taker.news.take()
    }

    /// A followed file has no end, but its job has. Returns whether that has changed anything.
    fn end_with_the_job(&mut self, has_changed: bool) -> bool {
        let is_final = |reader: &LogReader| reader.has_ended() && reader.log.record().is_some();
        if !self.options.follow || !self.readers.iter().any(is_final) {
            return false;
        }
        if let Some((watch, found)) = &self.watch {
            watch.wind_up();
            match found.try_recv() {
                Ok(log) => _ = self.add(log),
                Err(mpsc::TryRecvError::Empty) => return false,
                Err(mpsc::TryRecvError::Disconnected) => self.watch = None,
            }
            return true;
        }
        let is_owed = |reader: &LogReader| !reader.has_ended() && !reader.log.is_caught_up();
        if has_changed || self.readers.iter().any(is_owed) {
            self.quiet_since = None;
        }
        if self.quiet_since.get_or_insert_with(Instant::now).elapsed() < AFTER_THE_JOB {
            return false;
        }
        let ending = self.ending_bytes();
        let is_open_file = |reader: &&mut LogReader| !reader.is_piped && !reader.has_ended();
        let open = self.readers.iter_mut().filter(is_open_file);
        open.map(|reader| reader.end(ending)).count() > 0
    }

    fn ending_bytes(&self) -> u64 {
        let share = LOGS_READ_DEEPLY * ENDING_BYTES / self.readers.len().max(1) as u64;
        share.clamp(ENDING_BYTES / 8, ENDING_BYTES)
    }

    /// Waits until there may be more to scan.
    pub fn wait(&self) {
        self.options
            .bus
            .wait(POLL * (1 + self.readers.len() as u32 / 200));
    }

    pub fn run_to_end(&mut self) -> Result<()> {
        while !self.has_ended() {
            if !self.step()? {
                self.wait();
            }
        }
        Ok(())
    }

    /// It changes whenever the passing of time alone could change the diagnosis.
    pub fn liveliest_pulse(&self) -> Option<Pulse> {
        let now = Instant::now();
        let pulses = self.readers.iter().filter_map(|reader| reader.pulse(now));
        pulses.min_by_key(|pulse| pulse.silent_seconds)
    }

    /// The diagnosis if the logs ended here.
    pub fn diagnosis(&mut self) -> Diagnosis {
        let (ending, now) = (self.ending_bytes(), Instant::now());
        let testimonies = self.readers.iter_mut().map(|reader| {
            let mut testimony = reader.testimony(ending, now);
            if let Some(pulse) = &mut testimony.pulse {
                pulse.is_alive = reader.is_piped || self.is_alive.unwrap_or(pulse.is_alive);
            }
            testimony
        });
        let testimonies = testimonies.collect();
        self.conclude(testimonies)
    }

    /// A first verdict from the ends of the logs, if they are large. Its line numbers mean nothing.
    pub fn provisional(&mut self) -> Option<Diagnosis> {
        let length = (8 * PREVIEW_BYTES / self.readers.len().max(1) as u64).min(PREVIEW_BYTES);
        self.scan_afar();
        if length < ENDING_BYTES || self.readers.iter().all(LogReader::has_ended) {
            return None;
        }
        let (mut ends, mut is_slow) = (Vec::new(), false);
        for LogReader { log, .. } in &mut self.readers {
            let (offset, bytes) = log.tail(length)?;
            let soon_read = if log.origin.is_distant() {
                0
            } else {
                16 * PREVIEW_BYTES
            };
            is_slow |= offset > soon_read;
            ends.push((offset, bytes));
        }
        let testify = |(number, (offset, bytes)): (usize, (u64, Vec<u8>))| {
            let cut_line = memchr::memchr2(b'\n', b'\r', &bytes).filter(|_| offset > 0);
            let start = cut_line.map_or(0, |end| end + 1);
            let mut scanner = self.engine.scanner(number);
            scanner.jump(offset + start as u64, 1, &[]);
            scanner.push(&bytes[start..]);
            Testimony {
                label: self.readers[number].log.label.clone(),
                pulse: None,
                dump: None,
                record: self.readers[number].log.record(),
                log: digest_of(scanner, &bytes).into(),
            }
        };
        is_slow.then(|| self.conclude(ends.into_iter().enumerate().map(testify).collect()))
    }

    fn conclude(&self, testimonies: Vec<Testimony>) -> Diagnosis {
        let digests = (self.engine.first_log as u32..)
            .zip(testimonies)
            .map(|(number, testimony)| Digest::of(number, testimony));
        let digest = digests.fold(Digest::default(), Digest::merge);
        let mut diagnosis = judge(&digest, &self.engine.knowledge, self.engine.threads);
        diagnosis.notices.splice(0..0, self.options.bus.notices());
        diagnosis.is_partial = self.options.bus.is_partial();
        diagnosis
    }

    pub fn views(&self) -> Vec<LogView> {
        let view = |log: &Log| LogView {
            name: log.label.name.clone(),
            rank: log.label.rank.map(|(_, rank)| rank),
            text: log.text.clone(),
            origin: log.origin.clone(),
        };
        self.logs().map(view).collect()
    }
}
