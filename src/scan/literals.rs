//! Searches for hundreds of literals at once, at several gigabytes a second.
//!
//! A SIMD search is fast for a few dozen literals only. But a literal of seven bytes or more covers
//! a whole aligned four-byte word wherever it lies, so for those it is enough to look up one word in
//! four. That costs the same however many there are. The few short ones get the SIMD search.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use foldhash::HashMap;

const WORD: usize = 4;
const LONG: usize = 2 * WORD - 1;
/// Bytes whose words are tested together, so that there is one branch for all of them.
const GROUP: usize = 32;
const TABLE_BITS: u32 = 16;

/// A literal is known by the part of it that has the fewest words from here, since each costs a closer look.
const ORDINARY: &str = "[rank0]: [INFO] [DEBUG] trainer.py: Epoch epoch step steps iteration iter batch train_loss val_loss \
    top1_error error rate learning grad_norm tokens/s samples time elapsed memory, accuracy | NCCL INFO rank ranks= \
    count process the of to ===== ----- ..... ***** _____        ";

pub struct Literals {
    short: AhoCorasick,
    long: Vec<Vec<u8>>,
    /// Whether any word of interest has this hash.
    table: Box<[bool; 1 << TABLE_BITS]>,
    /// For each word of interest, its literals and where it lies in them.
    owners: HashMap<u32, Vec<(usize, usize)>>,
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

fn hash(word: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS)) as usize
}

impl Literals {
    pub fn new(literals: &[String]) -> anyhow::Result<Self> {
        let all_short: BTreeSet<_> = literals.iter().filter(|literal| literal.len() < LONG).collect();
        let is_covered =
            |literal: &&String| all_short.iter().any(|other| other != literal && literal.contains(other.as_str()));
        let short: Vec<_> = all_short.iter().copied().filter(|literal| !is_covered(literal)).collect();
        let long =
            literals.iter().filter(|literal| literal.len() >= LONG && !crate::text::contains_any(literal, &short));
        let long: Vec<_> = long.map(|literal| literal.as_bytes().to_vec()).collect();
        let ordinary: foldhash::HashSet<u32> = ORDINARY.as_bytes().windows(WORD).map(word).collect();
        let (mut table, mut owners) = (Box::new([false; 1 << TABLE_BITS]), HashMap::<u32, Vec<_>>::default());
        for (index, literal) in long.iter().enumerate() {
            // Words that are already in the table cost nothing more.
            let cost = |word: u32| 8 * usize::from(ordinary.contains(&word)) + usize::from(!owners.contains_key(&word));
            let start = (0..=literal.len() - LONG)
                .min_by_key(|&start| literal[start..start + LONG].windows(WORD).map(word).map(cost).sum::<usize>());
            for offset in start.unwrap_or(0)..start.unwrap_or(0) + WORD {
                table[hash(word(&literal[offset..]))] = true;
                owners.entry(word(&literal[offset..])).or_default().push((index, offset));
            }
        }
        Ok(Self {
            short: AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(short)?,
            long,
            table,
            owners,
        })
    }

    /// A position inside a literal, in the first line that holds one.
    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        let short = self.short.find(bytes).map(|found| found.start());
        self.find_long(bytes, short.unwrap_or(bytes.len())).or(short)
    }

    /// Looks at the words that start before `end`.
    fn find_long(&self, bytes: &[u8], end: usize) -> Option<usize> {
        let words = &bytes[..(end + WORD - 1).min(bytes.len())];
        let (groups, rest) = words.as_chunks::<GROUP>();
        let is_candidate = |bytes: &[u8; WORD]| self.table[hash(u32::from_le_bytes(*bytes))];
        let look_closer = |start: usize, group: &[u8]| {
            let candidates = group.as_chunks::<WORD>().0.iter().enumerate().filter(|(_, word)| is_candidate(word));
            candidates.map(|(index, _)| start + index * WORD).find(|&at| self.is_in_literal(bytes, at))
        };
        for (index, group) in groups.iter().enumerate() {
            let has_candidate = group.as_chunks::<WORD>().0.iter().fold(false, |any, word| any | is_candidate(word));
            if has_candidate && let Some(hit) = look_closer(index * GROUP, group) {
                return Some(hit);
            }
        }
        look_closer(groups.len() * GROUP, rest)
    }

    fn is_in_literal(&self, bytes: &[u8], at: usize) -> bool {
        let mut owners = self.owners.get(&word(&bytes[at..])).into_iter().flatten();
        owners.any(|&(index, offset)| {
            at.checked_sub(offset).is_some_and(|start| bytes[start..].starts_with(&self.long[index]))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trigger_is_found_at_every_alignment() {
        let triggers = crate::testing::engine().knowledge.triggers.texts();
        let literals = Literals::new(triggers).unwrap();
        for (trigger, before, after) in
            triggers.iter().flat_map(|trigger| (0..40).map(move |before| (trigger, before, before % 5)))
        {
            let text = format!("{}{trigger}{}", "~".repeat(before), "~".repeat(after));
            let hit = literals.find(text.as_bytes());
            assert!(hit.is_some_and(|hit| (before..before + trigger.len()).contains(&hit)), "{text}");
        }
        assert_eq!(literals.find(ORDINARY.replace("___", "").as_bytes()), None);
    }

    #[test]
    fn the_short_triggers_are_few_enough_for_the_simd_search() {
        let short = Literals::new(crate::testing::engine().knowledge.triggers.texts()).unwrap().short;
        assert!(short.patterns_len() <= 32 && short.min_pattern_len() >= 4);
    }
}
