//! Reading finished work back: turns, threads and exports.

mod export;
mod threads;

pub use self::export::Export;
