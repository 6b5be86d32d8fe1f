//! What the parsers report. They say what was printed; the judge says what it means.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::chatter::{Chatter, Reading};
use super::prelude::Prelude;
use super::signal::Status;
use super::snapshot::Snapshot;
use crate::limits;
pub use crate::model::RankBasis;
use crate::model::{Fact, Fate, Place, Ranks, Stack, Time};
use crate::observe::line::Line;

#[derive(Clone, Debug)]
pub enum Event {
    Failure(Box<Sighting>),
    Fact(Mention),
    Collective(Box<Collective>),
    Snapshot(Box<Snapshot>),
    /// The launcher is killing this process, or, with no pid, all of them.
    Killing(Option<u32>),
    /// The launcher's choice of culprit.
    Blamed(u32),
    /// The launcher maps a global rank to a local one.
    Placed {
        rank: u32,
        local_rank: u32,
    },
    /// A launcher is starting processes.
    Launch(Place),
    /// A loss that is NaN or infinite. Its line comes as chatter too.
    BadLoss(Box<Reading>),
    /// Its line comes as chatter too.
    Checkpoint(Box<Checkpoint>),
    Chatter(Chatter),
}

/// A fact, where it was said and by whom. Lines that say the same share it.
#[derive(Clone, Debug)]
pub struct Mention {
    pub fact: Arc<Fact>,
    pub at: Place,
    pub host: Option<Arc<str>>,
}

/// A line that tells of a checkpoint.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Checkpoint {
    pub at: Place,
    pub time: Option<Time>,
    /// Its path.
    pub name: Option<String>,
    pub step: Option<u64>,
    /// The step is in the line itself, and counts from the start of training.
    pub names_its_step: bool,
    /// The line says that it has been saved, and not that it is being saved.
    pub is_done: bool,
}

/// One report of a failure by one writer.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// In printed order. Never empty.
    pub links: Vec<Link>,
    pub fate: Fate,
    pub ranks: Option<(RankBasis, Ranks)>,
    pub host: Option<Arc<str>>,
    pub pid: Option<u32>,
    pub time: Option<Time>,
    /// How a process ended, where its parent is the one reporting.
    pub exit: Option<Status>,
    /// The pid of the launcher that reports the exit.
    pub reporter: Option<u32>,
    /// Writers without labels printed this many copies over each other.
    pub copies: u32,
    pub prelude: Option<Prelude>,
}

/// One exception of a chain. A stack whose message is missing has an empty headline.
#[derive(Clone, Debug, Default)]
pub struct Link {
    pub headline: String,
    /// The lines after the headline.
    pub details: String,
    pub stacks: Vec<Stack>,
    pub relation: Relation,
    pub at: Place,
}

/// How a link stands to the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Relation {
    #[default]
    First,
    /// Raised `from` it.
    Caused,
    /// Raised while handling it.
    During,
    /// Quoted in its message, or a member of its group.
    Inside,
}

/// What one rank says about a collective operation.
#[derive(Clone, Debug)]
pub struct Collective {
    pub rank: u32,
    /// The process group's GUID, or `None` for the default group.
    pub group: Option<String>,
    pub state: CollectiveState,
    pub at: Place,
}

#[derive(Clone, Debug)]
pub enum CollectiveState {
    TimedOut(Operation),
    /// The sequence number of the last operation that the rank started.
    Enqueued(u64),
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operation {
    pub sequence: Option<u64>,
    pub name: String,
    pub elements_in: Option<u64>,
    pub elements_out: Option<u64>,
    pub timeout_ms: Option<u64>,
}

impl Sighting {
    pub fn new(line: &Line, headline: &str, fate: Fate) -> Self {
        let writer = line.writer;
        let labels = [
            (
                RankBasis::Global,
                writer.rank.or_else(|| line.logged_rank()),
            ),
            (RankBasis::Local, writer.local_rank),
            (RankBasis::Task, writer.task),
        ];
        Self {
            links: vec![Link {
                headline: headline.trim().to_owned(),
                at: line.at,
                ..Link::default()
            }],
            fate,
            ranks: labels
                .into_iter()
                .find_map(|(basis, rank)| Some((basis, [rank?].into_iter().collect()))),
            host: writer.host.map(Arc::from),
            pid: writer.pid,
            time: line.time,
            exit: None,
            reporter: None,
            copies: 1,
            prelude: None,
        }
    }

    /// Takes this rank unless a better source has already given one.
    pub fn offer_rank(&mut self, basis: RankBasis, rank: Option<u32>) {
        if let Some(rank) =
            rank.filter(|_| self.ranks.as_ref().is_none_or(|(known, _)| basis < *known))
        {
            self.ranks = Some((basis, [rank].into_iter().collect()));
        }
    }

    #[inline]
    pub fn last_link(&mut self) -> &mut Link {
        self.links
            .last_mut()
            .expect("a sighting starts with a link")
    }
}

impl Link {
    pub fn add_detail(&mut self, text: &str) {
        if self.details.len() < limits::MESSAGE_BYTES {
            self.details.push_str(&crate::text::shorten_middle(
                text.trim_end(),
                limits::MESSAGE_BYTES,
            ));
            self.details.push('\n');
        }
    }

    pub fn message(&self) -> Cow<'_, str> {
        match self.details.is_empty() {
            true => self.headline.trim().into(),
            false => [&self.headline, "\n", &self.details]
                .concat()
                .trim()
                .to_owned()
                .into(),
        }
    }
}

impl From<Collective> for Event {
    fn from(collective: Collective) -> Self {
        Self::Collective(Box::new(collective))
    }
}

impl From<Sighting> for Event {
    fn from(sighting: Sighting) -> Self {
        Self::Failure(Box::new(sighting))
    }
}
