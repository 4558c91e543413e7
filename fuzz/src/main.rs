//! `orrery-fuzz CORPUS TARGET [libFuzzer's arguments]`, which `fuzz/run` builds and starts.
//!
//! Most targets talk to a server in this process, so they reach whatever a client can, and libFuzzer sees the coverage.

mod clients;
mod libfuzzer;
mod phrases;
mod server;
mod targets;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, panic};

use parking_lot::Mutex;

use crate::phrases::Phrases;
use crate::server::Session;
use crate::targets::{TARGETS, Target};

static INPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

fn main() {
    let mut arguments = env::args().skip(1);
    let (Some(corpus), Some(name)) = (arguments.next(), arguments.next()) else {
        return TARGETS.iter().for_each(|(name, _)| println!("{name}"));
    };
    let (_, target) = TARGETS.iter().find(|(known, _)| *known == name).expect("no target has this name");
    let (corpus, arguments) = (Path::new(&corpus), arguments.collect::<Vec<_>>());
    let phrases = fs::read_to_string(corpus.join(format!("{name}.phrases"))).ok().map(|text| Phrases::new(&text));
    let mut run: libfuzzer::Test = match *target {
        Target::Decoder(decode) => Box::new(move |input: &[u8]| panic::catch_unwind(|| decode(input)).is_ok()),
        Target::Client(protocol, send) => {
            let is_replay = arguments.iter().any(|argument| Path::new(argument).is_file());
            let mut session = Session::new(protocol, corpus, is_replay);
            Box::new(move |input: &[u8]| session.run(send, input))
        }
    };
    keep_inputs_that_panic(corpus.join("findings").join(name).display().to_string());
    libfuzzer::run(arguments, phrases, move |input| {
        *INPUT.lock() = input.to_vec();
        let is_worth_keeping = run(input);
        !HAS_PANICKED.swap(false, Relaxed) && is_worth_keeping
    });
}

/// Keeps one input for each place, and goes on: the first fault would otherwise hide all that are harder to reach.
fn keep_inputs_that_panic(prefix: String) {
    let (places, report) = (Mutex::new(BTreeSet::new()), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Relaxed);
        let place = panic.location().map_or_else(String::new, |place| place.to_string().replace(['/', ':'], "-"));
        if places.lock().insert(place.clone()) {
            report(panic);
            fs::write(format!("{prefix}-panic-{place}"), &*INPUT.lock()).expect("cannot save the input");
        }
    }));
}
