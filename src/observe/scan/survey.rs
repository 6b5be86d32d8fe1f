//! Searches one span of a log for triggers, and counts its lines. It must not know what came before.

use std::io;
use std::ops::Range;

use super::prefilter::{Prefilter, Stretch};
use super::scanner::semblance;
use super::{BLOCK, count_lines, first_break, last_break};
use crate::observe::line::{Before, Semblance};
use crate::source::Text;

/// A trigger may start in one block and end in the next.
const OVERLAP: usize = 512;

/// What the prefilter found in one span.
#[derive(Default)]
pub struct Survey {
    pub hits: Vec<Hit>,
    /// Only its lines were counted.
    pub is_unsearched: bool,
    pub lines: u64,
}

/// A piece that holds a trigger.
pub struct Hit {
    pub offset: u64,
    /// The lines before it in the span.
    pub lines: u32,
    pub semblance: Option<Semblance>,
}

pub struct Surveyor<'a> {
    pub text: &'a Text,
    pub prefilter: &'a Prefilter,
    pub weighs_any_digit: bool,
}

impl Surveyor<'_> {
    /// A search is of no use where the scanner will read every line.
    pub fn survey(
        &self,
        span: Range<u64>,
        is_searched: bool,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Survey> {
        let mut survey = Survey {
            is_unsearched: !is_searched,
            ..Survey::default()
        };
        buffer.resize(BLOCK + OVERLAP, 0);
        for start in span.clone().step_by(BLOCK) {
            let read = self.text.read_at(start, buffer)?;
            let length = read.min(BLOCK).min((span.end - start) as usize);
            if survey.is_unsearched {
                survey.lines += count_lines(&buffer[..length]);
            } else {
                self.survey_block(&buffer[..read], start, length, &mut survey);
            }
        }
        Ok(survey)
    }

    /// The bytes past `length` are the next block's.
    fn survey_block(&self, bytes: &[u8], start: u64, length: usize, survey: &mut Survey) {
        let hit_at = |index: usize, lines: u64, semblance| Hit {
            offset: start + index as u64,
            lines: lines as u32,
            semblance,
        };
        // A block without a line end, or one that is gone, is for the scanner to deal with.
        if first_break(&bytes[..length]).is_none() {
            survey.hits.push(hit_at(0, survey.lines, None));
        }
        let mut from = 0;
        while from < length {
            let Stretch { hit, lines } = self.prefilter.search(&bytes[from..]);
            let Some(hit) = hit.map(|hit| from + hit).filter(|&hit| hit < length) else {
                let end = hit.map_or(bytes.len(), |hit| from + hit);
                // A trigger that starts here may be known by bytes in the overlap.
                let within = length - usize::from(hit.is_some());
                survey.lines += lines - count_lines(&bytes[within..end]);
                survey
                    .hits
                    .extend(hit.map(|_| hit_at(within, survey.lines, None)));
                survey.lines += count_lines(&bytes[within..length]);
                return;
            };
            survey.lines += lines;
            let before = last_break(&bytes[..hit]).filter(|&index| bytes[index] == b'\n');
            let end = first_break(&bytes[hit..]).map(|index| hit + index);
            let piece = before.zip(end).and_then(|(before, end)| {
                let trigger = Some(hit - before - 1);
                semblance(
                    &bytes[before + 1..end],
                    Before::default(),
                    trigger,
                    self.weighs_any_digit,
                )
            });
            survey.hits.push(hit_at(hit, survey.lines, piece));
            from = end.map_or(length, |end| (end + 1).min(length));
            survey.lines += u64::from(bytes[from - 1] == b'\n');
        }
    }
}
