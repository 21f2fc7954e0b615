//! A rescue works under any settings, and the write that undoes it is none.

use crate::support::*;

fn write(world: &World, manager: &str, old: &Value, strategy: Value) -> Reply {
    let request = world.update_request(old, &old.clone().strategy(strategy));
    world.admit(merged(request, json!({"options": {"fieldManager": manager}})))
}

#[wasm_bindgen_test(unsupported = test)]
fn a_rescue_passes_as_written_whatever_the_settings_and_its_self_heal_is_not_called_one() {
    for mode in ["mutate", "validate", "warn"] {
        for explicit in ["replace", "unblock", "keep"] {
            for manifest in [app(3), app(3).one_per(HOSTNAME), gpu(3)] {
                let settings =
                    json!({"mode": mode, "explicitStrategy": explicit, "cluster": {"onUnavailable": "reject"}});
                let case = format!("{settings} {manifest}");
                let stuck = manifest.strategy(rolling(1, 0)).rolling_out();
                let blind = gpus(3).set(settings.clone()).failing("timeout");
                let rescue = write(&blind, "kubectl-patch", &stuck, rolling(0, 1));
                assert_eq!(rescue.says("[strategy-rescue]").strategy(), "0/1", "{case}");
                let heal = write(&gpus(3).set(settings), "argocd-controller", &rescue.admitted(), rolling(1, 0));
                assert!(!heal.text().contains("[strategy-rescue]"), "{case}: {}", heal.text());
                assert!(mode != "mutate" || heal.strategy() == "0/1", "{case}: {}", heal.text());
            }
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_authors_own_value_is_a_rescue_only_by_hand() {
    let stuck = nodes(3).stored(&app(3).strategy(rolling(1, 1))).rolling_out();
    for (manager, strategy) in
        [("kubectl-patch", "1/1"), ("kubectl-client-side-apply", "1/0"), ("argocd-controller", "1/0")]
    {
        assert_eq!(write(&nodes(3), manager, &stuck, rolling(1, 1)).strategy(), strategy, "{manager}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_pod_past_the_limits_can_be_rescued() {
    let tolerations = vec![json!({"operator": "Exists"}); 2000];
    let large = app(3).pod(json!({"tolerations": tolerations})).strategy(rolling(1, 0));
    write(&nodes(3), "kubectl-patch", &large.clone().ready(), rolling(0, 1)).says("[limit-exceeded]");
    assert_eq!(write(&nodes(3), "kubectl-patch", &large.rolling_out(), rolling(0, 1)).strategy(), "0/1");
}
