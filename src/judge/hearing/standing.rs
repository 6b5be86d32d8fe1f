//! How the job's last run stands: its ending, its outcome and its warnings.

use std::collections::BTreeMap;

use super::{Hearing, Witness};
use crate::digest::Passage;
use crate::judge::{advice, ending, warnings};
use crate::model::{Ending, Fact, Fate, Incident, Outcome, Time, Warning, WarningKind};

impl<'a> Hearing<'a> {
    /// A job has finished when a log says so, and no other is left in mid-training.
    pub(super) fn ending(&self) -> Ending {
        let last_step = |witness: &Witness| {
            ending::last_step(witness.tail()).and_then(|(progress, _)| progress.step)
        };
        let finished = self
            .witnesses
            .iter()
            .filter(|witness| witness.ending == Ending::Finished);
        let reached = finished.map(last_step).max();
        let is_cut_off = |witness: &Witness| {
            let is_last_attempt = witness
                .testimony
                .label
                .attempt
                .is_none_or(|attempt| attempt == self.last_run);
            witness.writer().is_some()
                && is_last_attempt
                && witness.ending == Ending::Stops
                && last_step(witness).is_some_and(|step| Some(Some(step)) < reached)
        };
        match self.witnesses.iter().map(|witness| witness.ending).max() {
            Some(Ending::Finished) if self.witnesses.iter().any(is_cut_off) => Ending::Stops,
            ending => ending.unwrap_or_default(),
        }
    }

    pub(super) fn outcome(&self, fatal: Option<&Incident>, warnings: &[Warning]) -> Outcome {
        let has_diverged = warnings
            .iter()
            .any(|warning| warning.kind == WarningKind::Diverged);
        let is_alive = self
            .witnesses
            .iter()
            .any(|witness| witness.testimony.is_alive());
        match (fatal, self.ending()) {
            (Some(incident), _) if incident.is_hang => Outcome::Hung,
            (Some(_), _) => Outcome::Crashed,
            _ if has_diverged => Outcome::Diverged,
            (_, Ending::Finished) => Outcome::Finished,
            _ if is_alive => Outcome::Running,
            (_, Ending::Empty) => Outcome::Empty,
            _ => Outcome::Stopped,
        }
    }

    /// The first of each kind. `leads` are the texts before the last run's failure.
    pub(super) fn warnings(
        &self,
        fatal: Option<&Incident>,
        leads: &[&'a Passage],
        facts: &[Fact],
    ) -> Vec<Warning> {
        // A crash's reports may fill the end of its log.
        let mut lead_of_log = BTreeMap::new();
        for &lead in leads {
            if let Some(last) = lead.steps.last() {
                lead_of_log.entry(last.at.log).or_insert(lead);
            }
        }
        let last_work = |witness: &Witness<'a>| {
            let lead = lead_of_log.get(&witness.number).copied();
            lead.unwrap_or(&witness.testimony.log.tail)
        };
        let each = || {
            self.witnesses
                .iter()
                .map(|witness| (witness, last_work(witness)))
        };
        let diverged = each().find_map(|(witness, last)| {
            warnings::divergence(&witness.testimony.log, last, witness.restart)
        });
        let spike = || each().find_map(|(witness, last)| warnings::spike(last, witness.restart));
        let by_writer: Vec<_> = each()
            .map(|(witness, last)| (last, witness.writer()))
            .collect();
        let slow = warnings::slow_ranks(&by_writer).filter(|_| self.last_run == 0);
        let stalled = match fatal {
            Some(incident) => {
                let until = incident
                    .failures()
                    .filter_map(|failure| failure.time)
                    .reduce(Time::later);
                let is_unexplained = incident.is_hang || incident.root.fate < Fate::Uncaught;
                until.filter(|_| is_unexplained).and_then(|until| {
                    warnings::stall(latest_work(by_writer.iter().map(|(last, _)| *last))?, until)
                })
            }
            None if self.ending() == Ending::Finished => None,
            None => self.silence().or_else(|| {
                let last = latest_work(self.witnesses.iter().map(Witness::tail))?;
                warnings::stall(last, last.latest?)
            }),
        };
        let findings = [diverged.or_else(spike), stalled, slow]
            .into_iter()
            .flatten();
        let advised = findings.map(|(warning, step)| Warning {
            suggestions: advice::for_warning(warning.kind, step, facts, &self.knowledge.rules),
            ..warning
        });
        advised.collect()
    }

    /// A job is only as silent as its liveliest log.
    fn silence(&self) -> Option<warnings::Finding> {
        let pulses = self
            .witnesses
            .iter()
            .filter_map(|witness| Some((witness.testimony.pulse?, witness)));
        let speaking = pulses.filter(|(_, witness)| !witness.tail().is_empty());
        let (pulse, witness) = speaking.min_by_key(|(pulse, witness)| {
            (pulse.silent_seconds, witness.tail().steps.is_empty())
        })?;
        warnings::silence(pulse, &witness.testimony.log)
    }
}

/// The passage whose last step has the latest stamp.
fn latest_work<'a>(passages: impl Iterator<Item = &'a Passage>) -> Option<&'a Passage> {
    let stamped = passages.filter_map(|passage| Some((passage, passage.steps.last()?.time?)));
    let latest = stamped.reduce(|best, next| if next.1.since(best.1) > 0 { next } else { best });
    latest.map(|(passage, _)| passage)
}
