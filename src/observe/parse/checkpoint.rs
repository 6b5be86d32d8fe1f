//! Finds the lines that tell of a checkpoint. It must not know whether the job went on after one.

use std::sync::LazyLock;

use serde::Deserialize;

use super::event::{Checkpoint, Event};
use super::grammar::{Context, Grammar, Opened, Wording};
use crate::observe::line::{Level, Line, Semblance, Spot, read_progress};
use crate::text::{contains_any, regex, shorten_middle};

/// A checkpoint that names no step has that of one of this many lines before it.
const LINES_TO_STEP: u32 = 12;
/// What may stand around a path in a sentence.
const AROUND: [char; 8] = ['\'', '"', '`', ',', ';', ':', '(', ')'];
const NAME_CHARS: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    triggers: Vec<String>,
    subjects: Vec<String>,
    denials: Vec<String>,
    done: Vec<String>,
    endings: Vec<String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("checkpoint.toml")).expect("a valid built-in table")
});
static TRIGGERS: LazyLock<Vec<&str>> =
    LazyLock::new(|| TABLE.triggers.iter().map(String::as_str).collect());

pub fn grammar() -> Grammar {
    Grammar {
        triggers: &TRIGGERS,
        opener: &open,
    }
}

fn open(line: &Line, context: &mut Context) -> Opened {
    let semblance = Semblance::of(line.body.as_bytes(), None);
    let wording = match context.checkpoints.as_mut().zip(semblance) {
        Some((known, semblance)) => *known.recall_or(semblance, || wording(line.body)),
        None => wording(line.body),
    };
    let checkpoint = wording.and_then(|wording| read(line, wording));
    context
        .events
        .extend(checkpoint.map(|it| Event::Checkpoint(Box::new(it))));
    Opened::No
}

fn read(line: &Line, wording: Wording) -> Option<Checkpoint> {
    if line.level > Some(Level::Info) {
        return None;
    }
    let named_step = wording
        .step
        .and_then(|step| step.text(line.body).parse().ok());
    let name = wording.name.map(|name| name.text(line.body));
    Some(Checkpoint {
        at: line.at,
        time: line.time,
        name: name.map(|name| shorten_middle(name, NAME_CHARS).into_owned()),
        step: named_step.or_else(|| step_before(line)),
        names_its_step: named_step.is_some() && !wording.names_an_epoch,
        is_done: wording.is_done,
    })
}

fn wording<'a>(body: &'a str) -> Option<Wording> {
    let bare = |word: &'a str| {
        word.trim_start_matches(AROUND)
            .trim_end_matches(|c| AROUND.contains(&c) || c == '.')
    };
    let name = body.split_whitespace().map(bare).find(|word| is_path(word));
    let text = body.to_ascii_lowercase();
    // A folder's name may hold any word, but its file's ending counts.
    let ending = name
        .and_then(|name| name.rfind('.').map(|dot| &name[dot..]))
        .unwrap_or_default();
    let sentence = name.map_or(text.clone(), |name| {
        text.replace(&name.to_ascii_lowercase(), ending)
    });
    if contains_any(&sentence, &TABLE.denials) || !contains_any(&text, &TABLE.subjects) {
        return None;
    }
    let named_step = regex!(r"(?:step|iter|iteration|checkpoint|ckpt|state|model)[ _=:-]*(?<step>\d+)(?:[^\w.]|[._]\D|\.?$)")
        .find(&text)
        .and_then(|found| found.get("step"));
    Some(Wording {
        name: name.map(|name| Spot::of(name, body)),
        step: named_step.map(|step| Spot::of(step, &text)),
        names_an_epoch: text.contains("epoch"),
        is_done: contains_any(&sentence, &TABLE.done),
    })
}

fn is_path(word: &str) -> bool {
    let is_count = word
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'/');
    let has_ending = TABLE.endings.iter().any(|ending| word.ends_with(ending));
    has_ending || (word.contains('/') && !is_count && !word.ends_with("/s") && !word.contains('='))
}

fn step_before(line: &Line) -> Option<u64> {
    let mut lines = 0;
    let found = line.before.find(line.at, |earlier| {
        lines += 1;
        let progress = read_progress(earlier.text).filter(|progress| progress.is_training);
        let step = progress.and_then(|progress| progress.step);
        (step.is_some() || lines == LINES_TO_STEP).then_some(step)
    });
    found.flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Place;
    use crate::observe::line::Before;

    #[test]
    fn a_checkpoint_has_its_name_its_step_and_whether_it_is_done() {
        for (text, expected) in [
            (
                "Saving model checkpoint to out/checkpoint-500",
                "out/checkpoint-500 500 begun",
            ),
            (
                "  successfully saved checkpoint from iteration   20 to /ckpt/not_final",
                "/ckpt/not_final 20 done",
            ),
            ("Model saved as 'best.pth'.", "best.pth - done"),
            (
                "Saved to runs/ckpt_0040.pt (1.2 GB/s)",
                "runs/ckpt_0040.pt 40 done",
            ),
            ("Finished saving the checkpoint in 6.3 seconds.", "- - done"),
            ("Checkpoints will be saved to /ckpt", ""),
            ("Error while saving checkpoint to /ckpt/a.pt", ""),
            ("Plot saved to out/model/loss.png", ""),
            ("Loading model saved at out/a.pt", ""),
        ] {
            assert!(contains_any(text, &TABLE.triggers), "{text}");
            let found = Before(format!("{text}\n").as_bytes())
                .find(Place::default(), |line| read(line, wording(line.body)?));
            let spelt = found.map(|found| {
                let step = found.step.map_or("-".into(), |step| step.to_string());
                let state = if found.is_done { "done" } else { "begun" };
                format!("{} {step} {state}", found.name.as_deref().unwrap_or("-"))
            });
            assert_eq!(spelt.unwrap_or_default(), expected, "{text}");
        }
    }
}
