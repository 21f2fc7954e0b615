//! JSON without a tree: borrowed views for reading, splices for writing.
//!
//! The module runs in a fresh instance under a deadline, so it reads only the fields it needs. It never
//! re-encodes what it does not change, which is how fields that it has never heard of survive.

mod cursor;
mod error;
mod splice;
mod view;

pub use cursor::{for_each_item, value_at};
pub use error::{Unreadable, read};
pub use splice::{Edit, splice};
pub(crate) use view::view;
pub use view::{Pairs, Text, TextSet};
