//! Turns the runs that a hearing has settled into incidents, and those into the diagnosis.

use std::collections::BTreeMap;

use super::Hearing;
use crate::judge::episode::Gravity;
use crate::judge::group::{Group, Numbering};
use crate::judge::incident::{self, Surroundings};
use crate::judge::scheduler::{self, SchedulersWord};
use crate::judge::{ending, facts};
use crate::limits::{self, Limit};
use crate::model::{Diagnosis, Ending, Failure, Fate, Incident};
use crate::threads;
use crate::thresholds::STEPS_PAST_LOGGED_ERROR;

impl Hearing<'_> {
    pub(super) fn conclude(mut self) -> Diagnosis {
        let facts = std::mem::take(&mut self.facts).into_sorted(&mut self.reached);
        while self.episodes.len() > limits::INCIDENTS {
            self.episodes.pop_first();
            self.reached.insert(Limit::Incidents);
        }
        let turns: BTreeMap<u32, usize> = self
            .witnesses
            .iter()
            .map(|witness| witness.number)
            .zip(0..)
            .chain(self.scheduler.map(|word| (word.source(), scheduler::TURN)))
            .collect();
        if let Some((scheduler, last)) = self.scheduler.zip(self.episodes.get_mut(&self.last_run)) {
            scheduler.place(last, facts::of_run(&facts, self.last_run));
        }
        let last_leads = self
            .episodes
            .get(&self.last_run)
            .map(|episode| episode.leads.clone());
        let episodes = std::mem::take(&mut self.episodes).into_iter();
        let (minor, grave): (Vec<_>, _) =
            episodes.partition(|(_, episode)| episode.gravity == Gravity::Minor);
        minor
            .into_iter()
            .for_each(|(_, episode)| self.excuse(episode));
        let built = threads::map(self.threads, grave, |(run, episode)| {
            let is_last = run == self.last_run;
            let bystanders = self.witnesses.iter().filter(|witness| {
                is_last
                    && witness
                        .after_errors
                        .as_ref()
                        .is_none_or(|gap| gap.steps.len() >= STEPS_PAST_LOGGED_ERROR)
            });
            let setting = Surroundings {
                run,
                facts: facts::of_run(&facts, run),
                turns: &turns,
                other_logs: bystanders
                    .map(|witness| &witness.testimony.log.tail)
                    .collect(),
                tails: (self.witnesses.iter().filter(|_| is_last))
                    .map(|witness| &witness.testimony.log.tail)
                    .collect(),
                knowledge: self.knowledge,
            };
            incident::build(episode, &setting)
        });
        let (mut incidents, mut handled) = (Vec::new(), Vec::new());
        for (incident, survived) in built {
            incidents.extend(incident);
            handled.extend(survived);
        }
        let survived = Vec::from(std::mem::take(&mut self.handled)).into_iter();
        handled.extend(
            survived
                .map(|error| Group::settle(error, Numbering::default(), self.knowledge).failure),
        );
        handled.sort_by_key(|failure: &Failure| (turns.get(&failure.at.log), failure.at.offset));

        let fatal = incidents
            .last()
            .filter(|incident| incident.run == self.last_run);
        let last_leads = last_leads.filter(|_| fatal.is_some()).unwrap_or_default();
        let mut warnings = self.warnings(fatal, &last_leads, facts::of_run(&facts, self.last_run));
        let mut outcome = self.outcome(fatal, &warnings);
        if let Some(scheduler) = self.scheduler {
            outcome = scheduler.outcome(outcome, self.ending());
            warnings.extend(scheduler.warning());
        }
        let last_words = self.last_words(outcome, fatal, &last_leads);
        if self.is_thread {
            drop_quotations(&mut incidents);
        }
        let mut numbered: Vec<_> = self
            .witnesses
            .iter()
            .map(|witness| (witness.number, &witness.testimony.label.name))
            .collect();
        numbered.sort_unstable();
        let mut steps = self
            .witnesses
            .iter()
            .filter_map(|witness| ending::last_step(witness.tail()));
        Diagnosis {
            logs: numbered.into_iter().map(|(_, name)| name.clone()).collect(),
            outcome,
            is_partial: false,
            ending: if outcome.is_crash() {
                Ending::Crashed
            } else {
                self.ending()
            },
            warnings,
            last_words,
            runs: self.last_run + 1,
            incidents,
            handled,
            environment: facts,
            last_progress: steps.next().map(|(progress, _)| progress),
            notices: self.reached.iter().map(|limit| limit.notice()).collect(),
            roll_call: Default::default(),
            is_thread: self.is_thread,
            timelines: Vec::new(),
            comparison: None,
            scheduler: self.scheduler.map(SchedulersWord::job),
        }
    }
}

/// Titles and comments repeat an error's words. They are no incident where the trace itself is there.
fn drop_quotations(incidents: &mut Vec<Incident>) {
    let traced = incidents
        .iter()
        .filter(|incident| !incident.root.stacks.is_empty());
    let traced: Vec<String> = traced
        .map(|incident| incident.root.headline.to_lowercase())
        .collect();
    let is_quoted = |headline: &str| {
        let words = headline
            .rsplit(": ")
            .next()
            .unwrap_or(headline)
            .trim_matches('"');
        traced.iter().any(|known| known.contains(words))
    };
    let is_real = |failure: &Failure| !failure.stacks.is_empty() || failure.fate == Fate::Fatal;
    incidents.retain(|incident| {
        incident.failures().any(is_real) || !is_quoted(&incident.root.headline.to_lowercase())
    });
}
