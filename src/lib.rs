//! crashdive finds the real cause in a PyTorch crash log. Its interfaces are the command line and the
//! JSON report; this library only serves the binary. `docs/architecture.md` is the map.

mod browse;
mod cli;
mod compare;
mod config;
mod digest;
mod frames;
#[cfg(fuzzing)]
pub mod fuzz;
mod judge;
mod limits;
mod literals;
mod model;
mod observe;
mod pattern;
mod report;
mod resolve;
mod rules;
mod session;
mod simd;
mod source;
#[cfg(test)]
mod testing;
mod text;
mod threads;
mod thresholds;
mod toml_file;
mod tui;

pub use cli::run;
