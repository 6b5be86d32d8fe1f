//! Finds the pieces that hold a trigger without searching them, where the log prints the same lines
//! again and again with other digits. It must not know what any trigger starts.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use nohash_hasher::IntMap;

use super::blur::Blur;
use super::prefilter::{LARGEST_WINDOW, Prefilter, window};
use crate::observe::line::{Semblance, word_start};

const MOST_KEYS: usize = 14_000;
/// A new piece costs as much as searching this many bytes besides its own, of which each costs double.
const COST_OF_A_PIECE: usize = 600;
/// What may be spent on new pieces at first, and at most, in bytes of searching.
const CREDIT: isize = 6 << 20;
/// One part in this many of what is searched goes to trying again.
const RETRY: usize = 32;

pub struct Sieve {
    blur: Blur,
    memory: Memory,
}

struct Memory {
    /// By the hash of a blurred piece: where the word of the first trigger could start, with some digits.
    suspicions: IntMap<u64, Option<u32>>,
    /// By that hash and the true text from that word on.
    hits: IntMap<u64, Option<(u32, Option<Semblance>)>>,
    weighs_any_digit: bool,
    credit: isize,
}

impl Sieve {
    /// `None` if the processor doesn't allow it.
    pub fn new(weighs_any_digit: bool) -> Option<Self> {
        let memory = Memory {
            suspicions: IntMap::default(),
            hits: IntMap::default(),
            weighs_any_digit,
            credit: CREDIT,
        };
        Blur::new().map(|blur| Self { blur, memory })
    }

    /// Whether to sift this many bytes. If not, it takes them to be searched.
    pub fn pays(&mut self, length: usize) -> bool {
        let pays = self.memory.credit > 0;
        let saved = if pays { length / 2 } else { length / RETRY };
        self.memory.credit = CREDIT.min(self.memory.credit + saved as isize);
        pays
    }

    /// Shows `visit` each piece's first hit, the line ends before it, and its semblance if it is a whole
    /// line's first. Returns the line ends in all.
    pub fn sift(
        &mut self,
        bytes: &[u8],
        prefilter: &Prefilter,
        mut visit: impl FnMut(usize, u64, Option<Semblance>),
    ) -> u64 {
        let (mut base, mut lines) = (0, 0);
        while base < bytes.len() {
            let raw = window(&bytes[base..], LARGEST_WINDOW / 2);
            let (blurred, breaks) = self.blur.of(raw);
            let mut start = 0;
            for end in breaks.iter().map(|&end| end as usize).chain([raw.len()]) {
                if start < end
                    && let Some((hit, semblance)) =
                        self.memory
                            .hit(&raw[start..end], &blurred[start..end], prefilter)
                {
                    let is_whole =
                        bytes[..base + start].ends_with(b"\n") && base + end < bytes.len();
                    visit(
                        base + start + hit as usize,
                        lines,
                        semblance.filter(|_| is_whole),
                    );
                }
                lines += u64::from(raw.get(end) == Some(&b'\n'));
                start = end + 1;
            }
            base += raw.len();
        }
        lines
    }
}

impl Memory {
    #[inline(always)]
    fn hit(
        &mut self,
        piece: &[u8],
        blurred: &[u8],
        prefilter: &Prefilter,
    ) -> Option<(u32, Option<Semblance>)> {
        let shape = hash(0, blurred);
        let suspicion = match self.suspicions.get(&shape) {
            Some(&known) => known,
            None => self.suspect(shape, blurred, prefilter),
        };
        let key = hash(shape, piece.get(suspicion? as usize..)?);
        match self.hits.get(&key) {
            Some(&known) => known,
            None => self.search(key, piece, prefilter),
        }
    }

    #[inline(never)]
    fn suspect(&mut self, shape: u64, blurred: &[u8], prefilter: &Prefilter) -> Option<u32> {
        let hit = prefilter.for_blurred_text().search(blurred).hit;
        let exact_from = |hit| {
            if self.weighs_any_digit {
                0
            } else {
                word_start(blurred, hit) as u32
            }
        };
        let suspicion = hit.map(exact_from);
        self.charge(blurred);
        remember(&mut self.suspicions, shape, suspicion)
    }

    #[inline(never)]
    fn search(
        &mut self,
        key: u64,
        piece: &[u8],
        prefilter: &Prefilter,
    ) -> Option<(u32, Option<Semblance>)> {
        let hit = prefilter.search(piece).hit.map(|hit| {
            let exact_from = if self.weighs_any_digit { 0 } else { hit };
            (hit as u32, Semblance::of(piece, Some(exact_from)))
        });
        self.charge(piece);
        remember(&mut self.hits, key, hit)
    }

    fn charge(&mut self, piece: &[u8]) {
        self.credit -= (COST_OF_A_PIECE + 2 * piece.len()) as isize;
    }
}

#[inline(always)]
fn hash(seed: u64, bytes: &[u8]) -> u64 {
    let mut hasher = FixedState::with_seed(seed).build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

fn remember<T: Copy>(known: &mut IntMap<u64, T>, key: u64, value: T) -> T {
    if known.len() == MOST_KEYS {
        known.clear();
    }
    known.insert(key, value);
    value
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::prefilter::{Scratch, SharedPrefilter};
    use super::super::{count_lines, first_break};
    use super::*;
    use crate::testing::{engine, seeded};

    fn prefilter() -> std::sync::Arc<Prefilter> {
        SharedPrefilter::new(engine().knowledge.triggers.texts().into()).current()
    }

    #[test]
    fn lines_that_never_recur_are_soon_searched_instead() {
        let Some(mut sieve) = Sieve::new(false) else {
            return assert!(!super::super::census::has_avx2());
        };
        let (prefilter, mut words) = (prefilter(), 0..);
        let mut sifted_share = |line: &mut dyn FnMut() -> String| {
            let blocks = (0..200).map(|_| (0..1000).map(|_| line()).collect::<String>());
            let sifted = blocks.filter(|block| {
                let pays = sieve.pays(block.len());
                pays && sieve.sift(block.as_bytes(), &prefilter, |_, _, _| {}) == 1000
            });
            sifted.count()
        };
        assert_eq!(
            sifted_share(&mut || format!("read {:07}\n", words.next().unwrap())),
            200
        );
        let spelt = |number: u32| {
            number
                .to_string()
                .bytes()
                .map(|digit| char::from(digit + 49))
                .collect::<String>()
        };
        assert!(sifted_share(&mut || format!("read {}\n", spelt(words.next().unwrap()))) < 20);
    }

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn it_finds_what_a_search_finds(
            pieces in prop::collection::vec("(at [0-2]{2} )?(x|cu[0-2]2|\\[[01]x|python[23]\\.[01]|Err\x1b\\[[0-3]mor: |CUDA 1[45]|File &#3[89];|oss.?\u{a0}nan){0,2}[\n\n\r\x00]", 0..900),
        ) {
            let Some(mut sieve) = Sieve::new(false) else { return Ok(()) };
            let (text, prefilter) = (pieces.concat().into_bytes(), prefilter());
            let (mut searched, mut sifted, mut next) = (Vec::new(), Vec::new(), 0);
            prefilter.search_all(&text, &mut Scratch::default(), |hit, lines| {
                if hit >= next {
                    searched.push((hit, lines));
                    next = hit + first_break(&text[hit..]).unwrap();
                }
            });
            let lines = sieve.sift(&text, &prefilter, |hit, lines, _| sifted.push((hit, lines)));
            prop_assert_eq!((sifted, lines), (searched, count_lines(&text)));
        }
    }
}
