//! Finds a loss that is NaN or infinite anywhere in a log, though other steps are read only near a
//! failure or the end.

use std::sync::LazyLock;

use super::chatter::{Gist, classify};
use super::event::Event;
use super::grammar::{Context, Grammar, Opened};
use crate::observe::line::{Line, read_progress};

/// Where a loss has a line of its own, its step is on one of this many before it.
const LINES_TO_STEP: u32 = 8;

/// A bare ` nan` would be too short to search for quickly, and Megatron prints it with every step.
static TRIGGERS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let joints = [" ", ":", ": ", ":  ", "=", " = ", "': ", "': '", "\": "];
    let values = ["nan", "NaN", "inf"];
    let spellings = joints
        .iter()
        .flat_map(|joint| values.map(|value| format!("oss{joint}{value}")));
    // Columns pad the value, and then its trigger is the padding.
    let padded = ["     nan".to_owned()];
    spellings.chain(padded).collect()
});
static TEXTS: LazyLock<Vec<&str>> = LazyLock::new(|| TRIGGERS.iter().map(String::as_str).collect());

pub fn grammar() -> Grammar {
    Grammar {
        triggers: &TEXTS,
        opener: &open,
    }
}

fn open(line: &Line, context: &mut Context) -> Opened {
    let chatter = classify(line);
    let Gist::Step(progress) = &chatter.gist else {
        return Opened::No;
    };
    let mut progress = **progress;
    if progress.is_training && progress.loss.is_some_and(|loss| !loss.is_finite()) {
        progress.step = progress.step.or_else(|| step_before(line));
        let reading = Box::new(chatter.reading(progress));
        context.events.push(Event::BadLoss(reading));
    }
    Opened::No
}

fn step_before(line: &Line) -> Option<u64> {
    let mut lines = 0;
    let found = line.before.find(line.at, |earlier| {
        lines += 1;
        let step = read_progress(earlier.text).and_then(|progress| progress.step);
        (step.is_some() || lines == LINES_TO_STEP).then_some(step)
    });
    found.flatten()
}
