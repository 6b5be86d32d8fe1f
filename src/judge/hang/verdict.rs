//! Weighs what the dumps show against what the logs have: they explain a timeout, show a hang that no log
//! does, or count for nothing. It must not know how a dump is analyzed.

use super::account::{FINDINGS_NAMED, adopt, describe_root, sentence, show_stacks, with_host};
use super::dumps::Dumps;
use super::finding::{Analysis, Finding, Hearsay};
use super::groups::{self, Register};
use crate::digest::Digest;
use crate::judge::{Knowledge, advice, ending, facts};
use crate::limits;
use crate::model::{
    Category, Confidence, Diagnosis, Ending, Failure, Fate, HangCause, Incident, Outcome,
    RankGroup, Ranks, Retry, Role, RollCall, Signature, Standing, Warning, WarningKind,
};
use crate::thresholds::{DUMP_AGE_SECONDS, LATER_SECONDS, STALL_SECONDS_LIVE};

/// Nearly all time zones are a multiple of this from UTC.
const ZONE_SECONDS: i64 = 1800;

struct Bench<'a> {
    digest: &'a Digest,
    knowledge: &'a Knowledge,
    diagnosis: &'a mut Diagnosis,
}

/// Revises a diagnosis that the logs alone gave, and completes its groups of ranks.
pub fn weigh_dumps(diagnosis: &mut Diagnosis, digest: &Digest, knowledge: &Knowledge) {
    let dumps = Dumps::of(digest);
    let mut bench = Bench {
        digest,
        knowledge,
        diagnosis,
    };
    if !dumps.is_empty() {
        bench.hear(dumps);
    }
    bench.complete_groups();
    bench.word_findings();
}

impl Bench<'_> {
    fn hear(&mut self, mut dumps: Dumps) {
        // Stacks that an earlier run printed as it failed say nothing of a later one.
        let earlier_runs = self.diagnosis.incidents.len() - usize::from(self.diagnosis.crashed());
        for index in 0..earlier_runs {
            let failures = self.diagnosis.incidents[index].failures();
            let places: Vec<_> = failures.map(|failure| failure.at).collect();
            let its_own = dumps.take_printed_before(&places);
            if !its_own.is_empty() {
                self.explain(index, &its_own);
            }
        }
        if dumps.is_empty() {
            return;
        }
        let diagnosis = &*self.diagnosis;
        let earlier_hang = diagnosis
            .incidents
            .iter()
            .rposition(|incident| incident.is_hang);
        if let Some(last) = diagnosis
            .incidents
            .len()
            .checked_sub(1)
            .filter(|_| diagnosis.crashed())
        {
            self.explain(last, &dumps);
        } else if let Some(index) =
            earlier_hang.filter(|_| !dumps.are_live && dumps.last_call().is_some())
        {
            // The recorder dumps on a timeout, and the job has been restarted since.
            self.explain(index, &dumps.without_snapshots());
        } else {
            self.look_for_a_hang(&dumps);
        }
    }

    fn analyze(&mut self, dumps: &Dumps, hearsay: &Hearsay) -> Analysis {
        let mut analysis = dumps.analyze(hearsay, &self.knowledge.frames);
        analysis
            .posts
            .sort_by_key(|post| (post.group.standing, post.distance, post.group.size()));
        let diagnosis = &mut *self.diagnosis;
        let facts = facts::of_run(&diagnosis.environment, diagnosis.runs - 1);
        for finding in analysis.warnings.iter().take(FINDINGS_NAMED) {
            let kind = match finding.cause {
                HangCause::Mismatch => WarningKind::CollectiveMismatch,
                _ => WarningKind::SlowRank,
            };
            diagnosis.warnings.push(Warning {
                kind,
                text: sentence(finding.clause()),
                at: finding.at,
                ranks: finding.suspects.clone(),
                suggestions: advice::for_warning(kind, None, facts, &self.knowledge.rules),
            });
        }
        analysis
    }

    /// The run has failed. The dumps say why only if its log doesn't.
    fn explain(&mut self, index: usize, dumps: &Dumps) {
        let hearsay = hearsay(&self.diagnosis.incidents[index]);
        let analysis = self.analyze(dumps, &hearsay);
        let is_last = self.diagnosis.crashed() && index + 1 == self.diagnosis.incidents.len();
        let incident = &mut self.diagnosis.incidents[index];
        incident.roll_call.dumped = analysis.dumped;
        let age = incident
            .root
            .time
            .zip(dumps.last_call())
            .map(|(failed, called)| failed.since(called));
        let was_ended = matches!(incident.root.role, Role::Evicted | Role::Signalled);
        let Some(first) = analysis.findings.first() else {
            if incident.is_hang {
                incident
                    .remarks
                    .push("The dumps show no rank that holds the others up".into());
                incident.remarks.extend(analysis.remarks);
            }
            return;
        };
        let is_sure = first.confidence < Confidence::Possible;
        let bears_on_root = match incident.root.role {
            _ if incident.is_hang => true,
            // A handler may dump a working job as it is killed.
            _ if was_ended => {
                (is_sure || dumps.are_asked_for) && !age.is_some_and(is_the_same_moment)
            }
            Role::Lost | Role::Wrapper => is_sure,
            _ => first.cause == HangCause::Mismatch && incident.category == Category::Collective,
        };
        if !bears_on_root {
            return;
        }
        if analysis.suspects().is_empty() && !incident.suspects.is_empty() && !is_sure {
            return incident
                .remarks
                .push(format!("By the dumps alone, {}", first.clause()));
        }
        let is_stale = incident.root.role == Role::Timeout
            && age.is_some_and(|age| age.abs() > DUMP_AGE_SECONDS);
        incident.is_hang |= was_ended;
        adopt(incident, analysis);
        if is_stale {
            incident.confidence = Confidence::Possible;
            incident.reason = "Not sure: the dumps were made on another day than the timeout, perhaps by another job".into();
        }
        if is_last && incident.is_hang {
            self.diagnosis.outcome = Outcome::Hung;
        }
    }

    /// No log shows a failure.
    fn look_for_a_hang(&mut self, dumps: &Dumps) {
        let facts = facts::of_run(&self.diagnosis.environment, self.diagnosis.runs - 1);
        let sizes = facts.iter().filter(|fact| fact.key == "world_size");
        let sizes = sizes.filter_map(|fact| fact.value.parse().ok());
        let hearsay = Hearsay {
            world_size: sizes.filter(|&size| size <= limits::RANK).max(),
            ..Hearsay::default()
        };
        let mut analysis = self.analyze(dumps, &hearsay);
        let is_sure =
            |finding: &Finding| dumps.are_live && finding.confidence < Confidence::Possible;
        let is_disproved = (self.diagnosis.ending == Ending::Finished && !dumps.are_live)
            || (self.is_printing_steps() && !analysis.findings.iter().any(is_sure));
        if analysis.findings.is_empty() || is_disproved {
            return self.record_no_hang(analysis, dumps);
        }
        let remarks = std::mem::take(&mut analysis.remarks);
        let mut incident = self.incident_of(&analysis.findings[0]);
        adopt(
            &mut incident,
            Analysis {
                remarks,
                ..analysis
            },
        );
        let diagnosis = &mut *self.diagnosis;
        diagnosis.incidents.push(incident);
        diagnosis.outcome = Outcome::Hung;
        diagnosis.ending = Ending::Crashed;
    }

    fn is_printing_steps(&self) -> bool {
        self.digest.testimonies().any(|(_, testimony)| {
            let is_recent = testimony
                .pulse
                .is_some_and(|pulse| pulse.silent_seconds < STALL_SECONDS_LIVE);
            is_recent && testimony.is_alive() && !testimony.log.tail.steps.is_empty()
        })
    }

    fn record_no_hang(&mut self, analysis: Analysis, dumps: &Dumps) {
        let diagnosis = &mut *self.diagnosis;
        let mut groups: Vec<RankGroup> =
            analysis.posts.into_iter().map(|post| post.group).collect();
        if analysis.findings.is_empty() {
            diagnosis.notices.extend(analysis.remarks);
        } else {
            groups.retain(|group| group.stack.is_some() || group.last_collective.is_some());
            for group in &mut groups {
                group.standing = Standing::Other;
                group.waits_for = Ranks::default();
            }
        }
        diagnosis.roll_call = RollCall {
            groups,
            finding: None,
            dumped: analysis.dumped,
        };
        if matches!(diagnosis.outcome, Outcome::Empty | Outcome::Stopped) {
            diagnosis.outcome = if dumps.are_live {
                Outcome::Running
            } else {
                Outcome::Stopped
            };
            diagnosis.ending = Ending::Stops;
        }
    }

    /// An incident of which only dumps tell. `word_findings` gives its root its words.
    fn incident_of(&self, finding: &Finding) -> Incident {
        let root = Failure {
            headline: String::new(),
            message: String::new(),
            at: finding.at,
            time: None,
            count: 1,
            ranks: Ranks::default(),
            hosts: Default::default(),
            stacks: Vec::new(),
            paths: Vec::new(),
            user_frame: None,
            causes: Vec::new(),
            role: Role::Timeout,
            // A job that may only be slow rings no bell, and ends no wait at once.
            fate: if finding.confidence == Confidence::Possible {
                Fate::Caught
            } else {
                Fate::Uncaught
            },
            category: Category::Collective,
        };
        let tails = self
            .digest
            .testimonies()
            .map(|(_, testimony)| &testimony.log.tail);
        let last_step = tails
            .filter_map(ending::last_step)
            .max_by_key(|(progress, _)| progress.step);
        Incident {
            run: self.diagnosis.runs - 1,
            signature: Signature::default(),
            is_hang: true,
            is_unexplained: false,
            root,
            fallout: Vec::new(),
            category: Category::Collective,
            retry: Retry::Unknown,
            confidence: finding.confidence,
            reason: String::new(),
            remarks: Vec::new(),
            evidence: Vec::new(),
            suspects: Ranks::default(),
            launcher_blames: Ranks::default(),
            world_size: None,
            last_step,
            rank_stacks: Vec::new(),
            roll_call: RollCall::default(),
            memory: None,
            suggestions: Vec::new(),
        }
    }

    fn complete_groups(&mut self) {
        let diagnosis = &mut *self.diagnosis;
        for incident in &mut diagnosis.incidents {
            groups::arrange(&mut incident.roll_call.groups);
        }
        groups::arrange(&mut diagnosis.roll_call.groups);
        let is_failed = diagnosis.crashed();
        let latest = match diagnosis.incidents.last_mut().filter(|_| is_failed) {
            Some(incident) => &mut incident.roll_call,
            None => &mut diagnosis.roll_call,
        };
        if !latest.groups.is_empty() {
            Register::of(self.digest, is_failed).complete(&mut latest.groups);
        }
        if latest.finding.is_some() && latest.suspects().next().is_some() {
            let words: Vec<_> = latest
                .suspects()
                .flat_map(|group| group.last_words.clone())
                .collect();
            // What the log ends with still tells, but another rank's last words don't.
            diagnosis
                .last_words
                .retain(|line| line.ranks.is_empty() && words.is_empty());
            diagnosis.last_words.extend(words);
        }
        diagnosis.incidents.iter_mut().for_each(groups::locate);
    }

    /// Once the groups are complete, a finding can name its host and its place.
    fn word_findings(&mut self) {
        let Diagnosis {
            incidents,
            environment,
            ..
        } = &mut *self.diagnosis;
        for incident in incidents {
            if let Some(finding) = incident.roll_call.finding.take() {
                let finding = with_host(finding, incident);
                show_stacks(incident);
                describe_root(incident, &finding);
                incident.roll_call.finding = Some(finding);
                let facts = facts::of_run(environment, incident.run);
                advice::for_hang(incident, facts, &self.knowledge.rules);
            }
        }
    }
}

fn hearsay(incident: &Incident) -> Hearsay {
    let timeouts = || {
        incident
            .failures()
            .filter(|failure| failure.role == Role::Timeout)
    };
    let mut timed_out = Ranks::default();
    timeouts().for_each(|failure| timed_out.add(&failure.ranks));
    let was_ended = matches!(incident.root.role, Role::Evicted | Role::Signalled);
    Hearsay {
        world_size: incident.world_size,
        has_failed: incident.is_hang || !was_ended,
        timed_out,
    }
}

/// Whether two times lie this far apart only because their clocks are in different zones.
fn is_the_same_moment(seconds: i64) -> bool {
    seconds.abs() < DUMP_AGE_SECONDS
        && (seconds + LATER_SECONDS / 2).rem_euclid(ZONE_SECONDS) < LATER_SECONDS
}
