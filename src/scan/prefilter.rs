//! Finds the lines that hold a trigger, and so could start something.

use super::literals::Literals;
use super::{first_break, last_break};
use crate::line::strip_escapes;

pub struct Prefilter(Literals);

impl Prefilter {
    pub fn new(triggers: &[String]) -> anyhow::Result<Self> {
        Literals::new(triggers).map(Self)
    }

    /// A position in the first piece that holds a trigger.
    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        let plain_hit = self.0.find(bytes);
        let end = plain_hit.unwrap_or(bytes.len());
        // Colour can fall inside a trigger.
        let (mut from, mut stripped) = (0, Vec::new());
        while let Some(escape) =
            bytes.get(from..end).and_then(|rest| memchr::memchr(0x1b, rest)).map(|index| from + index)
        {
            let start = last_break(&bytes[from..escape]).map_or(from, |index| from + index + 1);
            from = first_break(&bytes[escape..]).map_or(bytes.len(), |index| escape + index);
            stripped.clear();
            strip_escapes(&bytes[start..from], &mut stripped);
            if self.0.find(&stripped).is_some() {
                return Some(escape);
            }
        }
        plain_hit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_inside_a_trigger_does_not_hide_it() {
        let prefilter = Prefilter::new(&["KeyError".into()]).unwrap();
        assert_eq!(prefilter.find(b"\x1b[1mok\x1b[0m\nKeyEr\x1b[31mror"), Some(16));
    }
}
