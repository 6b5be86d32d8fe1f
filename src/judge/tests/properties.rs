//! Neither the order in which digests are merged nor their journey changes a verdict.

use proptest::prelude::*;
use proptest::sample::select;

use crate::digest::{Digest, Testimony};
use crate::judge::judge;
use crate::model::{Diagnosis, LogLabel};
use crate::testing::{engine, fixtures, seeded};

/// One job's digests, numbered in order.
fn digests(texts: &[Vec<u8>]) -> Vec<Digest> {
    let digest = |(number, text): (usize, &Vec<u8>)| {
        let mut scanner = engine().scanner(number);
        scanner.push(text);
        let testimony = Testimony {
            label: LogLabel {
                name: format!("{number}.log"),
                ..LogLabel::default()
            },
            log: scanner.finish(text.clone()).into(),
            ..Testimony::default()
        };
        Digest::of(number as u32, testimony)
    };
    texts.iter().enumerate().map(digest).collect()
}

fn judged(digests: impl Iterator<Item = Digest>) -> Diagnosis {
    judge(
        &digests.fold(Digest::default(), Digest::merge),
        &engine().knowledge,
        1,
    )
}

fn jobs() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let texts: Vec<_> = fixtures().into_iter().map(|(_, text)| text).collect();
    prop::collection::vec(select(texts), 4)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn digests_merge_in_any_order(texts in jobs(), order in Just(vec![0, 1, 2, 3, 1]).prop_shuffle()) {
        let digests = digests(&texts);
        let in_order = judged(digests.iter().cloned());
        prop_assert_eq!(in_order.logs.len(), 4);
        // An earlier reading of a log may come too, before the whole one or after it.
        let halves: Vec<_> = texts.iter().map(|text| text[..text.len() / 2].to_vec()).collect();
        let halves = self::digests(&halves);
        let shuffled = order.iter().zip(order.iter().rev()).flat_map(|(&whole, &half)| {
            [digests[whole].clone(), halves[half].clone()]
        });
        prop_assert_eq!(judged(shuffled), in_order);
    }

    #[test]
    fn a_digest_survives_its_serialized_form(texts in jobs()) {
        let digests = digests(&texts);
        let travelled = digests.iter().map(|digest| {
            serde_json::from_slice(&serde_json::to_vec(digest).unwrap()).unwrap()
        });
        prop_assert_eq!(judged(travelled), judged(digests.iter().cloned()));
    }
}
