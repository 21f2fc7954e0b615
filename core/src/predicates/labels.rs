//! Label selectors.

use crate::{
    api::{LabelSelector, Requirement},
    json::{Pairs, TextSet},
};

/// An empty selector matches everything.
pub fn selects(selector: &LabelSelector, labels: &Pairs) -> bool {
    labels.include(&selector.labels) && selector.expressions.iter().all(|it| holds(it, labels.text(&it.key)))
}

pub fn is_empty(selector: &LabelSelector) -> bool {
    selector.labels.0.is_empty() && selector.expressions.is_empty()
}

pub fn is_same(one: &LabelSelector, other: &LabelSelector) -> bool {
    one.labels.0.len() == other.labels.0.len()
        && one.labels.include(&other.labels)
        && are_same(&one.expressions, &other.expressions)
}

pub fn are_same(one: &[Requirement], other: &[Requirement]) -> bool {
    let same =
        |(a, b): (&Requirement, &Requirement)| a.key == b.key && a.operator == b.operator && *a.values == *b.values;
    one.len() == other.len() && one.iter().zip(other).all(same)
}

pub fn holds(requirement: &Requirement, value: Option<&str>) -> bool {
    compare(&requirement.operator, &requirement.values, value)
}

/// Whether a label's `value` meets `operator`. A malformed requirement is met by nothing.
pub fn compare(operator: &str, values: &TextSet, value: Option<&str>) -> bool {
    let numbers = |bound: &str| value.and_then(|value| value.parse::<i64>().ok()).zip(bound.parse::<i64>().ok());
    match (operator, &**values) {
        ("In", _) => value.is_some_and(|value| values.has(value)),
        ("NotIn", [_, ..]) => value.is_none_or(|value| !values.has(value)),
        ("Exists", []) => value.is_some(),
        ("DoesNotExist", []) => value.is_none(),
        ("Gt", [bound]) => numbers(bound).is_some_and(|(value, bound)| value > bound),
        ("Lt", [bound]) => numbers(bound).is_some_and(|(value, bound)| value < bound),
        // Only Karpenter has these two.
        ("Gte", [bound]) => numbers(bound).is_some_and(|(value, bound)| value >= bound),
        ("Lte", [bound]) => numbers(bound).is_some_and(|(value, bound)| value <= bound),
        _ => false,
    }
}
