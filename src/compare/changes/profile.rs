//! What one run printed, as far as a comparison needs it: its settings, its shapes of line and its curve.

use std::collections::BTreeMap;

use super::curve::Curve;
use super::lines::Repertoire;
use crate::model::{Category, Diagnosis, Fact, Incident, Place, Setting};
use crate::observe::line::{Line, announces_completion, is_bar};
use crate::observe::parse::facts;
use crate::observe::settings::{SettingsReader, opens_a_run, training_step};
use crate::observe::shape::Shape;
use crate::thresholds::FIRST_SHAPES;

#[derive(Default)]
pub struct Profile {
    pub(super) settings: BTreeMap<String, Setting>,
    pub(super) facts: Vec<Fact>,
    pub(super) lines: Repertoire,
    pub(super) curve: Curve,
    /// The furthest step, if it trained at all.
    pub(super) reach: Option<u64>,
    /// Where it starts, in the first of its logs.
    pub start: Option<Place>,
}

/// A job's last run, and the latest one before it that worked.
#[derive(Default)]
pub struct Profiles {
    pub last: Profile,
    pub earlier: Option<Profile>,
}

/// Reads every line of one log, and tells its runs apart. The judge knows only those that failed.
pub struct Profiler<'a> {
    log: u32,
    diagnosis: &'a Diagnosis,
    /// The failures that lie ahead in this log, the nearest last, each with its offset.
    ahead: Vec<(u64, &'a Incident)>,
    /// Whether a run that says it is complete is over. Otherwise what follows is its next stage.
    ends_at_completion: bool,
    /// The shapes that the log starts with, which come again when its program does.
    first_shapes: Vec<Shape>,
    run: Run<'a>,
    earlier: Option<Profile>,
}

#[derive(Default)]
struct Run<'a> {
    profile: Profile,
    settings: SettingsReader,
    steps: u64,
    last_step: Option<u64>,
    failure: Option<&'a Incident>,
    is_complete: bool,
    /// The last line was a frame or a warning, which quote a line of code.
    is_code_next: bool,
}

impl Profile {
    /// Adds another log of the same run.
    fn merge(&mut self, other: Self) {
        for (key, setting) in other.settings {
            if self.settings.len() < crate::limits::SETTINGS {
                self.settings.entry(key).or_insert(setting);
            }
        }
        self.facts.extend(other.facts);
        self.facts.truncate(crate::limits::FACTS);
        self.lines.merge(other.lines);
        self.reach = self.reach.max(other.reach);
        self.start = self.start.or(other.start);
        if other.curve.losses() > self.curve.losses()
            || (self.curve.losses() == 0 && self.curve.step().is_none())
        {
            self.curve = other.curve;
        }
    }
}

impl Profiles {
    pub fn merge(&mut self, other: Self) {
        self.last.merge(other.last);
        if let Some(earlier) = other.earlier {
            self.earlier.get_or_insert_default().merge(earlier);
        }
    }
}

/// Where an incident's reports begin in a log.
fn onset(incident: &Incident, log: u32) -> Option<u64> {
    let places = incident.failures().flat_map(|failure| {
        let frames = failure
            .stacks
            .iter()
            .filter_map(|stack| stack.frames.first());
        frames.map(|frame| frame.at).chain([failure.at])
    });
    places
        .filter(|at| at.log == log && at.line > 0)
        .map(|at| at.offset)
        .min()
}

impl<'a> Profiler<'a> {
    pub fn new(log: u32, diagnosis: &'a Diagnosis, wants_earlier: bool) -> Self {
        let incidents = diagnosis.incidents.iter().rev();
        let ahead = incidents.filter_map(|incident| Some((onset(incident, log)?, incident)));
        Self {
            log,
            diagnosis,
            ahead: ahead.collect(),
            ends_at_completion: wants_earlier,
            first_shapes: Vec::new(),
            run: Run::default(),
            earlier: None,
        }
    }

    pub fn read(&mut self, line: &Line) {
        if line.is_blank() {
            return;
        }
        let training = training_step(line);
        let has_words = training.is_none() && !is_bar(line.body);
        let shape = has_words.then(|| Shape::of(line.body)).flatten();
        let step = training.and_then(|progress| progress.step);
        if self.is_new_start(line, shape, step) {
            self.start_run(line.at);
        }
        if let Some((_, incident)) = self.ahead.pop_if(|(onset, _)| *onset <= line.at.offset) {
            self.run.failure = Some(incident);
        }
        let run = &mut self.run;
        run.profile.start.get_or_insert(line.at);
        if let Some(progress) = training {
            let writer = line.writer;
            let rank = writer.rank.or(writer.local_rank).or(writer.task);
            run.profile.curve.add(progress, rank, line.time);
            run.steps += 1;
            run.last_step = step.or(run.last_step);
            run.profile.reach = run.profile.reach.max(Some(run.position()));
        } else if let Some(shape) = shape {
            let is_opening = run.steps == 0 && run.failure.is_none();
            if is_opening && self.first_shapes.len() < FIRST_SHAPES {
                self.first_shapes.push(shape);
            }
            run.read_words(line, shape);
        } else if has_words && run.failure.is_none() {
            // A closing bracket has no words.
            run.settings.read(line, run.steps > 0);
        }
    }

    fn is_new_start(&self, line: &Line, shape: Option<Shape>, step: Option<u64>) -> bool {
        let run = &self.run;
        let is_over = match run.failure {
            Some(incident) => incident.run + 1 < self.diagnosis.runs,
            None => run.is_complete && self.ends_at_completion,
        };
        let has_set_back = step
            .zip(run.last_step)
            .is_some_and(|(now, before)| now < before / 2);
        let is_first_again = shape.is_some_and(|shape| self.first_shapes.contains(&shape));
        let is_restated = || {
            let is_known = shape.is_some_and(|shape| run.profile.lines.has(shape));
            run.steps > 0 && run.failure.is_none() && is_known && opens_a_run(line.body)
        };
        // One stream may have nothing of the failure that the other holds.
        let is_bystander = self.diagnosis.runs > 1 && self.diagnosis.logs.len() > 1;
        let is_restarted = is_first_again && is_bystander && run.steps > 0 && run.failure.is_none();
        (is_over && (is_first_again || has_set_back)) || is_restarted || is_restated()
    }

    fn start_run(&mut self, at: Place) {
        let run = std::mem::take(&mut self.run);
        // A run that a scheduler ended was working until then.
        let has_worked = match run.failure {
            Some(incident) => incident.category == Category::Scheduler && !incident.is_hang,
            None => true,
        };
        if self.ends_at_completion && has_worked && (run.steps > 0 || run.is_complete) {
            self.earlier = Some(self.conclude(run, at.offset));
        }
    }

    fn conclude(&self, run: Run, end: u64) -> Profile {
        let mut profile = run.profile;
        let settings = run.settings.finish().settings.into_iter();
        profile.settings = settings.map(|it| (it.key.clone(), it)).collect();
        let start = profile.start.map_or(0, |start| start.offset);
        let is_its =
            |fact: &&Fact| fact.at.log == self.log && (start..end).contains(&fact.at.offset);
        let judged = self.diagnosis.environment.iter().filter(is_its);
        profile.facts.extend(judged.cloned());
        profile
    }

    pub fn finish(mut self) -> Profiles {
        let run = std::mem::take(&mut self.run);
        Profiles {
            last: self.conclude(run, u64::MAX),
            earlier: self.earlier,
        }
    }
}

impl Run<'_> {
    /// The step that it is at, counted from 1 so that 0 is before the first.
    fn position(&self) -> u64 {
        let step = self.profile.curve.step();
        step.map_or(self.steps, |step| step.saturating_add(1))
    }

    fn read_words(&mut self, line: &Line, shape: Shape) {
        let body = line.body;
        let is_code = std::mem::take(&mut self.is_code_next) && body.starts_with(' ');
        let is_frame = body.trim_start().starts_with("File \"") || body.starts_with("Traceback (");
        self.is_code_next = is_frame || crate::text::locate!(body, "Warning: ").is_some();
        self.is_complete |= announces_completion(body);
        // The failure's own report is shown elsewhere, and so are settings.
        let is_told = self.failure.is_some() || is_frame || is_code;
        if is_told || self.settings.read(line, self.steps > 0) {
            self.profile.lines.remember(shape);
        } else {
            let position = self.position();
            self.profile.lines.quote(shape, line, position);
        }
        // The judge keeps a fact's first place only, and an earlier run may have that.
        let is_later_run = self.profile.start.is_some_and(|start| start.line > 1);
        let facts = &mut self.profile.facts;
        if is_later_run && self.steps == 0 && facts.len() < crate::limits::FACTS {
            facts::read_all(body, line.at, |fact| facts.push(fact));
        }
    }
}
