//! The development host: a stand-in for kwctl and policy-server, on the waPC crates that they use.

pub mod annotate;
mod fixed;
mod live;
mod lookup;
mod masks;
mod module;
mod policy;
mod replay;
pub mod serve;

pub use fixed::Fixed;
pub use live::Live;
pub use lookup::{Backend, Grant, Grants, Lookup};
pub use masks::masked_item;
pub use module::Module;
pub use policy::{Policy, patched};
pub use replay::Replay;
