//! Bytes to text, without escape sequences.

use std::borrow::Cow;

use crate::simd;
use crate::source::to_text;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;
/// Its second byte, after 0xc2.
const NO_BREAK_SPACE: u8 = 0xa0;
/// Without these, the parsers see a text's own bytes, markup apart.
pub const HIDDEN_BYTES: [u8; 3] = [ESC, BACKSPACE, NO_BREAK_SPACE];

/// One line's text.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if memchr::memchr2(ESC, BACKSPACE, bytes).is_none() {
        return to_text(bytes);
    }
    let mut plain = Vec::new();
    strip_escapes(bytes, &mut plain);
    drop_backspaces(&mut plain);
    to_text(&plain).into_owned().into()
}

/// After `strip_escapes`, this leaves the bytes that the parsers would see, markup apart.
pub fn strip_other_hidden_bytes(plain: &mut Vec<u8>) {
    let Some(mut from) = memchr::memchr2(BACKSPACE, NO_BREAK_SPACE, plain) else {
        return;
    };
    while let Some(at) = memchr::memchr(NO_BREAK_SPACE, &plain[from..]).map(|index| from + index) {
        if plain[..at].ends_with(&[0xc2]) {
            plain[at - 1..=at].copy_from_slice(&[BACKSPACE, b' ']);
        }
        from = at + 1;
    }
    drop_backspaces(plain);
}

fn drop_backspaces(plain: &mut Vec<u8>) {
    if memchr::memchr(BACKSPACE, plain).is_some() {
        plain.retain(|&byte| byte != BACKSPACE);
    }
}

/// Fills `plain` with the text less its escape sequences. An unfinished one ends with its line, and every
/// line end stays.
pub fn strip_escapes(mut bytes: &[u8], plain: &mut Vec<u8>) {
    const STRIDE: usize = 32;
    plain.resize(bytes.len(), 0);
    let mut kept = 0;
    while !bytes.is_empty() {
        // A copy of fixed length is two instructions. What it takes too much is written over.
        let (length, escape) = match (
            bytes.first_chunk::<STRIDE>(),
            plain[kept..].first_chunk_mut(),
        ) {
            (Some(chunk), Some(room)) => {
                *room = *chunk;
                (STRIDE, simd::position(chunk, |chunk| chunk.any_of(&[ESC])))
            }
            _ => {
                plain[kept..][..bytes.len()].copy_from_slice(bytes);
                (bytes.len(), memchr::memchr(ESC, bytes))
            }
        };
        kept += escape.unwrap_or(length);
        let next = escape.map_or(length, |at| at + 1 + sequence_length(&bytes[at + 1..]));
        bytes = &bytes[next.min(bytes.len())..];
    }
    plain.truncate(kept);
}

/// How many bytes after an ESC belong to its sequence.
#[inline]
fn sequence_length(bytes: &[u8]) -> usize {
    let through_final = |start: usize, last_of_middle: u8| {
        let end = start
            + bytes[start..]
                .iter()
                .take_while(|byte| (0x20..=last_of_middle).contains(byte))
                .count();
        end + usize::from(bytes.get(end).is_some_and(u8::is_ascii_graphic))
    };
    match bytes.first() {
        Some(b'[') => through_final(1, 0x3f),
        Some(b']' | b'P' | b'X' | b'^' | b'_' | b'k') => {
            let end = simd::position(bytes, |chunk| chunk.any_of(&[BEL, ESC, b'\n', b'\r', 0]));
            end.map_or(bytes.len(), |end| end + usize::from(bytes[end] == BEL))
        }
        _ => through_final(0, 0x2f),
    }
}
