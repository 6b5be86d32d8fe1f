//! Indexes the built-in rules, so that a run parses only the few whose texts its log holds.
//! It knows no more of a rule than `rules::index` needs; the tests check all the rest.
//! It also derives the digest's version from the code that makes digests, so that nobody has to raise it.

use std::error::Error;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use toml::de::{DeTable, DeValue};

const FOLDER: &str = "src/rules/builtin";

const DIGEST_SOURCES: &[&str] = &[
    "src/digest",
    "src/limits.rs",
    "src/model",
    "src/observe",
    "src/rules",
    "src/session/afar",
    "src/source/decode",
    "src/text.rs",
    "src/thresholds.rs",
];

/// Earlier rules win, so files with specific wordings come before those with general ones.
const FILES: &[&str] = &[
    "start-up",
    "harmless",
    "shell",
    "launchers",
    "mpi",
    "gpu-hardware",
    "gpu-memory",
    "gpu-setup",
    "numerics",
    "gpu-kernel",
    "host-memory",
    "hangs",
    "collective",
    "network",
    "scheduler",
    "native-crash",
    "dependency",
    "storage",
    "code",
    "huggingface",
    "trainers",
    "engines",
    "torch",
    "python",
    "wording",
    "general",
    "warnings",
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut version = DefaultHasher::new();
    for source in DIGEST_SOURCES {
        println!("cargo::rerun-if-changed={source}");
        hash_tree(Path::new(source), &mut version)?;
    }
    println!(
        "cargo::rustc-env=CRASHDIVE_DIGEST_VERSION={:016x}",
        version.finish()
    );
    for entry in std::fs::read_dir(FOLDER)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name
            .strip_suffix(".toml")
            .is_some_and(|stem| !FILES.contains(&stem))
        {
            return Err(format!("{FOLDER}/{name} has no place among FILES in build.rs").into());
        }
    }
    let mut rules = String::new();
    let mut lists = String::new();
    for name in FILES {
        let path = format!("{FOLDER}/{name}.toml");
        let text = std::fs::read_to_string(&path)?;
        let table = DeTable::parse(&text).map_err(|error| format!("{path}: {error}"))?;
        write_rules(name, &text, table.get_ref(), &mut rules)?;
        write_lists(&text, table.get_ref(), &mut lists)?;
    }
    let code = format!(
        "pub static RULES: &[Entry] = &[\n{rules}];\npub static LISTS: &[List] = &[\n{lists}];\n"
    );
    std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("index.rs"), code)?;
    Ok(())
}

fn hash_tree(path: &Path, hasher: &mut impl Hasher) -> std::io::Result<()> {
    if !path.is_dir() {
        return std::fs::read(path).map(|bytes| hasher.write(&bytes));
    }
    let entries = std::fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash_tree(path, hasher))
}

fn write_rules(file: &str, text: &str, table: &DeTable, code: &mut String) -> std::fmt::Result {
    let category = table
        .get("category")
        .and_then(|name| name.get_ref().as_str());
    let rules = table
        .get("rule")
        .and_then(|rules| rules.get_ref().as_array());
    for spanned in rules.into_iter().flatten() {
        let Some(rule) = spanned.get_ref().as_table() else {
            continue;
        };
        let (before, rest) = text.split_at(spanned.span().start);
        let line = before.lines().count() + 1;
        let definition = &rest[..rest.find("\n[[rule]]").unwrap_or(rest.len())];
        let id = strings(rule, "id").concat();
        let texts = strings(rule, "text");
        let refines = strings(rule, "refines");
        let is_generic = rule.contains_key("generic");
        let purpose = if rule.contains_key("line") {
            "Line"
        } else if rule.contains_key("role") {
            "Role"
        } else if rule.contains_key("warning") {
            "Warning"
        } else if strings(rule, "when").contains(&"!known") {
            "Fallback"
        } else {
            "Advice"
        };
        writeln!(
            code,
            "Entry {{ id: {id:?}, texts: &{texts:?}, refines: &{refines:?}, \
             purpose: Purpose::{purpose}, is_generic: {is_generic}, file: {file:?}, line: {line}, \
             category: {category:?}, definition: {definition:?} }},"
        )?;
    }
    Ok(())
}

fn write_lists(text: &str, table: &DeTable, code: &mut String) -> std::fmt::Result {
    let lists = table
        .get("lists")
        .and_then(|lists| lists.get_ref().as_table());
    for (name, steps) in lists.into_iter().flatten() {
        let name = name.get_ref();
        let steps = &text[steps.span()];
        writeln!(code, "List {{ name: {name:?}, steps: {steps:?} }},")?;
    }
    Ok(())
}

/// A field's string, or each of its strings.
fn strings<'a>(table: &'a DeTable, key: &str) -> Vec<&'a str> {
    match table.get(key).map(|value| value.get_ref()) {
        Some(DeValue::String(text)) => vec![text],
        Some(DeValue::Array(items)) => items
            .iter()
            .filter_map(|item| item.get_ref().as_str())
            .collect(),
        _ => Vec::new(),
    }
}
