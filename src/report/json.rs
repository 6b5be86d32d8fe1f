//! The JSON report, which `docs/report.schema.json` describes. It is written out field by field, so
//! that a change to the model can't change the public format.

use serde::Serialize;

use super::changes;
use crate::frames::short_name;
use crate::model::{
    self, Basis, Category, Confidence, Diagnosis, Ending, Outcome, Place, Ranks, Retry, StackKind,
    Standing, WarningKind,
};
use crate::simd;
use crate::text::is_unsafe;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    outcome: Outcome,
    complete: bool,
    crashed: bool,
    ending: &'static str,
    runs: usize,
    environment: Vec<Fact<'a>>,
    incidents: Vec<Incident<'a>>,
    warnings: Vec<Warning<'a>>,
    last_words: Vec<LastWords<'a>>,
    #[serde(flatten)]
    story: super::story::JsonStory<'a>,
    rank_groups: Vec<RankGroup<'a>>,
    handled: Vec<Failure<'a>>,
    notices: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<changes::json::Comparison<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduler: Option<Scheduler<'a>>,
}

#[derive(Serialize)]
struct Scheduler<'a> {
    kind: model::SchedulerKind,
    id: &'a str,
    state: &'a str,
    nodes: &'a [String],
}

#[derive(Serialize)]
struct Warning<'a> {
    kind: WarningKind,
    text: &'a str,
    #[serde(flatten)]
    at: Position<'a>,
    ranks: Vec<u32>,
    suggestions: Vec<Suggestion<'a>>,
}

#[derive(Serialize)]
struct LastWords<'a> {
    #[serde(flatten)]
    at: Position<'a>,
    text: &'a str,
    ranks: Vec<u32>,
}

#[derive(Serialize)]
struct Position<'a> {
    file: &'a str,
    line: u64,
}

#[derive(Serialize)]
struct Fact<'a> {
    key: &'a str,
    value: &'a str,
    kind: Option<&'a str>,
    #[serde(flatten)]
    at: Position<'a>,
    run: usize,
    host: Option<&'a str>,
    inferred: bool,
    warning: Option<&'a str>,
}

#[derive(Serialize)]
struct Incident<'a> {
    run: usize,
    signature: String,
    category: Category,
    retry: Retry,
    confidence: Confidence,
    reason: &'a str,
    remarks: &'a [String],
    last_step: Option<u64>,
    root: Failure<'a>,
    fallout: Vec<Failure<'a>>,
    suspect_ranks: Vec<u32>,
    launcher_blames: Vec<u32>,
    hang: Option<Hang<'a>>,
    rank_groups: Vec<RankGroup<'a>>,
    suggestions: Vec<Suggestion<'a>>,
}

#[derive(Serialize)]
struct Hang<'a> {
    cause: &'static str,
    text: &'a str,
}

#[derive(Serialize)]
struct RankGroup<'a> {
    ranks: Vec<u32>,
    unnumbered: &'a [String],
    standing: Standing,
    doing: &'a str,
    waits_for: Vec<u32>,
    hosts: Vec<&'a str>,
    last_step: Option<u64>,
    last_collective: Option<&'a str>,
    user_frame: Option<UserFrame<'a>>,
    stack: Option<Stack<'a>>,
    last_words: Vec<LastWords<'a>>,
}

#[derive(Serialize)]
struct Failure<'a> {
    headline: &'a str,
    message: &'a str,
    #[serde(flatten)]
    at: Position<'a>,
    count: u64,
    ranks: Vec<u32>,
    hosts: Vec<&'a str>,
    causes: Vec<Evidence<'a>>,
    user_frame: Option<UserFrame<'a>>,
    stacks: Vec<Stack<'a>>,
}

#[derive(Serialize)]
struct UserFrame<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    function: Option<&'a str>,
}

#[derive(Serialize)]
struct Stack<'a> {
    kind: &'static str,
    title: Option<&'a str>,
    partial: bool,
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    function: Option<&'a str>,
    short_function: Option<String>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    code: Option<&'a str>,
    hidden: bool,
}

#[derive(Serialize)]
struct Suggestion<'a> {
    id: &'a str,
    title: &'a str,
    why: &'a str,
    confidence: Confidence,
    steps: Vec<Remedy<'a>>,
    evidence: Vec<Evidence<'a>>,
    links: &'a [String],
}

#[derive(Serialize)]
struct Remedy<'a> {
    text: &'a str,
    command: Option<&'a str>,
}

#[derive(Serialize)]
struct Evidence<'a> {
    #[serde(flatten)]
    at: Position<'a>,
    text: &'a str,
}

pub fn render(diagnosis: &Diagnosis) -> String {
    let json = serde_json::to_string_pretty(&Writer(diagnosis).report())
        .expect("the report has only string keys");
    for_a_terminal(json)
}

pub fn for_a_terminal(mut json: String) -> String {
    let first_odd = |text: &str| {
        simd::position(text.as_bytes(), |chunk| {
            chunk.high() | chunk.any_of(&[0x7f])
        })
    };
    // JSON escapes only the C0 controls, and the report is often printed on a terminal.
    let (mut safe, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(at) = first_odd(&json[from..]).map(|index| from + index)
        && let Some(c) = json[at..].chars().next()
    {
        from = at + c.len_utf8();
        if is_unsafe(c) {
            safe += &json[copied..at];
            safe += &format!("\\u{:04x}", c as u32);
            copied = from;
        }
    }
    json.replace_range(..copied, &safe);
    json + "\n"
}

struct Writer<'a>(&'a Diagnosis);

impl<'a> Writer<'a> {
    fn report(&self) -> Report<'a> {
        let diagnosis = self.0;
        let ending = match diagnosis.ending {
            Ending::Empty => "empty",
            Ending::Stops => "stops",
            Ending::Finished => "finished",
            Ending::Crashed => "crashed",
        };
        let warnings = diagnosis.warnings.iter().map(|warning| Warning {
            kind: warning.kind,
            text: &warning.text,
            at: self.position(warning.at),
            ranks: list(&warning.ranks),
            suggestions: self.suggestions(&warning.suggestions),
        });
        Report {
            schema: 1,
            comparison: changes::json::comparison(diagnosis),
            scheduler: diagnosis.scheduler.as_ref().map(|job| Scheduler {
                kind: job.kind,
                id: &job.id,
                state: &job.state,
                nodes: &job.nodes,
            }),
            outcome: diagnosis.outcome,
            complete: !diagnosis.is_partial,
            warnings: warnings.collect(),
            last_words: self.last_words(&diagnosis.last_words),
            rank_groups: self.rank_groups(&diagnosis.roll_call),
            story: super::story::JsonStory::of(diagnosis),
            crashed: diagnosis.crashed(),
            ending,
            runs: diagnosis.runs,
            environment: diagnosis
                .environment
                .iter()
                .map(|fact| self.fact(fact))
                .collect(),
            incidents: diagnosis
                .incidents
                .iter()
                .map(|incident| self.incident(incident))
                .collect(),
            handled: diagnosis
                .handled
                .iter()
                .map(|failure| self.failure(failure))
                .collect(),
            notices: &diagnosis.notices,
        }
    }

    fn last_words(&self, lines: &'a [model::LastWords]) -> Vec<LastWords<'a>> {
        let lines = lines.iter().map(|words| LastWords {
            at: self.position(words.at),
            text: &words.text,
            ranks: list(&words.ranks),
        });
        lines.collect()
    }

    fn rank_groups(&self, roll_call: &'a model::RollCall) -> Vec<RankGroup<'a>> {
        let groups = roll_call.groups.iter().map(|group| RankGroup {
            ranks: list(&group.ranks),
            unnumbered: &group.unnumbered,
            standing: group.standing,
            doing: &group.doing,
            waits_for: list(&group.waits_for),
            hosts: group.hosts.iter().map(|host| &**host).collect(),
            last_step: group.last_step,
            last_collective: group.last_collective.as_deref(),
            user_frame: group.frame.as_ref().map(user_frame),
            stack: group.stack.as_ref().map(stack),
            last_words: self.last_words(&group.last_words),
        });
        groups.collect()
    }

    fn position(&self, at: Place) -> Position<'a> {
        Position {
            file: self.0.log_name(at),
            line: at.line,
        }
    }

    fn evidence(&self, lines: &'a [model::Evidence]) -> Vec<Evidence<'a>> {
        lines
            .iter()
            .map(|line| Evidence {
                at: self.position(line.at),
                text: &line.text,
            })
            .collect()
    }

    fn fact(&self, fact: &'a model::Fact) -> Fact<'a> {
        Fact {
            key: &fact.key,
            value: &fact.value,
            kind: fact.kind.as_deref(),
            at: self.position(fact.at),
            run: fact.run,
            host: fact.host.as_deref(),
            inferred: fact.basis == Basis::Path,
            warning: fact.warning.as_deref(),
        }
    }

    fn suggestions(&self, suggestions: &'a [model::Suggestion]) -> Vec<Suggestion<'a>> {
        let suggestions = suggestions.iter().map(|suggestion| Suggestion {
            id: &suggestion.id,
            title: &suggestion.title,
            why: &suggestion.why,
            confidence: suggestion.confidence,
            steps: suggestion
                .steps
                .iter()
                .map(|step| Remedy {
                    text: &step.text,
                    command: step.command.as_deref(),
                })
                .collect(),
            evidence: self.evidence(&suggestion.evidence),
            links: &suggestion.links,
        });
        suggestions.collect()
    }

    fn incident(&self, incident: &'a model::Incident) -> Incident<'a> {
        Incident {
            run: incident.run,
            signature: incident.signature.to_string(),
            category: incident.category,
            retry: incident.retry,
            confidence: incident.confidence,
            reason: &incident.reason,
            remarks: &incident.remarks,
            last_step: incident.last_step.and_then(|(progress, _)| progress.step),
            root: self.failure(&incident.root),
            fallout: incident
                .fallout
                .iter()
                .map(|failure| self.failure(failure))
                .collect(),
            suspect_ranks: list(&incident.suspects),
            launcher_blames: list(&incident.launcher_blames),
            hang: incident.roll_call.finding.as_ref().map(|finding| Hang {
                cause: finding.cause.name(),
                text: &finding.text,
            }),
            rank_groups: self.rank_groups(&incident.roll_call),
            suggestions: self.suggestions(&incident.suggestions),
        }
    }

    fn failure(&self, failure: &'a model::Failure) -> Failure<'a> {
        Failure {
            headline: &failure.headline,
            message: &failure.message,
            at: self.position(failure.at),
            count: failure.count,
            ranks: list(&failure.ranks),
            hosts: failure.hosts.iter().map(|host| &**host).collect(),
            causes: self.evidence(&failure.causes),
            user_frame: failure.user_frame.as_ref().map(user_frame),
            stacks: failure.stacks.iter().map(stack).collect(),
        }
    }
}

fn list(ranks: &Ranks) -> Vec<u32> {
    ranks.iter().collect()
}

fn user_frame(frame: &model::Frame) -> UserFrame<'_> {
    UserFrame {
        file: frame.file.as_deref(),
        line: frame.line,
        function: frame.function.as_deref(),
    }
}

fn stack(stack: &model::Stack) -> Stack<'_> {
    let is_native = stack.kind == StackKind::Native;
    let frames = stack.frames.iter().map(|frame| Frame {
        function: frame.function.as_deref(),
        short_function: frame.name().filter(|_| is_native).map(short_name),
        file: frame.file.as_deref(),
        line: frame.line,
        module: frame.module.as_deref(),
        code: frame.code.as_deref(),
        hidden: frame.is_noise,
    });
    Stack {
        kind: if is_native { "native" } else { "python" },
        title: stack.title.as_deref(),
        partial: stack.partial,
        frames: frames.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::for_a_terminal;

    #[test]
    fn what_would_steer_a_terminal_is_escaped_and_other_text_stays() {
        assert_eq!(for_a_terminal("\"█ é\"".into()), "\"█ é\"\n");
        assert_eq!(
            for_a_terminal("\"\u{9b}2J é\u{7f}\u{202e} █\"".into()),
            "\"\\u009b2J é\\u007f\\u202e █\"\n"
        );
    }
}
