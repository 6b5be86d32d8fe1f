//! What the unit tests share.

use std::sync::{Arc, LazyLock};

use crate::diagnose::{FrameSettings, Knowledge};
use crate::rules::Rules;
use crate::session::Engine;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| engine_with(Rules::new(Vec::new()).unwrap()));

pub fn engine() -> &'static Engine {
    &ENGINE
}

pub fn engine_with(rules: Rules) -> Engine {
    Engine::new(Arc::new(Knowledge::new(rules, FrameSettings::default()).unwrap()), 3).unwrap()
}
