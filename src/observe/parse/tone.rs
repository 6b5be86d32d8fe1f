//! How one of a writer's last lines sounds. Its structure decides: a logger's level, or the layout in
//! which shells and tools report an error. It must not know what the error means.

use serde::{Deserialize, Serialize};

use super::chatter::Gist;
use crate::observe::line::{Level, Line};
use crate::observe::words::WORDS;
use crate::text::{leading_number, split_at_text};

/// Words that may stand before `error:`, as in `tern fit: error:` or `Unexpected error:`.
const WORDS_BEFORE_LABEL: usize = 8;

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub enum Tone {
    Step,
    Plain,
    Noise,
    /// It says that something failed.
    Complaint,
    /// It says that the program is done, though not that training is.
    Farewell,
}

impl Tone {
    pub fn of(line: &Line, gist: &Gist) -> Self {
        let is_indented = line.text.starts_with([' ', '\t']) && !line.is_logged();
        let text = line.body.trim();
        match (gist, line.level) {
            (Gist::Completion, _) => Self::Farewell,
            (Gist::Step(progress), _) if progress.is_bar || progress.loss.is_some() => Self::Step,
            (_, Some(Level::Error | Level::Fatal)) => Self::Complaint,
            (_, None) if !is_indented && is_complaint(text) => Self::Complaint,
            (Gist::Step(_), _) => Self::Step,
            _ if is_farewell(text, line.is_logged()) => Self::Farewell,
            (Gist::Noise { .. }, _) => Self::Noise,
            _ => Self::Plain,
        }
    }
}

fn is_complaint(text: &str) -> bool {
    if WORDS.mild.occurs_in(text) {
        return false;
    }
    is_from_shell(text)
        || has_error_label(text)
        || tells_of_an_exit(text)
        || WORDS.complaints.occurs_in(text)
}

/// `SCRIPT: line 27: COMMAND: WHY`, or `COMMAND: WHAT: ` and libc's words for an error.
fn is_from_shell(text: &str) -> bool {
    let numbered = split_at_text(text, ": line ").and_then(|(_, rest)| leading_number::<u32>(rest));
    numbered.is_some_and(|(_, rest)| rest.starts_with(": "))
        || (text.contains(": ") && WORDS.system_errors.ends(text.trim_end_matches('.')))
}

/// `error: `, `Fatal error: `, `Training failed: ` or `ValueError: `, and then words. A metric such as
/// `test error: 0.12` has a number there.
fn has_error_label(text: &str) -> bool {
    text.match_indices(':').take(4).any(|(colon, _)| {
        let (label, message) = (text[..colon].to_lowercase(), &text[colon + 1..]);
        let words = label
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty());
        let is_label = |word: &str| WORDS.error_labels.ends(word);
        let is_sentence = message.starts_with(' ')
            && !message
                .trim_start()
                .starts_with(|c: char| c.is_ascii_digit() || c == '-')
            && message.trim().contains(' ');
        is_sentence
            && words.clone().count() <= WORDS_BEFORE_LABEL
            && !words
                .clone()
                .any(|word| word == "0" || WORDS.denials.has(word))
            && words.clone().any(is_label)
    })
}

/// A status that is not zero, or a signal's name.
fn tells_of_an_exit(text: &str) -> bool {
    let status = [
        "exit code",
        "exit status",
        "return code",
        "exited with code",
        "exited with status",
    ]
    .iter()
    .find_map(|words| split_at_text(text, words))
    .and_then(|(_, rest)| leading_number::<u32>(rest.trim_start_matches([' ', ':', '=', '-'])));
    let has_signal = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| word.starts_with("SIG") && super::signal::Status::from_signal(word).is_some());
    status.is_some_and(|(code, _)| code != 0)
        || (has_signal && WORDS.signal_arrives.occurs_in(text))
}

/// A job script echoes "Done" whatever happened, so alone it counts only from the program's own logger.
fn is_farewell(text: &str, is_logged: bool) -> bool {
    let text = text.to_lowercase();
    let bare = text.trim_matches(|c: char| !c.is_alphanumeric());
    WORDS.farewells.occurs_in(&text) || (is_logged && WORDS.bare_farewells.has(bare))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Place;
    use crate::observe::line::Before;
    use crate::observe::parse::chatter::classify;

    #[test]
    fn structure_tells_a_complaint_from_a_metric_or_a_mention() {
        for (text, tone) in [
            (
                "fit: error: argument --lr: invalid float value: 'x'",
                Tone::Complaint,
            ),
            (
                "run.sh: line 4: /opt/bin/python: No such file or directory",
                Tone::Complaint,
            ),
            (
                "cp: cannot stat 'a.pt': No such file or directory",
                Tone::Complaint,
            ),
            (
                "2025-03-01 10:00:00 CRITICAL der Speicher ist voll",
                Tone::Complaint,
            ),
            (
                "❌ Unexpected error: the two dtypes differ",
                Tone::Complaint,
            ),
            ("SIGTERM received, draining requests", Tone::Complaint),
            ("worker ended with exit code -11", Tone::Complaint),
            ("worker ended with exit code 0", Tone::Farewell),
            ("test error: 0.12 on 500 images", Tone::Noise),
            ("No errors: all files are valid", Tone::Noise),
            (
                "2025-03-01 10:00:00 INFO retry policy: error: stop the job",
                Tone::Noise,
            ),
            (
                "a.py:3: UserWarning: Failed to load: no such plugin",
                Tone::Noise,
            ),
            ("Registered a handler for SIGTERM", Tone::Plain),
            ("2025-03-01 10:00:00 INFO Done", Tone::Farewell),
            ("Done", Tone::Plain),
            ("step 3/9 loss 2.0", Tone::Step),
        ] {
            let bytes = format!("{text}\n").into_bytes();
            let read = |line: &Line| Some(Tone::of(line, &classify(line).gist));
            assert_eq!(
                Before(&bytes).find(Place::default(), read),
                Some(tone),
                "{text}"
            );
        }
    }
}
