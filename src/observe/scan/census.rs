//! One pass over ordinary text in place of five: it counts the lines, and shows that there is no
//! hidden byte to strip and no short trigger to search for. It needs AVX2; elsewhere the five are made.

use crate::observe::line::HIDDEN_BYTES;

/// A short trigger is known by this many of its bytes.
const KNOWN: usize = 3;

/// What is wanted of an ASCII byte, by its low four bits. One shuffle looks up a whole vector.
type Table = [u8; 16];

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct Census {
    hidden: Table,
    /// The first of those bytes, and then each later one by the first's low bits.
    short: [Table; KNOWN],
}

/// What a text holds, or for a short trigger, may hold.
#[derive(Debug, PartialEq)]
pub struct Count {
    pub lines: u64,
    pub has_hidden_byte: bool,
    pub has_short_trigger: bool,
}

/// Every processor that has it has the other two, but a virtual machine may hide them.
pub fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("popcnt");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl Census {
    /// `None` if the processor or the triggers don't allow it.
    pub fn new<'a>(short_triggers: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        // No byte equals its own entry in this.
        let blank: Table = std::array::from_fn(|low| low as u8 ^ 1);
        let slot = |byte| usize::from(byte % 16);
        let (mut hidden, mut short) = (blank, [blank; KNOWN]);
        HIDDEN_BYTES
            .into_iter()
            .for_each(|byte| hidden[slot(byte)] = byte);
        for trigger in short_triggers {
            let is_free = |byte: u8| byte.is_ascii() && short[0][slot(byte)] == blank[slot(byte)];
            let known = trigger.windows(KNOWN).find(|known| is_free(known[0]))?;
            for (table, &byte) in short.iter_mut().zip(known) {
                table[slot(known[0])] = byte;
            }
        }
        has_avx2().then_some(Self { hidden, short })
    }

    pub fn count(&self, bytes: &[u8]) -> Count {
        // SAFETY: a census is made only where AVX2 is available.
        unsafe { avx2::count(self, bytes) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod avx2 {
    pub unsafe fn count(_: &super::Census, _: &[u8]) -> super::Count {
        unreachable!("no census is made here")
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Census, Count, KNOWN, Table};
    use crate::observe::line::HIDDEN_BYTES;

    const LANES: usize = 32;

    #[target_feature(enable = "avx2")]
    pub fn count(census: &Census, bytes: &[u8]) -> Count {
        let table = |table: Table| vector(&[table; 2].as_flattened().as_chunks().0[0]);
        let (hidden, [firsts, seconds, thirds]) = (table(census.hidden), census.short.map(table));
        // A shuffle can't look up the one hidden byte that isn't ASCII.
        const { assert!(HIDDEN_BYTES[0].is_ascii() && HIDDEN_BYTES[1].is_ascii()) };
        let (high, line_end) = (vector(&[HIDDEN_BYTES[2]; LANES]), vector(&[b'\n'; LANES]));
        let (mut lines, [mut shorts, mut hiddens]) = (0, [_mm256_setzero_si256(); 2]);
        let mut take = |bytes: &[u8]| {
            let mut counts = _mm256_setzero_si256();
            let [chunks, nexts, lasts] = [0, 1, 2].map(|start| bytes[start..].as_chunks().0);
            for ((chunk, next), last) in chunks.iter().zip(nexts).zip(lasts) {
                let chunk = vector(chunk);
                let has =
                    |table, wanted| _mm256_cmpeq_epi8(_mm256_shuffle_epi8(table, chunk), wanted);
                let goes_on =
                    _mm256_and_si256(has(seconds, vector(next)), has(thirds, vector(last)));
                let is_hidden = _mm256_or_si256(has(hidden, chunk), _mm256_cmpeq_epi8(chunk, high));
                shorts = _mm256_or_si256(shorts, _mm256_and_si256(has(firsts, chunk), goes_on));
                hiddens = _mm256_or_si256(hiddens, is_hidden);
                counts = _mm256_sub_epi8(counts, _mm256_cmpeq_epi8(chunk, line_end));
            }
            lines += lanes(counts).into_iter().map(u64::from).sum::<u64>();
        };
        // A lane counts to 255 at most.
        const ROUND: usize = 255 * LANES;
        let whole = bytes.len().saturating_sub(KNOWN - 1) / LANES * LANES;
        for start in (0..whole).step_by(ROUND) {
            take(&bytes[start..whole.min(start + ROUND) + KNOWN - 1]);
        }
        let mut padded = [b' '; 2 * LANES + KNOWN - 1];
        padded[..bytes.len() - whole].copy_from_slice(&bytes[whole..]);
        take(&padded);
        Count {
            lines,
            has_hidden_byte: lanes(hiddens) != [0; LANES],
            has_short_trigger: lanes(shorts) != [0; LANES],
        }
    }

    fn vector(bytes: &[u8; LANES]) -> __m256i {
        bytemuck::cast(*bytes)
    }

    fn lanes(vector: __m256i) -> [u8; LANES] {
        bytemuck::cast(vector)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_hidden_bytes_and_triggers_count_at_every_offset() {
        let Some(census) = Census::new([b"abc".as_slice(), b"axyz"].into_iter()) else {
            return assert!(!has_avx2());
        };
        let kinds = [
            ("abc", false, true),
            ("axyz", false, true),
            ("\x1b", true, false),
            ("\x08", true, false),
            ("\u{a0}", true, false),
            ("ab-c a-c qbc ██ à \0\x01\x01\0", false, false),
        ];
        for (before, after) in (0..70)
            .chain([20_000])
            .flat_map(|before| (0..40).map(move |after| (before, after)))
        {
            for (middle, has_hidden_byte, has_short_trigger) in kinds {
                let text = "\n".repeat(before) + middle + &"\n".repeat(after);
                assert_eq!(
                    census.count(text.as_bytes()),
                    Count {
                        lines: (before + after) as u64,
                        has_hidden_byte,
                        has_short_trigger
                    }
                );
            }
        }
    }

    #[test]
    fn the_built_in_triggers_fit() {
        let triggers = <crate::literals::Literals>::new(
            crate::testing::engine().knowledge.triggers.texts().into(),
            &[],
        );
        assert_eq!(
            triggers.short().collect::<Vec<_>>(),
            [b"[0x".as_slice(), b"cu1", b"OS: "]
        );
        assert_eq!(Census::new(triggers.short()).is_some(), has_avx2());
    }
}
