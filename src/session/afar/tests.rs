use proptest::prelude::*;
use serde_json::Value;

use super::*;
use crate::digest::Digest;
use crate::judge::judge;
use crate::report::{Format, render};
use crate::testing::{engine, fixtures, seeded};
use crate::text::is_unsafe;

fn question(path: PathBuf) -> Question {
    let label = LogLabel {
        name: path.display().to_string(),
        ..LogLabel::default()
    };
    Question {
        version: version(engine()),
        ending_bytes: 64 << 10,
        files: vec![Wanted {
            number: 0,
            path,
            label,
        }],
    }
}

fn answered(question: &Question) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    answer(&serde_json::to_vec(question)?[..], engine(), &mut output)?;
    Ok(output)
}

fn as_value(question: &Question) -> Option<Value> {
    serde_json::from_reader(GzDecoder::new(&answered(question).unwrap()[..])).ok()
}

fn packed(line: &Value) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    writeln!(encoder, "{line}").unwrap();
    encoder.finish().unwrap()
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    // A prelude's bytes would crowd out the rest.
    if value.as_array().is_some_and(|items| items.len() > 100) {
        return vec![value];
    }
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

#[test]
fn every_fixtures_digest_is_accepted() {
    for (path, _) in fixtures() {
        let question = question(path.clone());
        let accepted = read_answer(&answered(&question).unwrap(), &question);
        assert_eq!(accepted.len(), 1, "{}", path.display());
    }
}

#[test]
fn another_version_another_logs_places_and_a_cut_answer_are_refused() {
    let mut question = question(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/demo.log").into());
    let whole = answered(&question).unwrap();
    assert!(read_answer(&whole[..whole.len() / 2], &question).is_empty());

    let mut line = as_value(&question).unwrap();
    line["testimony"]["log"]["bursts"][0]["end"]["log"] = 7.into();
    assert!(read_answer(&packed(&line), &question).is_empty());

    question.version.push('x');
    assert!(answered(&question).is_err());
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_forged_digest_is_refused_or_gives_a_safe_report(
        (path, _) in prop::sample::select(fixtures()),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(vec![0, 1, 7, 60_000, 2_000_000_000u64])), 1..12),
    ) {
        let question = question(path);
        let mut line = as_value(&question).unwrap();
        for (place, number) in changes {
            let mut leaves = leaves(&mut line["testimony"]);
            let leaf = place.get_mut(&mut leaves);
            if leaf.is_number() {
                **leaf = number.into();
            } else if leaf.as_str().is_some_and(|text| text.contains([' ', '/'])) {
                **leaf = ["", "é\x1b[2J\u{202e}"][usize::from(number > 1)].into();
            }
        }
        for scanned in read_answer(&packed(&line), &question) {
            let diagnosis = judge(&Digest::of(0, scanned.testimony), &engine().knowledge, 1);
            for format in [Format::Text, Format::Markdown, Format::Json] {
                let report = render(&diagnosis, format, false, false);
                prop_assert!(!report.contains(|c| c != '\n' && is_unsafe(c)));
            }
        }
    }
}
