//! Finds the lines that hold a trigger, and so could start something.

use super::first_break;
use crate::line::{has_hidden_bytes, spellings, strip_hidden_bytes};
use crate::literals::Literals;

/// Each of the search's passes runs to the end of a window, so windows start small, for when hits are close.
const WINDOWS: [usize; 2] = [256, 16 << 10];

pub struct Prefilter(Literals);

impl Prefilter {
    pub fn new(triggers: &[Vec<u8>]) -> Self {
        Self(Literals::new(triggers.iter().flat_map(|trigger| spellings(trigger)).collect(), &[]))
    }

    /// One that finds the same, but is faster on text like `sample`.
    pub fn tuned_to(&self, sample: &[u8]) -> Self {
        Self(Literals::new(self.0.all().to_vec(), sample))
    }

    /// A position in the first piece that holds a trigger.
    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        let (mut start, mut size, mut plain) = (0, WINDOWS[0], Vec::new());
        while start < bytes.len() {
            let least = (start + size).min(bytes.len());
            let end = first_break(&bytes[least..]).map_or(bytes.len(), |index| least + index);
            if let Some(hit) = self.find_in(&bytes[start..end], &mut plain) {
                return Some(start + hit);
            }
            (start, size) = (end, (4 * size).min(WINDOWS[1]));
        }
        None
    }

    fn find_in(&self, pieces: &[u8], plain: &mut Vec<u8>) -> Option<usize> {
        if !has_hidden_bytes(pieces) {
            return self.0.find(pieces);
        }
        strip_hidden_bytes(pieces, plain);
        let breaks = |bytes| memchr::memchr3_iter(b'\n', b'\r', 0, bytes);
        let earlier_pieces = breaks(&plain[..self.0.find(plain)?]).count();
        Some(breaks(pieces).take(earlier_pieces).last().map_or(0, |index| index + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_cleaning_undoes_hides_a_trigger() {
        let prefilter = Prefilter::new(&["in File \"<".into()]);
        let before = b"\x1b[1ma & b\x1b]0;unfinished title\n";
        let lines: [&[u8]; 7] = [
            b"in Fi\x1b[31mle \"<",
            b"in Fi\x08le \"<",
            b"in File &quot;&lt;",
            "in File “&lt;".as_bytes(),
            "in\u{a0}File \"<".as_bytes(),
            b"in\xa0File \x93<",
            b"in File &qu\x1b[0mot;<",
        ];
        for line in lines {
            assert_eq!(prefilter.find(&[before, line].concat()), Some(before.len()), "{}", line.escape_ascii());
        }
        assert_eq!(prefilter.find(before), None);
    }
}
