//! Undoes the transport: colour, prefixes, glued progress bars and the damage of pasting.
//! Raw pieces of text go in, and lines that know their writer come out.

mod ansi;
mod clock;
mod logger;
mod paste;
mod prefix;
mod progress;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub use ansi::{decode, strip_escapes};
pub use clock::find_time;
pub use logger::Level;
pub use paste::is_talk;
pub use prefix::{Labels, Writer};
pub use progress::{announces_completion, glued_to_bar, is_bar, read_progress};

use crate::limits;
use crate::model::{Place, Time};
use crate::text::locate;

/// The bytes between two line ends, where CR and NUL end a line too.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    pub at: Place,
    pub before: Before<'a>,
}

/// The raw text just before a piece. It depends only on the piece's position, so a parser may read
/// it although the prefilter skipped those lines.
#[derive(Clone, Copy, Default)]
pub struct Before<'a>(pub &'a [u8]);

/// One writer's line.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// What the writer printed.
    pub text: &'a str,
    /// `text` without a logger's prefix.
    pub body: &'a str,
    /// The line with every prefix still on.
    pub raw: &'a str,
    pub writer: Writer<'a>,
    pub level: Option<Level>,
    pub time: Option<Time>,
    pub at: Place,
    pub before: Before<'a>,
}

impl<'a> Line<'a> {
    fn new(text: &'a str, raw: &'a str, writer: Writer<'a>, piece: &Piece<'a>) -> Self {
        let record = logger::read(text);
        let time = record.time.or(writer.time);
        Self { text, body: record.body, raw, writer, level: record.level, time, at: piece.at, before: piece.before }
    }

    /// Whether a logger's prefix shows that a new record starts here.
    pub fn is_logged(&self) -> bool {
        self.body.len() < self.text.len()
    }

    pub fn logger_prefix(&self) -> &'a str {
        &self.text[..self.text.len() - self.body.len()]
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }
}

impl<'a> Before<'a> {
    /// Shows `visit` the earlier lines that aren't blank, nearest first, until it returns something.
    pub fn find<T>(self, at: Place, mut visit: impl FnMut(&Line) -> Option<T>) -> Option<T> {
        let (mut end, mut at) = (self.0.len(), at);
        let labels = Labels::default();
        while end > 0 {
            at.line -= u64::from(self.0[end - 1] == b'\n' && at.line > 1);
            let start = memchr::memrchr3(b'\n', b'\r', 0, &self.0[..end - 1]).map_or(0, |index| index + 1);
            at.offset = at.offset.saturating_sub((end - start) as u64);
            let piece = Piece { bytes: &self.0[start..end - 1], at, before: Before::default() };
            let raw = decode(piece.bytes);
            let (writer, text) = labels.peel(&raw, Writer::default());
            let (bar, glued) = text.split_at(progress::bar_end(text).unwrap_or(0));
            for text in [glued, bar].into_iter().filter(|text| !text.trim_ascii().is_empty()) {
                if let Some(found) = visit(&Line::new(text, &raw, writer, &piece)) {
                    return Some(found);
                }
            }
            end = start;
        }
        None
    }

    /// The start of the physical line, where the piece follows a carriage return.
    fn line_head(self) -> Option<&'a [u8]> {
        let line = self.0.strip_suffix(b"\r")?;
        let line = &line[memchr::memrchr(b'\n', line).map_or(0, |index| index + 1)..];
        line.split(|&byte| byte == b'\r').next()
    }
}

/// Turns pieces into lines.
#[derive(Clone, Default)]
pub struct Cleaner {
    labels: Labels,
    /// The starts of lines that another writer's tag cut short, by writer.
    unfinished: BTreeMap<u64, String>,
}

impl Cleaner {
    /// A rank's line that needs none of the repairs, as nearly all in a storm of tracebacks are.
    /// One pass over its bytes takes the place of a search for each kind of damage.
    fn plain<'a>(&self, piece: &Piece<'a>) -> Option<(&'a str, Writer<'a>, &'a str)> {
        let is_suspect = |byte: u8| {
            !(b' '..=b'~').contains(&byte) | (byte == b'&') | (byte == b'%') | (byte == b'[') | (byte == b'`')
        };
        // Whole chunks are tested with SIMD, so the last one overlaps its neighbour rather than fall short.
        let is_in = |chunk: &[u8; 16]| chunk.iter().fold(false, |any, &byte| any | is_suspect(byte));
        let has_suspect = |bytes: &[u8]| bytes.last_chunk().is_none_or(is_in) || bytes.as_chunks().0.iter().any(is_in);
        let is_known_start = piece.bytes.starts_with(b"[rank") || piece.bytes.starts_with(b"frame #");
        if !is_known_start
            || !self.unfinished.is_empty()
            || piece.before.0.ends_with(b"\r")
            || has_suspect(&piece.bytes[1..])
        {
            return None;
        }
        // SAFETY: every byte has just been found to be ASCII.
        let raw = unsafe { std::str::from_utf8_unchecked(piece.bytes) };
        let mut writer = Writer::default();
        let text = prefix::rank_tag(raw, &mut writer).unwrap_or(raw);
        Some((raw, writer, text))
    }

    /// `in_block` says that some failure is being read: only then are cut lines worth mending.
    pub fn clean(&mut self, piece: &Piece, in_block: bool, emit: &mut impl FnMut(&Line)) {
        if !in_block {
            self.unfinished.clear();
        }
        if let Some((raw, writer, text)) = self.plain(piece) {
            return paste::unflatten(text, |text| emit(&Line::new(text, raw, writer, piece)));
        }
        let decoded = decode(piece.bytes);
        let raw = paste::undo_markup(&decoded);
        let head = piece.before.line_head().map(decode);
        let inherited = head.as_ref().map_or_else(Writer::default, |head| self.labels.peel(head, Writer::default()).0);
        self.labels.learn(&raw);

        let mut rest = &*raw;
        let mut outer = inherited.outer();
        loop {
            let (writer, text) = self.labels.peel(rest, outer);
            let cut = progress::bar_end(text).into_iter().chain(prefix::next_tag(text, &writer)).min();
            let (text, after) = text.split_at(cut.unwrap_or(text.len()));
            let mended = match self.unfinished.remove(&writer.id()) {
                Some(start) => Cow::Owned(start + text),
                None => Cow::Borrowed(text),
            };
            if writer.tags_every_write && prefix::starts_with_mpi_tag(after) && mended.len() < limits::MESSAGE_BYTES {
                self.unfinished.insert(writer.id(), mended.into_owned());
            } else {
                paste::unflatten(&mended, |text| emit(&Line::new(text, &raw, writer, piece)));
            }
            if after.trim_ascii().is_empty() {
                return;
            }
            (rest, outer) = (after, writer.outer());
        }
    }
}

/// A piece's text as the parsers will see it, but with its prefixes.
pub fn without_markup(bytes: &[u8]) -> String {
    paste::undo_markup(&decode(bytes)).into_owned()
}

/// Whether the text could hold a Python traceback's first line, wherever in the line it starts.
pub fn traceback_header(text: &str) -> Option<usize> {
    let start = locate!(text, "Traceback ")?;
    let rest = &text[start + "Traceback ".len()..];
    (rest.starts_with("(most recent call last)") || rest.starts_with("of TorchScript")).then_some(start)
}

#[cfg(test)]
mod tests;
