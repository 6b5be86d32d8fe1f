//! Explains a hang: who is stuck, where, and who only waits. It holds the job's dumps against what its
//! logs alone have shown, and must not know the dumps' formats.

mod account;
mod dumps;
mod finding;
mod groups;
mod recorder;
mod stacks;
mod stance;
#[cfg(test)]
mod tests;
mod verdict;

pub use groups::of_logs as groups_of_logs;
pub use verdict::weigh_dumps;
