//! Lines that belong to no failure. After one, they tell whether the job went on working.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use crate::model::{Place, Progress, Time};
use crate::observe::line::{
    Familiar, Figures, Level, Line, Semblance, announces_completion, find_figures, is_bar, is_talk,
};
use crate::observe::words::WORDS;
use crate::simd::{self, Chunk};

/// An ordinary line.
#[derive(Clone, Debug)]
pub struct Chatter {
    pub gist: Gist,
    pub at: Place,
    pub time: Option<Time>,
    /// The number that labels its writer, whatever that counts.
    pub rank: Option<u32>,
    pub is_from_task: bool,
}

#[derive(Clone, Debug)]
pub enum Gist {
    /// Boxed, since most lines are no steps and every event would be twice the size.
    Step(Box<Progress>),
    /// Training ran to its end.
    Completion,
    /// A person's words, as in a pasted thread.
    Talk,
    /// What only a program at work prints much of.
    Plain { shape: u64 },
    /// What dying jobs print by the hundred. It has a shape if it may be a plain line after all.
    Noise { shape: Option<u64> },
}

/// A reading of progress, with its place and its writer.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Reading {
    pub progress: Progress,
    pub at: Place,
    pub time: Option<Time>,
    pub rank: Option<u32>,
}

impl Gist {
    #[inline]
    pub fn shape(&self) -> Option<u64> {
        match *self {
            Self::Plain { shape } => Some(shape),
            Self::Noise { shape } => shape,
            _ => None,
        }
    }

    /// Whether a line with other digits has the same.
    pub fn ignores_digits(&self) -> bool {
        matches!(self, Self::Plain { .. } | Self::Noise { .. })
    }
}

impl Chatter {
    pub fn reading(&self, progress: Progress) -> Reading {
        Reading {
            progress,
            at: self.at,
            time: self.time,
            rank: self.rank,
        }
    }
}

impl Reading {
    /// Whether it only repeats the other, as a bar that is drawn again does, or a second rank.
    pub fn is_same_step(&self, other: &Self) -> bool {
        let (mine, theirs) = (&self.progress, &other.progress);
        let is_whole_epoch = mine.counts_epochs && !mine.is_bar;
        mine.step.is_some()
            && (mine.step, mine.total) == (theirs.step, theirs.total)
            && (!is_whole_epoch || mine == theirs)
    }
}

/// What every line is that differs from this one only in its digits.
#[derive(Clone)]
pub enum Kind {
    Step(Box<Figures>),
    Other(Gist),
}

pub fn classify(line: &Line) -> Chatter {
    Kind::of(line).chatter(line)
}

/// Does what `classify` does, sooner for lines like earlier ones.
#[derive(Default)]
pub struct Classifier(Familiar<Kind>);

impl Classifier {
    pub fn classify(&mut self, line: &Line) -> Chatter {
        match Kind::semblance(line) {
            Some(like) => self.0.recall_or(like, || Kind::of(line)).chatter(line),
            None => classify(line),
        }
    }
}

impl Kind {
    pub fn of(line: &Line) -> Self {
        // A tracker's closing summary quotes the last loss and step.
        if line.body.starts_with("wandb: ") {
            return Self::Other(Gist::Noise { shape: None });
        }
        let is_error = line.level >= Some(Level::Error);
        if !is_error && announces_completion(line.body) {
            return Self::Other(Gist::Completion);
        }
        Self::Other(match find_figures(line.text) {
            Some(figures) if figures.is_bar || !is_error => return Self::Step(figures.into()),
            _ if line.writer.id() == 0 && !line.is_logged() && is_talk(line.text) => Gist::Talk,
            _ if is_noise(line) => Gist::Noise { shape: None },
            _ => Gist::Plain {
                shape: line_shape(line.body),
            },
        })
    }

    /// Equal for lines of one kind. `None` for a line too long to be worth remembering.
    #[inline]
    pub fn semblance(line: &Line) -> Option<Semblance> {
        // Only a line with no label can be a person's, and only a valid time is a logger's.
        let circumstance = (line.writer.id() != 0, line.body.len() as u32);
        Semblance::of(line.text.as_bytes(), None).map(|it| it.and(circumstance))
    }

    #[inline]
    pub fn chatter(&self, line: &Line) -> Chatter {
        let gist = match self {
            Self::Step(figures) => Gist::Step(figures.read(line.text).into()),
            Self::Other(gist) => gist.clone(),
        };
        with_gist(line, gist)
    }
}

#[inline]
fn with_gist(line: &Line, gist: Gist) -> Chatter {
    let writer = line.writer;
    Chatter {
        gist,
        at: line.at,
        time: line.time,
        rank: writer.rank.or(writer.local_rank).or(writer.task),
        is_from_task: writer.task.is_some() || writer.tags_every_write,
    }
}

fn is_noise(line: &Line) -> bool {
    let body = line.body;
    line.level > Some(Level::Info)
        || body.starts_with([' ', '\t', '|', '+'])
        || WORDS.noise_starts.starts(body)
        || WORDS.noise.occurs_in(body)
        || is_bar(body)
        || !body.contains(char::is_alphabetic)
}

/// Equal for the lines that one statement prints, as a rule.
pub fn line_shape(body: &str) -> u64 {
    fingerprint(body.trim())
}

/// A hash that ignores numbers, and so ranks, pids, addresses, times and sizes.
pub fn fingerprint(text: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    let bytes = text.as_bytes();
    let mut start = 0;
    while let Some(digit) =
        simd::position(&bytes[start..], Chunk::digits).map(|index| start + index)
    {
        // Letters next to a digit may be hexadecimal, and a unit may follow a size.
        let word = bytes[start..digit]
            .iter()
            .rposition(|byte| !byte.is_ascii_hexdigit())
            .map_or(0, |before| before + 1);
        hasher.write(&bytes[start..start + word]);
        start = digit
            + bytes[digit..]
                .iter()
                .take_while(|byte| byte.is_ascii_hexdigit() || b"x.".contains(byte))
                .count();
        start += match bytes[start..] {
            [b' ', b'K' | b'M' | b'G' | b'T', b'i', b'B', ..] => " GiB".len(),
            [b' ', b'b', b'y', b't', b'e', b's', ..] => " bytes".len(),
            _ => 0,
        };
    }
    hasher.write(&bytes[start..]);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::line::Before;
    use crate::testing::fixtures;

    #[test]
    fn a_classifier_reads_each_line_as_if_it_had_seen_no_other() {
        let (mut classifier, mut lines) = (Classifier::default(), 0);
        for (path, bytes) in fixtures() {
            let shift = |byte: &u8| match byte {
                b'0'..=b'8' => byte + 1,
                _ => *byte,
            };
            let with_other_digits: Vec<_> = bytes.iter().map(shift).collect();
            for text in [bytes, with_other_digits] {
                Before(&text).find(Place::default(), |line| {
                    let both = [classifier.classify(line), classify(line)];
                    let [recalled, read] = both.map(|chatter| format!("{chatter:?}"));
                    assert_eq!(recalled, read, "{}: {}", path.display(), line.text);
                    lines += 1;
                    None::<()>
                });
            }
        }
        assert!(lines > 5000, "{lines}");
    }

    #[test]
    fn fingerprints_ignore_numbers_but_not_words() {
        assert_eq!(
            fingerprint("2.00 GiB at 0x7f3a on 3, id a1f"),
            fingerprint("512 bytes at 0xb2 on 41, id 9cc")
        );
        assert_ne!(fingerprint("read 3 failed"), fingerprint("write 3 failed"));
    }
}
