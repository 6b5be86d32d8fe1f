//! Bytes to text, without escape sequences.

use std::borrow::Cow;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;

/// Decodes one line. Bytes that aren't UTF-8 are read as Latin-1 where that is plausible.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if memchr::memchr2(ESC, BACKSPACE, bytes).is_none() {
        return std::str::from_utf8(bytes).map_or_else(|_| lossy(bytes).into(), Cow::Borrowed);
    }
    let mut plain = Vec::with_capacity(bytes.len());
    strip_escapes(bytes, &mut plain);
    plain.retain(|&byte| byte != BACKSPACE);
    String::from_utf8(plain).unwrap_or_else(|error| lossy(error.as_bytes())).into()
}

fn lossy(bytes: &[u8]) -> String {
    // A line with any whole multi-byte character is UTF-8 that another writer cut.
    if bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii() && chunk.invalid().len() <= 1) {
        encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned()
    } else {
        String::from_utf8_lossy(bytes).into_owned()
    }
}

/// Appends one line to `plain` without its escape sequences. An unfinished one ends with the line.
pub fn strip_escapes(mut bytes: &[u8], plain: &mut Vec<u8>) {
    while let Some(start) = memchr::memchr(ESC, bytes) {
        plain.extend_from_slice(&bytes[..start]);
        bytes = &bytes[start + 1..];
        bytes = &bytes[sequence_length(bytes).min(bytes.len())..];
    }
    plain.extend_from_slice(bytes);
}

/// How many bytes after an ESC belong to its sequence.
fn sequence_length(bytes: &[u8]) -> usize {
    let through_final = |start: usize, middle: std::ops::RangeInclusive<u8>| {
        let end = start + bytes[start..].iter().take_while(|byte| middle.contains(byte)).count();
        end + usize::from(bytes.get(end).is_some_and(u8::is_ascii_graphic))
    };
    match bytes.first() {
        Some(b'[') => through_final(1, 0x20..=0x3f),
        Some(b']' | b'P' | b'X' | b'^' | b'_' | b'k') => match memchr::memchr2(BEL, ESC, bytes) {
            Some(end) => end + usize::from(bytes[end] == BEL),
            None => bytes.len(),
        },
        _ => through_final(0, 0x20..=0x2f),
    }
}
