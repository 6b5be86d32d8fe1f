//! Drives one job from its sources through the digest to a diagnosis, once or as its logs grow. It
//! must not know what a failure is, nor how one is shown.

mod afar;
mod against;
mod dumps;
mod engine;
mod job;
mod live;
mod reader;
mod rhythm;
mod stacks;
mod summary;
mod sweep;
mod tempo;
#[cfg(test)]
mod tests;
mod together;
mod view;
mod vitals;
mod watch;

pub use afar::answer as answer_from_afar;
pub use against::Baseline;
pub use engine::Engine;
#[cfg(test)]
pub use engine::{LogScanner, digest_of};
pub use job::Session;
pub use live::{Phase, Update, publish};
pub use sweep::{Sweep, TableUpdate};
pub use together::diagnose_together;
pub use view::LogView;
pub use vitals::Vitals;
