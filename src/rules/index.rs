//! The built-in rules as `build.rs` indexes them: enough to tell which could match, with each one's
//! TOML left unparsed until then. It knows nothing of the user's rules.

use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::file::RuleFile;
use super::rule::{Purpose, RemedySpec, Rule};

include!(concat!(env!("OUT_DIR"), "/index.rs"));

pub struct Entry {
    pub id: &'static str,
    pub texts: &'static [&'static str],
    pub refines: &'static [&'static str],
    pub purpose: Purpose,
    pub is_generic: bool,
    file: &'static str,
    line: usize,
    /// The default that its file sets.
    category: Option<&'static str>,
    definition: &'static str,
}

pub struct List {
    pub name: &'static str,
    /// A TOML array.
    steps: &'static str,
}

impl Entry {
    pub fn parse(&self) -> Rule {
        let name = format!("built-in {}", self.file);
        let header = self
            .category
            .map(|category| format!("category = {category:?}\n"));
        let text = header.unwrap_or_default() + self.definition;
        let mut file = RuleFile::parse(&name, &text)
            .unwrap_or_else(|error| panic!("the built-in rule `{}` is invalid: {error}", self.id));
        Rule {
            origin: (name, self.line),
            ..file.rules.remove(0)
        }
    }
}

impl List {
    pub fn parse(&self) -> Vec<RemedySpec> {
        ValueDeserializer::parse(self.steps)
            .and_then(Vec::deserialize)
            .expect("a valid built-in list")
    }
}
