//! Where a line's figures of progress stand. Finding that is slow, and it holds for every line that
//! differs only in its digits. It must not know how the figures were found.

use crate::model::Progress;

/// A part of a line.
#[derive(Clone, Copy)]
pub struct Spot {
    start: u32,
    end: u32,
}

#[derive(Clone, Copy)]
pub enum Pace {
    StepsPerSecond,
    SecondsPerStep,
    MillisecondsPerStep,
}

/// `Progress` explains the fields.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub(super) step: Option<Spot>,
    pub(super) total: Option<Spot>,
    pub(super) loss: Option<Spot>,
    pub(super) pace: Option<(Spot, Pace)>,
    /// As in `1:02:03`.
    pub(super) time_left: Option<Spot>,
    pub is_bar: bool,
    pub(super) is_training: bool,
    pub(super) counts_epochs: bool,
    /// Unless `epoch` is the last.
    pub(super) has_more_epochs: bool,
    /// The epoch, and how many there are.
    pub(super) epoch: Option<(Spot, Spot)>,
}

impl Spot {
    /// `part` is a slice of `line`.
    pub fn of(part: &str, line: &str) -> Self {
        let start = (part.as_ptr().addr() - line.as_ptr().addr()) as u32;
        Self {
            start,
            end: start + part.len() as u32,
        }
    }

    /// The same part, where the line is itself `part` of a longer one.
    pub(super) fn within(self, part: Self) -> Self {
        Self {
            start: part.start + self.start,
            end: part.start + self.end,
        }
    }

    pub fn text(self, line: &str) -> &str {
        line.get(self.start as usize..self.end as usize)
            .unwrap_or_default()
    }

    /// Passes over the commas of `12,500`.
    fn count(self, line: &str) -> u64 {
        let digits = self.text(line).bytes().filter(u8::is_ascii_digit);
        digits.fold(0, |count: u64, digit| {
            count.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'))
        })
    }

    fn float(self, line: &str) -> Option<f64> {
        self.text(line).parse().ok()
    }

    fn seconds(self, line: &str) -> Option<u64> {
        let mut parts = self.text(line).split([':']);
        parts.try_fold(0u64, |seconds, part| {
            seconds.checked_mul(60)?.checked_add(part.parse().ok()?)
        })
    }
}

impl Figures {
    pub fn read(&self, line: &str) -> Progress {
        let steps_per_second = self.pace.and_then(|(spot, pace)| {
            let figure = spot.float(line)?;
            Some(match pace {
                Pace::StepsPerSecond => figure,
                Pace::SecondsPerStep => 1.0 / figure,
                Pace::MillisecondsPerStep => 1000.0 / figure,
            })
        });
        let is_last = |(epoch, epochs): (Spot, Spot)| epoch.count(line) == epochs.count(line);
        Progress {
            step: self.step.map(|spot| spot.count(line)),
            total: self.total.map(|spot| spot.count(line)),
            loss: self.loss.and_then(|spot| spot.float(line)),
            steps_per_second,
            seconds_left: self.time_left.and_then(|spot| spot.seconds(line)),
            is_bar: self.is_bar,
            is_training: self.is_training,
            counts_epochs: self.counts_epochs,
            has_more_epochs: self.has_more_epochs && !self.epoch.is_some_and(is_last),
        }
    }
}
