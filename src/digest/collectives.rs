//! What the watchdogs said about collective operations. Sequence numbers compare only within one
//! process group.

use serde::{Deserialize, Serialize};

use crate::model::{Place, Ranks};
use crate::observe::parse::{Collective, CollectiveState, Operation};

const MOST_ENTRIES: usize = 1024;

/// `None` is the default group.
type ProcessGroup = Option<String>;
/// Sorted by key, each with its ranks and the place of the first.
type ByKey<K> = Vec<((ProcessGroup, K), (Ranks, Place))>;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Collectives {
    pub timeouts: ByKey<Operation>,
    /// The sequence number of the last operation that each rank started.
    pub enqueued: ByKey<u64>,
}

impl Collectives {
    pub fn note(&mut self, collective: Collective) {
        let Collective {
            rank,
            group,
            state,
            at,
        } = collective;
        let ranks = match state {
            CollectiveState::TimedOut(operation) => {
                entry(&mut self.timeouts, (group, operation), at)
            }
            CollectiveState::Enqueued(sequence) => entry(&mut self.enqueued, (group, sequence), at),
        };
        if let Some(ranks) = ranks {
            ranks.insert(rank);
        }
    }

    pub fn merge(&mut self, other: Self) {
        merge(&mut self.timeouts, other.timeouts);
        merge(&mut self.enqueued, other.enqueued);
    }
}

fn merge<K: Ord>(entries: &mut ByKey<K>, others: ByKey<K>) {
    for (key, (theirs, at)) in others {
        if let Some(ranks) = entry(entries, key, at) {
            ranks.add(&theirs);
        }
    }
}

/// `None` if the key is new and there is no room.
fn entry<K: Ord>(entries: &mut ByKey<K>, key: (ProcessGroup, K), at: Place) -> Option<&mut Ranks> {
    let index = match entries.binary_search_by(|(known, _)| known.cmp(&key)) {
        Ok(index) => index,
        Err(_) if entries.len() >= MOST_ENTRIES => return None,
        Err(index) => {
            entries.insert(index, (key, (Ranks::default(), at)));
            index
        }
    };
    Some(&mut entries[index].1.0)
}
