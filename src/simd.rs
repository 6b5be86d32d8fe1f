//! Searches within one line. `memchr` is as fast on long texts, but on a line most of its time goes to
//! choosing a routine and calling it. These are inlined, with their needles as constants.

use wide::u8x16;

const LANES: usize = 16;

/// Sixteen bytes of a text. Its tests give one bit for each.
#[derive(Clone, Copy)]
pub struct Chunk(u8x16);

impl Chunk {
    #[inline(always)]
    pub fn any_of<const N: usize>(self, bytes: &[u8; N]) -> u32 {
        bytes
            .iter()
            .fold(u8x16::splat(0), |any, &byte| {
                any | self.0.cmp_eq(u8x16::splat(byte))
            })
            .move_mask() as u32
    }

    #[inline(always)]
    pub fn digits(self) -> u32 {
        self.digit_lanes().move_mask() as u32
    }

    #[inline(always)]
    fn digit_lanes(self) -> u8x16 {
        let value = self.0 - u8x16::splat(b'0');
        value.cmp_eq(value.min(u8x16::splat(9)))
    }

    /// Its bytes as one number, with every digit a `0`.
    #[inline(always)]
    pub fn blurred(self) -> u128 {
        let values = self.0 & self.digit_lanes() & u8x16::splat(0x0f);
        bytemuck::cast(self.0 ^ values)
    }

    /// The bytes that aren't ASCII.
    #[inline(always)]
    pub fn high(self) -> u32 {
        self.0.move_mask() as u32
    }

    /// Control bytes, and those that aren't ASCII.
    #[inline(always)]
    pub fn unprintable(self) -> u32 {
        (self.0 | self.0.cmp_eq(self.0.min(u8x16::splat(0x1f)))).move_mask() as u32
    }
}

/// Shows `visit` chunks that together hold every byte. The last overlaps its neighbour, or is padded.
#[inline(always)]
pub fn cover(bytes: &[u8], mut visit: impl FnMut(Chunk)) {
    let last = bytes.last_chunk().copied().unwrap_or_else(|| {
        let mut lanes = [0; LANES];
        lanes[..bytes.len()].copy_from_slice(bytes);
        lanes
    });
    for chunk in bytes[..bytes.len().saturating_sub(1)]
        .as_chunks::<LANES>()
        .0
    {
        visit(Chunk((*chunk).into()));
    }
    visit(Chunk(last.into()));
}

/// The first byte that `test` marks.
#[inline(always)]
pub fn position(bytes: &[u8], test: impl Fn(Chunk) -> u32) -> Option<usize> {
    if let Some(last) = bytes.last_chunk() {
        let first_in =
            |chunk: &[u8; LANES]| Some(test(Chunk((*chunk).into()))).filter(|&marked| marked != 0);
        let mut chunks = bytes.as_chunks().0.iter().enumerate();
        let found = chunks.find_map(|(index, chunk)| Some((index * LANES, first_in(chunk)?)));
        // The last chunk overlaps its neighbour rather than fall short.
        let (start, marked) = found.or_else(|| Some((bytes.len() - LANES, first_in(last)?)))?;
        return Some(start + marked.trailing_zeros() as usize);
    }
    let mut lanes = [0; LANES];
    lanes[..bytes.len()].copy_from_slice(bytes);
    Some(test(Chunk(lanes.into())).trailing_zeros() as usize).filter(|&index| index < bytes.len())
}

/// Whether each of these bytes occurs.
#[inline(always)]
pub fn holds<const N: usize>(bytes: &[u8], wanted: &[u8; N]) -> [bool; N] {
    let Some(last) = bytes.last_chunk() else {
        return wanted.map(|byte| bytes.contains(&byte));
    };
    let test =
        |chunk: &[u8; LANES], index: usize| u8x16::from(*chunk).cmp_eq(u8x16::splat(wanted[index]));
    let mut seen: [u8x16; N] = std::array::from_fn(|index| test(last, index));
    for chunk in bytes.as_chunks().0 {
        seen = std::array::from_fn(|index| seen[index] | test(chunk, index));
    }
    seen.map(u8x16::any)
}

/// Where `needle` first starts.
#[inline(always)]
pub fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    let Some((&first, &last)) = needle.first().zip(needle.last()) else {
        return Some(0);
    };
    let count = (bytes.len() + 1).checked_sub(needle.len())?;
    let is_at = |start: usize| bytes[start..].starts_with(needle);
    let (heads, tails) = (&bytes[..count], &bytes[needle.len() - 1..]);
    let Some(last_chunks) = heads.last_chunk().zip(tails.last_chunk()) else {
        return (0..count).find(|&start| heads[start] == first && is_at(start));
    };
    let first_in = |start: usize, (head, tail): (&[u8; LANES], &[u8; LANES])| {
        let mut marked =
            Chunk((*head).into()).any_of(&[first]) & Chunk((*tail).into()).any_of(&[last]);
        while marked != 0 && !is_at(start + marked.trailing_zeros() as usize) {
            marked &= marked - 1;
        }
        (marked != 0).then(|| start + marked.trailing_zeros() as usize)
    };
    let mut chunks = heads
        .as_chunks()
        .0
        .iter()
        .zip(tails.as_chunks().0)
        .enumerate();
    chunks
        .find_map(|(index, chunks)| first_in(index * LANES, chunks))
        .or_else(|| first_in(count - LANES, last_chunks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covering_chunks_tell_apart_all_but_digits() {
        let blurred = |text: &[u8]| {
            let mut chunks = Vec::new();
            cover(text, |chunk| chunks.push(chunk.blurred()));
            chunks
        };
        for (length, at) in (1..50).flat_map(|length| (0..length).map(move |at| (length, at))) {
            let zeros = vec![b'0'; length];
            for byte in 0..=255u8 {
                let mut text = zeros.clone();
                text[at] = byte;
                assert_eq!(blurred(&text) == blurred(&zeros), byte.is_ascii_digit());
            }
        }
    }

    #[test]
    fn searches_agree_with_plain_ones_at_every_length_and_offset() {
        for (length, at) in (0..70).flat_map(|length| (0..=length).map(move |at| (length, at))) {
            let mut text = b"a-c".repeat(24)[..length].to_vec();
            text.splice(at..at, *b"abc\xe9/:9");
            for text in [&text[..], &text[..length]] {
                assert_eq!(
                    find(text, b"abc"),
                    text.windows(3).position(|window| window == b"abc")
                );
                assert_eq!(
                    position(text, |chunk| chunk.any_of(b"b\0")),
                    text.iter().position(|&byte| byte == b'b')
                );
                assert_eq!(
                    position(text, Chunk::unprintable),
                    text.iter().position(|&byte| byte == 0xe9)
                );
                assert_eq!(find(text, b""), Some(0));
                assert_eq!(
                    position(text, Chunk::digits),
                    text.iter().position(u8::is_ascii_digit)
                );
                assert_eq!(holds(text, b"b9z"), b"b9z".map(|byte| text.contains(&byte)));
            }
        }
    }
}
