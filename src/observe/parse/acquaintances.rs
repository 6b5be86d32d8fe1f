//! Remembers what holds for every line that differs from a recent one only in its digits, so that those
//! need be neither searched nor classified. It must not know whether a block is open.

use super::chatter::{Chatter, Kind};
use super::triggers::Triggers;
use crate::observe::line::{Familiar, Line};

#[derive(Clone, Default)]
pub struct Acquaintances(Familiar<Acquaintance>);

#[derive(Clone)]
pub struct Acquaintance {
    /// Whatever its digits are.
    pub has_no_trigger: bool,
    /// Found once somebody asks.
    kind: Option<Kind>,
}

impl Acquaintances {
    #[inline]
    pub fn meet(&mut self, line: &Line, triggers: &Triggers) -> Option<&mut Acquaintance> {
        let stranger = || Acquaintance {
            has_no_trigger: !triggers.could_be_in(line.text),
            kind: None,
        };
        Some(self.0.recall_or(Kind::semblance(line)?, stranger))
    }

    pub fn rest(&mut self) {
        self.0.rest();
    }
}

impl Acquaintance {
    #[inline]
    pub fn classify(&mut self, line: &Line) -> Chatter {
        self.kind
            .get_or_insert_with(|| Kind::of(line))
            .chatter(line)
    }
}
