//! Searches within one line. `memchr` is as fast on long texts, but on a line most of its time goes to
//! choosing a routine and calling it. These are inlined, with their needles as constants.

use wide::u8x16;

const LANES: usize = 16;

/// Sixteen bytes of a text. Its tests give one bit for each.
#[derive(Clone, Copy)]
pub struct Chunk(u8x16);

impl Chunk {
    #[inline(always)]
    fn at(bytes: &[u8], start: usize) -> Self {
        let mut lanes = [0; LANES];
        lanes.copy_from_slice(&bytes[start..start + LANES]);
        Self(lanes.into())
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, bytes: &[u8; N]) -> u32 {
        bytes.iter().fold(u8x16::splat(0), |any, &byte| any | self.0.cmp_eq(u8x16::splat(byte))).move_mask() as u32
    }

    #[inline(always)]
    pub fn digits(self) -> u32 {
        let value = self.0 - u8x16::splat(b'0');
        value.cmp_eq(value.min(u8x16::splat(9))).move_mask() as u32
    }

    /// Control bytes, and those that aren't ASCII.
    #[inline(always)]
    pub fn unprintable(self) -> u32 {
        (self.0 | self.0.cmp_eq(self.0.min(u8x16::splat(0x1f)))).move_mask() as u32
    }
}

/// The first of `count` offsets, at least sixteen, that `test` marks and `confirm` accepts.
#[inline(always)]
fn search(count: usize, test: impl Fn(usize) -> u32, confirm: impl Fn(usize) -> bool) -> Option<usize> {
    let first_in = |start: usize| {
        let mut marked = test(start);
        while marked != 0 {
            let offset = start + marked.trailing_zeros() as usize;
            if confirm(offset) {
                return Some(offset);
            }
            marked &= marked - 1;
        }
        None
    };
    let (mut start, last) = (0, count - LANES);
    while start < last {
        if let Some(offset) = first_in(start) {
            return Some(offset);
        }
        start += LANES;
    }
    // The last chunk overlaps its neighbour rather than fall short.
    first_in(last)
}

/// The first byte that `test` marks.
#[inline(always)]
pub fn position(bytes: &[u8], test: impl Fn(Chunk) -> u32) -> Option<usize> {
    if bytes.len() >= LANES {
        return search(bytes.len(), |start| test(Chunk::at(bytes, start)), |_| true);
    }
    let mut lanes = [0; LANES];
    lanes[..bytes.len()].copy_from_slice(bytes);
    Some(test(Chunk(lanes.into())).trailing_zeros() as usize).filter(|&index| index < bytes.len())
}

/// Whether each of these bytes occurs.
#[inline(always)]
pub fn holds<const N: usize>(bytes: &[u8], wanted: &[u8; N]) -> [bool; N] {
    let Some(last) = bytes.last_chunk() else { return wanted.map(|byte| bytes.contains(&byte)) };
    let test = |chunk: &[u8; LANES], index: usize| u8x16::from(*chunk).cmp_eq(u8x16::splat(wanted[index]));
    let mut seen: [u8x16; N] = std::array::from_fn(|index| test(last, index));
    for chunk in bytes.as_chunks().0 {
        seen = std::array::from_fn(|index| seen[index] | test(chunk, index));
    }
    seen.map(u8x16::any)
}

/// Where `needle` first starts.
#[inline(always)]
pub fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    let (&first, &last) = (needle.first()?, needle.last()?);
    let count = (bytes.len() + 1).checked_sub(needle.len())?;
    let is_at = |start: usize| bytes[start..].starts_with(needle);
    if count < LANES {
        return (0..count).find(|&start| bytes[start] == first && is_at(start));
    }
    let (heads, tails) = (&bytes[..count], &bytes[needle.len() - 1..]);
    search(count, |start| Chunk::at(heads, start).any_of(&[first]) & Chunk::at(tails, start).any_of(&[last]), is_at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_agree_with_plain_ones_at_every_length_and_offset() {
        for (length, at) in (0..70).flat_map(|length| (0..=length).map(move |at| (length, at))) {
            let mut text = b"a-c".repeat(24)[..length].to_vec();
            text.splice(at..at, *b"abc\xe9/:9");
            for text in [&text[..], &text[..length]] {
                assert_eq!(find(text, b"abc"), text.windows(3).position(|window| window == b"abc"));
                assert_eq!(position(text, |chunk| chunk.any_of(b"b\0")), text.iter().position(|&byte| byte == b'b'));
                assert_eq!(position(text, Chunk::unprintable), text.iter().position(|&byte| byte == 0xe9));
                assert_eq!(position(text, Chunk::digits), text.iter().position(u8::is_ascii_digit));
                assert_eq!(holds(text, b"b9z"), b"b9z".map(|byte| text.contains(&byte)));
            }
        }
    }
}
