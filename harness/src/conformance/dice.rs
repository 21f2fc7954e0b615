//! Draws that mean the same on every platform.

use fastrand::Rng;

pub fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[usize::from(rng.u8(..options.len() as u8))].clone()
}
