//! The JSON Schema, the form and the manual, against the parser.

use rollout_guard_core::Settings;
use serde_json::{Value, json};

use crate::{file, items, text};

/// Each place in the settings, with its schema. `0` stands for an item of a list.
pub fn places() -> Vec<(Vec<String>, Value)> {
    let schema = file("settings.schema.json");
    let (mut found, mut queue) = (Vec::new(), vec![(Vec::new(), &schema)]);
    while let Some((path, place)) = queue.pop() {
        let place = place["$ref"].as_str().map_or(place, |target| schema.pointer(&target[1..]).unwrap());
        let children = place["properties"].as_object().into_iter().flatten().map(|(key, child)| (&**key, child));
        queue.extend(
            children
                .chain(place.get("items").map(|item| ("0", item)))
                .map(|(key, child)| ([&path[..], &[key.into()]].concat(), child)),
        );
        found.push((path, place.clone()));
    }
    found
}

pub fn parse_at(path: &[String], value: Value) -> Result<String, String> {
    let required = |key: &str| match key {
        "autoscaledPools" => json!({"maxNodes": 1}),
        "taints" => json!({"key": "a", "effect": "NoSchedule"}),
        "matchExpressions" => json!({"key": "a", "operator": "Exists"}),
        _ => Value::Null,
    };
    let wrap = |inner: Value, key: &String| match inner {
        _ if key == "0" => json!([inner]),
        Value::Array(list) if list.len() == 1 => {
            json!({key: [harness::objects::merged(required(key), list[0].clone())]})
        }
        _ => json!({key: inner}),
    };
    let settings = Settings::from_json(&path.iter().rev().fold(value, wrap).to_string());
    settings.map(|settings| format!("{settings:?}")).map_err(|error| error.to_string())
}

#[test]
fn the_schema_has_the_parsers_keys_choices_and_defaults() {
    let defaults = parse_at(&[], json!({}));
    for (path, place) in places() {
        if let Some(properties) = place["properties"].as_object() {
            let error = parse_at(&path, json!({"nonsense": 1})).unwrap_err();
            let mut keys: Vec<&str> = error.split_once(" there are ").unwrap().1.split(", ").collect();
            keys.sort_unstable();
            assert_eq!(properties.keys().collect::<Vec<_>>(), keys, "{path:?}");
        }
        if let Some(choices) = place.get("enum") {
            let choices: Vec<&str> = items(choices).filter_map(Value::as_str).collect();
            let error = parse_at(&path, json!("nonsense")).unwrap_err();
            assert!(error.contains(&format!("one of {};", choices.join(", "))), "{error}");
        }
        if let Some(least) = place["minimum"].as_i64() {
            assert!(parse_at(&path, least.into()).is_ok() && parse_at(&path, (least - 1).into()).is_err(), "{path:?}");
        }
        if let Some(default) = place.get("default") {
            assert_eq!(parse_at(&path, default.clone()), defaults, "{path:?}");
        }
    }
}

#[test]
fn the_form_and_the_manual_have_every_setting() {
    let (questions, manual) = (file("questions-ui.yml")["questions"].take(), text("docs/settings.md"));
    let mut asked = 0;
    let is_nested = |path: &[String]| path.iter().any(|key| key == "0" || key == "selector");
    for (path, place) in
        places().into_iter().filter(|(path, place)| !is_nested(path) && place.get("properties").is_none())
    {
        let name = path.join(".");
        assert!(manual.contains(&format!("`{name}`")) || name.ends_with(".mode"), "{name} is not in the manual");
        if name != "cluster.autoscaledPools" {
            let question =
                items(&questions).find(|it| it["variable"] == name).unwrap_or_else(|| panic!("no question for {name}"));
            let stated = Some(&place["default"]).filter(|it| **it == true);
            assert_eq!(question.get("default"), stated, "{name}: only a checked box needs a default");
            assert!(items(&question["options"]).eq(items(&place["enum"]).filter(|it| it.is_string())), "{name}");
            asked += 1;
        }
    }
    assert_eq!(items(&questions).count(), asked);
}
