//! Finds the lines that hold a trigger, and so could start something.

use super::literals::Literals;
use super::{first_break, last_break};
use crate::line::{strip_escapes, without_markup};

pub struct Prefilter(Literals);

impl Prefilter {
    pub fn new(triggers: &[String]) -> anyhow::Result<Self> {
        let quoting = triggers.iter().filter(|trigger| trigger.contains('"'));
        let curled = quoting.flat_map(|trigger| ["“", "”"].map(|quote| trigger.replace('"', quote)));
        Literals::new(&triggers.iter().cloned().chain(curled).collect::<Vec<_>>()).map(Self)
    }

    /// A position in the first piece that holds a trigger.
    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        let plain_hit = self.0.find(bytes);
        let end = plain_hit.unwrap_or(bytes.len());
        // Colour, an HTML entity or a no-break space can fall inside a trigger.
        let (mut from, mut stripped) = (0, Vec::new());
        while let Some(mark) =
            bytes.get(from..end).and_then(|rest| memchr::memchr3(0x1b, b'&', 0xa0, rest)).map(|index| from + index)
        {
            let start = last_break(&bytes[from..mark]).map_or(from, |index| from + index + 1);
            from = first_break(&bytes[mark..]).map_or(bytes.len(), |index| mark + index);
            stripped.clear();
            strip_escapes(&bytes[start..from], &mut stripped);
            let is_found = match memchr::memchr2(b'&', 0xa0, &stripped) {
                Some(_) => self.0.find(without_markup(&stripped).as_bytes()).is_some(),
                None => self.0.find(&stripped).is_some(),
            };
            if is_found {
                return Some(mark);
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

    #[test]
    fn markup_inside_a_trigger_does_not_hide_it() {
        let prefilter = Prefilter::new(&["File \"".into()]).unwrap();
        for line in ["File &quot;a.py&quot;", "File “a.py”", "File\u{a0}\"a.py\""] {
            assert!(prefilter.find(format!("a & b\n{line}").as_bytes()).is_some_and(|hit| hit >= 6), "{line}");
        }
    }
}
