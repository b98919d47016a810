//! The tokens in `tokens.rs` were recorded from this file, so its steps must not change.
#![cfg(test)]

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::thread;
use std::time::{Instant, UNIX_EPOCH};

#[test]
fn observes() {
    let wall_time = UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let start = Instant::now();
    let polled_time = (0..300).map(|_| start.elapsed()).max().unwrap();
    let order = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for index in 0..4 {
            let order = &order;
            scope.spawn(move || order.lock().unwrap().push(index));
        }
    });
    let order = order.into_inner().unwrap();
    let entropy = RandomState::new().hash_one(0);
    panic!("observed <{wall_time} {polled_time:?} {entropy:x} {order:?}>");
}
