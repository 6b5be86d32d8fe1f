//! Undoes the transport: colour, prefixes, glued progress bars and the damage of pasting.
//! Raw pieces of text go in, and lines that know their writer come out. It must not know what a
//! failure is.

mod ansi;
mod cleaner;
mod clock;
mod familiar;
mod figures;
mod logger;
mod measures;
mod paste;
mod piece;
mod prefix;
mod progress;
mod recurring;
mod writer;

pub use ansi::{
    Cuts, HIDDEN_BYTES, decode, strip_escapes, strip_escapes_noting, strip_other_hidden_bytes,
};
pub use cleaner::Cleaner;
pub use clock::find_time;
pub use familiar::{Familiar, Semblance, blurred, word_start};
pub use figures::{Figures, Spot};
pub use logger::Level;
pub use measures::{Quantity, read_measures};
pub use paste::{is_talk, spellings};
pub use piece::{Before, Line, Piece};
pub use prefix::Labels;
pub use progress::{announces_completion, find_figures, glued_to_bar, is_bar, read_progress};
pub use recurring::Readings;

#[cfg(test)]
mod tests;
