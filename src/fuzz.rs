//! The entry points of the targets in `fuzz/`. Each panics if an invariant breaks.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use crate::digest::{Digest, Dump, Testimony};
use crate::frames::FrameSettings;
use crate::judge::{Knowledge, judge};
use crate::model::Place;
use crate::observe::line::{Before, Cleaner, Piece};
use crate::observe::parse::{Parser, Prelude};
use crate::observe::recorder::DumpReader;
use crate::report::{Format, render};
use crate::rules::Rules;
use crate::session::{Engine, Session};
use crate::source::{Flow, Keep, Log, Options, Sources, Ties};
use crate::text::is_unsafe;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let knowledge = Knowledge::new(Rules::new(Vec::new()).unwrap(), FrameSettings::default());
    Engine::new(Arc::new(knowledge), 1).with_prefilter_made()
});

fn pieces(bytes: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let lines = bytes.split(|byte| b"\n\r\0".contains(byte));
    lines.map(|bytes| Piece::first_of(bytes, Place::default(), Before::default()))
}

fn options() -> Options {
    Options {
        follow: false,
        keep: Keep::Nothing,
        bus: Arc::default(),
    }
}

/// Reads the bytes as a file that was named: through any archive, compression, encoding and export.
pub fn decode(bytes: &[u8]) {
    /// A small input may unpack to far more, and the rest would show nothing new.
    const ENOUGH: u64 = 4 << 20;
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let options = options();
    let logs = Sources::locate(&[file.path().to_owned()], Ties::Loose, false, &options.bus)
        .and_then(|sources| sources.jobs[0].open(&options));
    for mut log in logs.unwrap_or_default() {
        while let Ok((flow, ready)) = log.poll() {
            let unread = log.text.scanned()..ready;
            let arrived = log.text.read(unread.clone()).unwrap();
            assert_eq!(arrived.len() as u64, unread.end - unread.start);
            log.text.mark_scanned(ready, 1, &[]);
            if flow == Flow::Ended || ready > ENOUGH {
                break;
            }
            std::thread::yield_now();
        }
    }
    options.bus.stop();
}

pub fn clean(bytes: &[u8]) {
    let mut cleaner = Cleaner::default();
    for piece in pieces(bytes) {
        cleaner.clean(&piece, true, &mut |line| {
            assert!(line.text.ends_with(line.body) && !line.text.contains('\x1b'));
            crate::observe::line::read_progress(line.text);
        });
    }
}

pub fn parse(bytes: &[u8]) {
    let mut parser = Parser::new(ENGINE.knowledge.triggers.clone(), Cleaner::remembering());
    pieces(bytes).for_each(|piece| {
        parser.feed(
            &piece,
            true,
            &|| Prelude::new(Arc::default(), 0..0, piece.at),
            &mut drop,
        )
    });
    parser.finish(&mut drop);
    assert!(!parser.is_busy());
}

pub fn pipeline(bytes: &[u8]) {
    let diagnose = |engine: Engine| {
        let options = options();
        let mut session =
            Session::new(vec![Log::of_bytes("log", bytes, &options)], engine, options);
        session.run_to_end().ok().map(|()| session.diagnosis())
    };
    let Some(diagnosis) = diagnose(ENGINE.clone()) else {
        return;
    };
    let plain = diagnose(ENGINE.without_prefilter()).unwrap();
    assert_eq!(
        render(&diagnosis, Format::Json, false, false),
        render(&plain, Format::Json, false, false)
    );
    for (format, redact) in [
        (Format::Text, false),
        (Format::Markdown, true),
        (Format::Json, false),
    ] {
        assert!(!render(&diagnosis, format, redact, false).contains(|c| c != '\n' && is_unsafe(c)));
    }
}

/// One rank's flight-recorder dump, among the real ones of three others.
pub fn dump(bytes: &[u8]) {
    const OTHERS: [&[u8]; 3] = [
        include_bytes!("../fixtures/hangs/after-the-timeout/trace_0"),
        include_bytes!("../fixtures/hangs/after-the-timeout/trace_1"),
        include_bytes!("../fixtures/hangs/after-the-timeout/trace_2"),
    ];
    let mut reader = DumpReader::default();
    let testify = |(rank, bytes): (u32, &[u8])| {
        let testimony = Testimony {
            dump: Some(Dump::Recording(reader.read(bytes, rank).ok()?.into())),
            ..Testimony::default()
        };
        Some(Digest::of(rank, testimony))
    };
    let dumps = [(3, bytes)].into_iter().chain((0..).zip(OTHERS));
    if let Some(digests) = dumps.map(testify).collect::<Option<Vec<_>>>() {
        let digest = digests.into_iter().fold(Digest::default(), Digest::merge);
        let report = render(
            &judge(&digest, &ENGINE.knowledge, 1),
            Format::Text,
            false,
            false,
        );
        assert!(!report.contains(|c| c != '\n' && is_unsafe(c)));
    }
}
