//! Tells what kind of job failed, by `profile.toml`: its accelerator, its launcher, its framework and
//! what it was doing. It knows no rule.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Evidence, Fact, Failure, Frame, StackKind};
use crate::rules::Values;
use crate::text::contains_any;

/// An announcement further back than this says nothing of the moment of failure.
const ANNOUNCING_LINES: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    loop_calls: Vec<String>,
    plumbing: Vec<String>,
    imperatives: Vec<String>,
    pleas: Vec<String>,
    endings: Vec<String>,
    platform: Vec<Trait>,
    launcher: Vec<Trait>,
    framework: Vec<Trait>,
    activity: Vec<Trait>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Trait {
    name: String,
    paths: Vec<String>,
    functions: Vec<String>,
    words: Vec<String>,
    tools: Vec<String>,
    values: BTreeMap<String, String>,
    sample: String,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("profile.toml")).expect("a valid built-in table"));

pub struct Profile {
    platform: &'static Trait,
    launcher: Option<&'static Trait>,
    framework: Option<&'static Trait>,
    activity: Option<&'static Trait>,
}

impl Profile {
    pub fn of_run(facts: &[Fact]) -> Self {
        Self {
            platform: platform(facts, &[]),
            launcher: None,
            framework: None,
            activity: None,
        }
    }

    /// `before` is the lines before the root, nearest first.
    pub fn of_failure(
        root: &Failure,
        fallout: &[Failure],
        before: &[Evidence],
        facts: &[Fact],
    ) -> Self {
        let failures: Vec<_> = [root].into_iter().chain(fallout).collect();
        Self {
            platform: platform(facts, &failures),
            launcher: TABLE
                .launcher
                .iter()
                .find(|known| known.shows_in(&failures)),
            framework: TABLE.framework.iter().find(|known| known.shows_in(&[root])),
            activity: activity(root, before),
        }
    }

    pub fn add_values(&self, values: &mut Values) {
        let traits = [
            ("platform", Some(self.platform)),
            ("launcher", self.launcher),
            ("framework", self.framework),
            ("activity", self.activity),
        ];
        for (key, known) in traits {
            let Some(known) = known else { continue };
            values.set(key, &known.name);
            for (name, value) in &known.values {
                values.set(name, value);
            }
        }
    }

    /// Whether the words name a tool of some accelerator or launcher that this job doesn't use.
    pub fn lacks_tool_in(&self, words: &str) -> bool {
        let is_used = |known: &Trait| {
            known.name == self.platform.name
                || self.launcher.is_some_and(|own| own.name == known.name)
        };
        let mut traits = TABLE.platform.iter().chain(&TABLE.launcher);
        traits.any(|known| !is_used(known) && contains_any(words, &known.tools))
    }
}

impl Trait {
    fn shows_in(&self, failures: &[&Failure]) -> bool {
        failures.iter().any(|failure| {
            let mut frames = failure.stacks.iter().flat_map(|stack| &stack.frames);
            let mut causes = failure.causes.iter();
            contains_any(&failure.message, &self.words)
                || causes.any(|cause| contains_any(&cause.text, &self.words))
                || frames.any(|frame| self.has_frame(frame))
        })
    }

    fn has_frame(&self, frame: &Frame) -> bool {
        let is_named = |name: &str| self.functions.iter().any(|function| function == name);
        frame.name().is_some_and(is_named) || has_path(frame, &self.paths)
    }
}

fn has_path(frame: &Frame, parts: &[String]) -> bool {
    let path = frame.file.as_ref().or(frame.module.as_ref());
    path.is_some_and(|path| match path.contains('\\') {
        true => contains_any(&path.replace('\\', "/"), parts),
        false => contains_any(path, parts),
    })
}

/// The first of the table, unless something shows another.
fn platform(facts: &[Fact], failures: &[&Failure]) -> &'static Trait {
    let builds = || {
        facts
            .iter()
            .filter(|fact| fact.key == "gpu" || fact.key == "torch")
    };
    let is_shown = |known: &&Trait| {
        known.shows_in(failures) || builds().any(|fact| contains_any(&fact.value, &known.words))
    };
    TABLE
        .platform
        .iter()
        .find(is_shown)
        .unwrap_or(&TABLE.platform[0])
}

/// The innermost frame that tells decides. With no traceback, the last lines may have announced it.
fn activity(root: &Failure, before: &[Evidence]) -> Option<&'static Trait> {
    if let Some(stack) = root
        .stacks
        .iter()
        .find(|stack| stack.kind == StackKind::Python)
    {
        let of_frame = |frame| TABLE.activity.iter().find(|known| known.has_frame(frame));
        return stack.innermost_first().find_map(of_frame);
    }
    let lines = before
        .iter()
        .take(ANNOUNCING_LINES)
        .map(|line| line.text.to_lowercase());
    lines
        .take_while(|line| !contains_any(line, &TABLE.endings))
        .find_map(|line| {
            TABLE
                .activity
                .iter()
                .find(|known| contains_any(&line, &known.words))
        })
}

/// Whether this line of code hands the whole job over to a framework.
pub fn starts_a_loop(code: &str) -> bool {
    contains_any(code, &TABLE.loop_calls)
}

/// Whether this part of a message tells its reader what to change.
pub fn is_instruction(clause: &str) -> bool {
    let mut openings = TABLE.imperatives.iter();
    openings.any(|opening| clause.starts_with(opening)) && !contains_any(clause, &TABLE.pleas)
}

/// Whether the frame only carries out an operation that its caller chose.
pub fn is_plumbing(frame: &Frame) -> bool {
    has_path(frame, &TABLE.plumbing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::VALUE_NAMES;

    #[test]
    fn every_trait_shows_in_its_sample() {
        let table = &*TABLE;
        let kinds = [
            ("platform", &table.platform),
            ("launcher", &table.launcher),
            ("framework", &table.framework),
            ("activity", &table.activity),
        ];
        for (key, traits) in kinds {
            for known in traits {
                // A sample is a frame's path and function, or a whole log.
                let log = match known
                    .sample
                    .strip_prefix('/')
                    .and_then(|frame| frame.split_once(' '))
                {
                    Some((path, function)) => format!(
                        "Traceback (most recent call last):\n  File \"/{path}\", line 9, in {function}\nValueError: no\n"
                    ),
                    None => known.sample.clone(),
                };
                let diagnosis = crate::testing::engine().diagnose_text(log.as_bytes());
                let incident = &diagnosis.incidents[0];
                let mut values = Values::default();
                Profile::of_failure(&incident.root, &incident.fallout, &[], &[])
                    .add_values(&mut values);
                assert_eq!(values.get(key), Some(known.name.as_str()), "{log}");
                assert!(
                    known
                        .values
                        .keys()
                        .all(|name| VALUE_NAMES.contains(&name.as_str()))
                );
            }
        }
    }
}
