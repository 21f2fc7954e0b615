//! Which pods a required affinity or anti-affinity term, or a spread constraint, is about.

use super::labels::{holds, is_empty, selects};
use crate::{
    api::{LabelSelector, PodTerm, SpreadConstraint},
    json::{Pairs, Text},
};

/// What a term can know of a pod.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub namespace: &'a str,
    /// `None` where the namespace was not looked up.
    pub namespace_labels: Option<&'a Pairs<'a>>,
    pub labels: &'a Pairs<'a>,
}

/// Whether `term`, which belongs to `owner`, is about `other`.
pub fn matches(term: &PodTerm, owner: Identity, other: Identity) -> bool {
    let in_scope = match &term.namespace_selector {
        None if term.namespaces.is_empty() => owner.namespace == other.namespace,
        None => term.namespaces.has(other.namespace),
        Some(_) if term.namespaces.has(other.namespace) => true,
        Some(selector) => match other.namespace_labels {
            Some(labels) => selects(selector, labels),
            None => may_select_namespace(selector, other.namespace),
        },
    };
    in_scope
        && term.selector.as_ref().is_some_and(|selector| selects(selector, other.labels))
        && agree_on(&term.match_keys, owner, other)
        && term
            .mismatch_keys
            .iter()
            .all(|key| owner.labels.text(key).is_none_or(|it| other.labels.text(key) != Some(it)))
}

/// The topology keys of those of `owner`'s terms that are about `other`.
pub fn matching_keys<'t>(terms: &'t [PodTerm], owner: Identity, other: Identity) -> impl Iterator<Item = &'t str> {
    terms.iter().filter(move |term| matches(term, owner, other)).map(|term| &*term.topology_key)
}

/// `matchLabelKeys`: `other` has `owner`'s value of each key that `owner` has.
fn agree_on(keys: &[Text], owner: Identity, other: Identity) -> bool {
    keys.iter().all(|key| owner.labels.text(key).is_none_or(|value| other.labels.text(key) == Some(value)))
}

/// Whether `owner`'s spread constraint counts `other`. A missing or empty selector counts nothing.
pub fn counts(spread: &SpreadConstraint, owner: Identity, other: Identity) -> bool {
    let selected = spread.selector.as_ref().is_some_and(|it| !is_empty(it) && selects(it, other.labels));
    owner.namespace == other.namespace && selected && agree_on(&spread.match_keys, owner, other)
}

/// Whether the term can be about pods outside its owner's namespace.
pub fn reaches_out(term: &PodTerm) -> bool {
    !term.namespaces.is_empty() || term.namespace_selector.is_some()
}

/// Goes by the name alone. Requirements on other labels are taken to hold.
pub fn may_select_namespace(selector: &LabelSelector, name: &str) -> bool {
    const NAME_LABEL: &str = "kubernetes.io/metadata.name";
    selector.labels.text(NAME_LABEL).is_none_or(|wanted| wanted == name)
        && selector.expressions.iter().filter(|it| it.key == NAME_LABEL).all(|it| holds(it, Some(name)))
}
