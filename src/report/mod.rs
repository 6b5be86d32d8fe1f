//! The diagnosis as text, Markdown or JSON. These only show it; they add nothing to it.

mod json;
mod markdown;
pub mod phrases;
mod redact;
mod text;

use crate::model::Diagnosis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// A bug report, ready to paste
    Markdown,
    Json,
}

/// `color` applies to text only.
pub fn render(diagnosis: &Diagnosis, format: Format, redact: bool, color: bool) -> String {
    let redacted = redact.then(|| redact::redact(diagnosis));
    let diagnosis = redacted.as_ref().unwrap_or(diagnosis);
    match format {
        Format::Text => text::render(diagnosis, color),
        Format::Markdown => markdown::render(diagnosis),
        Format::Json => json::render(diagnosis),
    }
}
