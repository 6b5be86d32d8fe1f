//! Scans a text on several cores. Each thread prepares a span, and takes the scanner through it when its
//! turn comes, so that what it prepared never leaves its core.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::listener::Audience;
use super::outlook::Outlook;
use super::prefilter::Prefilter;
use super::reader::Reader;
use super::rehearsal::Understudy;
use super::scanner::Scanner;
use super::survey::Surveyor;
use super::turns::{Hand, Turns};
use crate::source::{Text, lock};

/// One thread's usual unit of work, and the spacing of the line index.
const SPAN: u64 = 1 << 20;
/// The prefilter is tuned to this much text from each of a few places.
const SAMPLE: u64 = 8 << 10;

/// What the threads of one scan share.
struct Crew<'a, L> {
    text: &'a Text,
    turns: Turns,
    reader: Mutex<Reader<'a, L>>,
    outlook: Mutex<Outlook>,
}

/// What one thread keeps from span to span.
struct Kit<'a> {
    surveyor: Surveyor<'a>,
    understudy: Understudy,
    buffer: Vec<u8>,
}

/// Scans `text` from where the scanner is up to `end`. Returns how many bytes were no longer there to read.
pub fn scan(
    text: &Text,
    end: u64,
    scanner: &mut Scanner<impl Audience>,
    threads: usize,
) -> io::Result<u64> {
    scan_by_spans(text, end, scanner, threads, SPAN)
}

pub(super) fn scan_by_spans(
    text: &Text,
    end: u64,
    scanner: &mut Scanner<impl Audience>,
    threads: usize,
    span: u64,
) -> io::Result<u64> {
    let start = scanner.end();
    if scanner.is_due_for_tuning(end) && end >= start + SAMPLE {
        scanner.tune(&sample(text, start..end)?, end);
    }
    let is_long = end.saturating_sub(start) >= 4 * span;
    let prefilter = is_long.then(|| scanner.prefilter()).flatten();
    let mut reader = Reader::new(text, scanner, end);
    match &prefilter {
        Some(prefilter) => {
            let turns = Turns::new(start..end, reader.scanner.position().line);
            reader = Crew::read(text, prefilter, turns, Outlook::new(span), reader, threads)?;
        }
        None => reader.read_all()?,
    }
    reader.report(end);
    reader.scanner.rest();
    Ok(reader.missed)
}

fn sample(text: &Text, range: Range<u64>) -> io::Result<Vec<u8>> {
    let starts =
        [1, 3, 5, 7].map(|eighths| range.start + (range.end - range.start - SAMPLE) / 8 * eighths);
    Ok(starts
        .iter()
        .map(|&start| text.read(start..start + SAMPLE))
        .collect::<io::Result<Vec<_>>>()?
        .concat())
}

impl<'a, L: Audience> Crew<'a, L> {
    fn read(
        text: &'a Text,
        prefilter: &Prefilter,
        turns: Turns,
        outlook: Outlook,
        mut reader: Reader<'a, L>,
        threads: usize,
    ) -> io::Result<Reader<'a, L>> {
        reader.read_piece(reader.scanner.end(), reader.scanner.position().line)?;
        let kit = || Kit {
            surveyor: Surveyor::new(text, prefilter, reader.scanner.weighs_any_digit()),
            understudy: Understudy::of(reader.scanner),
            buffer: Vec::new(),
        };
        let (own, others): (_, Vec<_>) = (kit(), (1..threads).map(|_| kit()).collect());
        let crew = Self {
            text,
            turns,
            reader: reader.into(),
            outlook: outlook.into(),
        };
        std::thread::scope(|scope| {
            let spawn = |kit| scope.spawn(|| crew.work(kit));
            let others: Vec<_> = others.into_iter().map(spawn).collect();
            others.into_iter().fold(crew.work(own), |result, thread| {
                let stopped = |_| Err(io::Error::other("a scanning thread stopped"));
                result.and(thread.join().unwrap_or_else(stopped))
            })
        })?;
        let mut reader = crew
            .reader
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        reader.read_to_end(crew.turns.last_line())?;
        Ok(reader)
    }

    fn work(&self, mut kit: Kit) -> io::Result<()> {
        let length = || lock(&self.outlook).span();
        while let Some(hand) = self.turns.deal(length()) {
            self.play(hand, &mut kit)?;
        }
        Ok(())
    }

    /// Does nothing if another thread has given up.
    fn play(&self, hand: Hand, kit: &mut Kit) -> io::Result<()> {
        let (text, span) = (self.text, hand.span.clone());
        let is_searched = lock(&self.outlook).is_worth_searching();
        let survey = kit
            .surveyor
            .survey(span.clone(), is_searched, &mut kit.buffer)?;
        let Some(line) = hand.count(survey.lines) else {
            return Ok(());
        };
        let script = lock(&self.outlook).script();
        let rehearsal = match script {
            Some(script) => kit
                .understudy
                .rehearse(text, span.clone(), line, &script, || hand.must_wait())?,
            None => None,
        };
        if hand.wait().is_none() {
            return Ok(());
        }
        let mut reader = lock(&self.reader);
        text.index_line(span.start, line);
        let mut read_twice = 0;
        if let Some(rehearsal) = rehearsal {
            let spared = reader.read_rehearsed(span.start, line, rehearsal)?;
            read_twice = reader.scanner.end().saturating_sub(span.start + spared);
        }
        reader.read_surveyed(span.clone(), line, survey)?;
        reader.report(span.start);
        let hot_share =
            std::mem::take(&mut reader.hot_bytes) as f64 / (span.end - span.start) as f64;
        lock(&self.outlook).update(hot_share, read_twice, reader.scanner);
        drop(reader);
        hand.pass_on();
        Ok(())
    }
}
