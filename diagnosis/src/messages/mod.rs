//! Kubernetes says why a pod does not run only in prose. Each module here turns one program's prose into an enum, and
//! no other code looks into a message.

pub mod api_server;
pub mod kubelet;
pub mod missing;
pub mod registry;
pub mod scheduler;
#[cfg(test)]
mod tests;

/// The first meaning in `table` whose phrase is in `message`.
fn look_up<T: Clone>(message: &str, table: &[(&str, T)]) -> Option<T> {
    table.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, meaning)| meaning.clone())
}
