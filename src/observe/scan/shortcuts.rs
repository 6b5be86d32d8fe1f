//! Remembers which pieces led to nothing new, so that their like need not be parsed. It holds only while
//! no block is open, and must not know who listens.

use crate::limits;
use crate::observe::line::{Familiar, Semblance};
use crate::observe::parse::{Chatter, Event, Gist};

/// All that a piece gave: facts that name no host, and at most ordinary lines.
#[derive(Clone, Default)]
pub struct Yield {
    pub line: Ordinary,
    /// Whatever its digits are.
    pub has_no_trigger: bool,
    facts: usize,
    is_news: bool,
    has_failure: bool,
    era: u64,
}

/// What a piece is to a listener that wants every line.
#[derive(Clone, Default)]
pub enum Ordinary {
    #[default]
    Nothing,
    Line {
        gist: Gist,
        is_from_task: bool,
    },
    /// A step, whose figures matter.
    Figures,
    /// It is more than one line, or has facts too, or nobody was listening when it was read.
    ToBeParsed,
}

#[derive(Clone, Default)]
pub struct Shortcuts {
    known: Familiar<Yield>,
    /// A known fact is news again in a later era: after a failure it may describe a new run.
    era: u64,
    /// At least as many as the listener has.
    facts: usize,
    labels: u64,
}

impl Yield {
    pub fn new(has_chatter: bool) -> Self {
        let line = if has_chatter {
            Ordinary::Nothing
        } else {
            Ordinary::ToBeParsed
        };
        Self {
            line,
            ..Self::default()
        }
    }

    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Fact(fact) => {
                self.facts += 1;
                self.is_news |= fact.host.is_some();
            }
            Event::Chatter(chatter) => self.line = self.line.with(chatter),
            _ => {
                self.is_news = true;
                self.has_failure |= matches!(event, Event::Failure(_));
            }
        }
    }
}

impl Ordinary {
    fn with(&self, chatter: &Chatter) -> Self {
        match (self, &chatter.gist) {
            (Self::Nothing, gist) if gist.ignores_digits() => Self::Line {
                gist: gist.clone(),
                is_from_task: chatter.is_from_task,
            },
            (Self::Nothing, Gist::Step(_)) => Self::Figures,
            _ => Self::ToBeParsed,
        }
    }
}

impl Shortcuts {
    #[inline]
    pub fn recall(&self, semblance: Semblance) -> Option<&Yield> {
        let known = self.known.recall(semblance)?;
        (known.facts == 0 || known.era == self.era).then_some(known)
    }

    /// Each label that the cleaner learns may change how any line reads.
    #[inline]
    pub fn note_labels(&mut self, labels: u64) {
        if labels != self.labels {
            (self.known, self.labels) = (Familiar::default(), labels);
        }
    }

    /// The listener has heard things that were not learnt here, with up to this many facts among them.
    pub fn note_unseen(&mut self, facts: usize) {
        self.era += 1;
        self.facts = self.facts.saturating_add(facts).min(limits::FACTS);
    }

    /// `semblance` is `None` for a piece that is not to be remembered.
    #[inline]
    pub fn learn(&mut self, semblance: Option<Semblance>, mut given: Yield) {
        if given.facts > 0 && matches!(given.line, Ordinary::Figures) {
            given.line = Ordinary::ToBeParsed;
        }
        let is_new = given.facts > 0 && semblance.is_none_or(|it| self.known.recall(it).is_none());
        self.facts += if is_new { given.facts } else { 0 };
        // Past its limit, the listener may drop a known fact for a new one.
        let may_displace = is_new && self.facts >= limits::FACTS;
        self.era += u64::from(given.has_failure || may_displace);
        if let Some(semblance) = semblance.filter(|_| !given.is_news) {
            self.known.remember(
                semblance,
                Yield {
                    era: self.era,
                    ..given
                },
            );
        }
    }

    pub fn rest(&mut self) {
        self.known.rest();
    }
}
