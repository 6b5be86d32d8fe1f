//! Searches one span of a log for triggers, and counts its lines. It must not know what came before.

use std::io;
use std::ops::Range;

use super::prefilter::{Prefilter, Scratch};
use super::scanner::semblance;
use super::sieve::Sieve;
use super::{BLOCK, count_lines, first_break, last_break};
use crate::observe::line::Semblance;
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

/// One thread's own.
pub struct Surveyor<'a> {
    text: &'a Text,
    prefilter: &'a Prefilter,
    weighs_any_digit: bool,
    sieve: Option<Sieve>,
    scratch: Scratch,
}

impl<'a> Surveyor<'a> {
    pub fn new(text: &'a Text, prefilter: &'a Prefilter, weighs_any_digit: bool) -> Self {
        Self {
            text,
            prefilter,
            weighs_any_digit,
            sieve: Sieve::new(weighs_any_digit),
            scratch: Scratch::default(),
        }
    }

    /// A search is of no use where the scanner will read every line.
    pub fn survey(
        &mut self,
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
            let length = BLOCK.min((span.end - start) as usize);
            let read = self.text.read_at(start, &mut buffer[..length + OVERLAP])?;
            let length = length.min(read);
            if is_searched {
                self.survey_block(&buffer[..read], start, length, &mut survey);
            } else {
                survey.lines += count_lines(&buffer[..length]);
            }
        }
        Ok(survey)
    }

    /// The bytes past `length` are the next block's.
    fn survey_block(&mut self, bytes: &[u8], start: u64, length: usize, survey: &mut Survey) {
        let (hits, lines_before) = (&mut survey.hits, survey.lines);
        let mut add = |index: usize, lines: u64, semblance| {
            let (offset, lines) = (start + index as u64, (lines_before + lines) as u32);
            hits.push(Hit {
                offset,
                lines,
                semblance,
            });
        };
        // A block without a line end, or one that is gone, is for the scanner to deal with.
        if first_break(&bytes[..length]).is_none() {
            add(0, 0, None);
        }
        let add = |index, lines, semblance| {
            if index < length {
                add(index, lines, semblance);
            }
        };
        let sieve = self
            .sieve
            .as_mut()
            .and_then(|sieve| sieve.pays(length).then_some(sieve));
        let lines = match sieve {
            Some(sieve) => sieve.sift(bytes, self.prefilter, add),
            None => self.search(bytes, add),
        };
        survey.lines += lines - count_lines(&bytes[length..]);
    }

    /// Does what `Sieve::sift` does, by searching every byte.
    fn search(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(usize, u64, Option<Semblance>),
    ) -> u64 {
        let mut next_piece = 0;
        self.prefilter
            .search_all(bytes, &mut self.scratch, |hit, lines| {
                if hit < next_piece {
                    return;
                }
                let before = last_break(&bytes[..hit]).filter(|&index| bytes[index] == b'\n');
                let end = first_break(&bytes[hit..]).map(|index| hit + index);
                let piece = before.zip(end).and_then(|(before, end)| {
                    let (piece, trigger) = (&bytes[before + 1..end], Some(hit - before - 1));
                    semblance(piece, None, trigger, self.weighs_any_digit)
                });
                visit(hit, lines, piece);
                next_piece = end.unwrap_or(bytes.len());
            })
    }
}
