//! Writes what the dumps have shown into an incident: its suspects, its words and its stacks. It must not
//! know whether the dumps deserve that.

use super::finding::{Analysis, Finding};
use crate::limits;
use crate::model::{
    Category, Confidence, Evidence, HangCause, HangFinding, Incident, RankGroup, RankStack, Ranks,
    Signature, Stack, Standing,
};
use crate::text::shorten_middle;

/// Findings that a headline names. The Ranks pane has all the suspects.
pub const FINDINGS_NAMED: usize = 3;

/// Puts the dumps' account in the place of the one that the logs gave.
pub fn adopt(incident: &mut Incident, analysis: Analysis) {
    let first = &analysis.findings[0];
    let clauses = analysis
        .findings
        .iter()
        .take(FINDINGS_NAMED)
        .map(Finding::clause);
    let text = clauses.collect::<Vec<_>>().join("; ");
    incident.roll_call.finding = Some(HangFinding {
        cause: first.cause,
        text: shorten_middle(&text, limits::HEADLINE_CHARS).into_owned(),
    });
    incident.suspects = analysis.suspects();
    incident.confidence = first.confidence;
    incident.reason = reason(first).into();
    incident.category = Category::Collective;
    incident.is_unexplained = false;
    incident.world_size = incident.world_size.max(analysis.world_size);
    if incident.launcher_blames.overlaps(&incident.suspects) {
        incident.launcher_blames = Ranks::default();
    }
    // The logs' remarks send the reader for what the dumps have now told.
    let is_blamed = !incident.launcher_blames.is_empty();
    incident.remarks.retain(|remark| {
        !remark.starts_with("Fetch ") && (is_blamed || !remark.contains(" blames "))
    });
    incident.remarks.extend(analysis.remarks);
    incident.evidence.truncate(1 + incident.root.causes.len());
    let findings = analysis.findings.iter().take(FINDINGS_NAMED);
    incident.evidence.extend(findings.map(|finding| Evidence {
        at: finding.at,
        text: sentence(finding.clause()),
    }));
    incident.roll_call.dumped = analysis.dumped;
    let of_logs = std::mem::take(&mut incident.roll_call.groups);
    for mut group in analysis.posts.into_iter().map(|post| post.group) {
        // A dump in JSON has no frames, but the timeout's traceback does.
        let mut same = of_logs.iter().filter(|other| {
            !group.ranks.is_empty() && group.ranks.without(&other.ranks).is_empty()
        });
        group.stack = group
            .stack
            .take()
            .or_else(|| same.find_map(|other| other.stack.clone()));
        incident.roll_call.groups.push(group);
    }
    // Stacks may have been taken of only some ranks.
    let mut placed = Ranks::default();
    incident
        .roll_call
        .groups
        .iter()
        .for_each(|group| placed.add(&group.ranks));
    for mut group in of_logs.into_iter().filter(|_| !placed.is_empty()) {
        group.ranks = group.ranks.without(&placed);
        match group.standing {
            Standing::Waiting => group.waits_for = incident.suspects.clone(),
            Standing::Suspect => group.standing = Standing::Unknown,
            _ => {}
        }
        incident
            .roll_call
            .groups
            .extend((group.size() > 0).then_some(group));
    }
}

fn reason(finding: &Finding) -> &'static str {
    match (finding.cause, finding.confidence) {
        (HangCause::Mismatch, Confidence::Possible) => {
            "Not sure: its stack is in another call than the others', as some layouts intend"
        }
        (HangCause::Mismatch, _) => {
            "The dumps show different calls under one number of one process group"
        }
        (HangCause::GpuStopped, _) => "It made the call, and only its own GPU never got through it",
        (HangCause::Stuck, Confidence::Possible) => {
            "Not sure: these stacks can't tell a stuck rank from a slow one"
        }
        (HangCause::Stuck, _) => "It stands still outside any collective, while the others wait",
        (HangCause::NeverArrived, Confidence::Possible) => {
            "Not sure: these ranks may be waiting for each other, in calls that leave no record"
        }
        (HangCause::NeverArrived, _) => "Every chain of waits in the dumps ends there",
        (HangCause::NoDump, _) => {
            "The others wait for it, and a rank that is frozen or dead can't write a dump"
        }
        (HangCause::Cycle, Confidence::Possible) => {
            "Not sure: the waits seem to go round in a circle"
        }
        (HangCause::Cycle, _) => {
            "The waits in the dumps go round in a circle, so none of them can end"
        }
        (HangCause::AllInside, _) => {
            "Not sure: no rank is missing, which points to the network, or to dumps of a working job"
        }
        (HangCause::Unclear, _) => "Not sure: the dumps don't show enough to name a culprit",
    }
}

/// `rank 611 on node-076 never entered…`.
pub fn with_host(mut finding: HangFinding, incident: &Incident) -> HangFinding {
    for group in incident
        .roll_call
        .suspects()
        .filter(|group| group.hosts.len() == 1 && !group.hosts.contains("localhost"))
    {
        let (name, host) = (group.ranks.named(), group.where_run().unwrap_or_default());
        let place = |clause: &str| match clause.strip_prefix(&format!("{name} ")) {
            Some(rest) => format!("{name} on {host} {rest}"),
            None => clause.to_owned(),
        };
        finding.text = finding
            .text
            .split("; ")
            .map(place)
            .collect::<Vec<_>>()
            .join("; ");
    }
    finding
}

/// The tree of stacks shows where the dumps have the ranks.
pub fn show_stacks(incident: &mut Incident) {
    let here = |group: &RankGroup| {
        let stack = group
            .stack
            .clone()
            .filter(|stack| stack.title.is_none() && !group.ranks.is_empty())?;
        Some(RankStack {
            ranks: group.ranks.clone(),
            stack,
        })
    };
    let stacks: Vec<_> = incident.roll_call.groups.iter().filter_map(here).collect();
    if stacks
        .iter()
        .any(|other| !other.stack.same_calls(&stacks[0].stack))
    {
        incident.rank_stacks = stacks;
    }
}

pub fn describe_root(incident: &mut Incident, finding: &HangFinding) {
    let Incident {
        root, roll_call, ..
    } = incident;
    let stuck_at = roll_call.stuck_at();
    // A hang is the same in another job if it has the same cause at the same place.
    let function = stuck_at.and_then(|frame| frame.name()).unwrap_or_default();
    incident.signature = Signature::of(&format!("hang {} {function}", finding.cause.name()));
    root.user_frame = stuck_at.cloned().or(root.user_frame.take());
    if root.headline.is_empty() {
        root.headline = sentence(finding.text.clone());
        root.message.clone_from(&root.headline);
        root.ranks = incident.suspects.clone();
        root.hosts = roll_call
            .suspects()
            .flat_map(|group| group.hosts.iter().cloned())
            .collect();
        let first = roll_call.groups.first();
        root.stacks
            .extend(first.and_then(|group| group.stack.clone()));
    } else if let Some(group) = roll_call.suspects().find(|group| group.frame.is_some()) {
        // The log's own traceback is only that of a rank that waited.
        let stack = group.stack.iter().map(|stack| Stack {
            title: Some(format!("the suspect, {}", group.who())),
            ..stack.clone()
        });
        root.stacks.splice(0..0, stack);
    }
}

pub fn sentence(mut clause: String) -> String {
    if let Some(first) = clause.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    clause
}
