//! DRA devices: how many a pod asks for, and how many each node has left.

use serde_json::Value;

use crate::{
    api::{ClaimTemplate, Device, DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice},
    capacity::{arithmetic::groups::entry, rollout::Stock},
    known::Missing,
    predicates::{Id, id, joint_id},
};

/// The class that all of a pod's claims ask for, and how many devices of it.
pub fn demand<'t>(templates: &'t [ClaimTemplate]) -> Result<(&'t str, i64), Missing> {
    let uncounted = Missing::UncountedDevice;
    let mut demand = ("", 0_i64);
    for claim in templates.iter().map(|template| &template.spec.claim.devices) {
        for request in &claim.requests {
            let request = request.exactly.as_ref().ok_or(uncounted("a request has alternatives"))?;
            let is_plain = claim.constraints.is_empty() && request.selectors.is_empty() && request.capacity.is_none();
            if !is_plain || request.mode == "All" || request.admin_access {
                return Err(uncounted("a request is not for a plain number of devices"));
            } else if demand.1 > 0 && request.class != demand.0 {
                return Err(uncounted("they are of several classes"));
            }
            demand = (&request.class, demand.1.saturating_add(request.count.unwrap_or(1).max(1)));
        }
    }
    Ok(demand)
}

/// Counts only pools whose newest slices are all there, as the scheduler does.
pub fn stock(
    class: &DeviceClass,
    slices: &[ResourceSlice],
    claims: &[ResourceClaim],
    rules: &[DeviceTaintRule],
) -> Result<Vec<(Id, Stock)>, Missing> {
    let terms = class.spec.selectors.iter().flat_map(|selector| selector.cel.expression.split("&&")).map(Term::parse);
    let terms: Vec<Term> =
        terms.collect::<Option<_>>().ok_or(Missing::UncountedDevice("their class is too complex"))?;
    let allocated = claims.iter().flat_map(|claim| &claim.status.allocation.devices.results);
    let mut taken: Vec<(Id, usize)> =
        allocated.filter(|it| !it.admin_access).map(|it| (joint_id(&[&it.driver, &it.pool, &it.name]), 0)).collect();
    taken.sort_unstable();
    // Each pool's newest generation, and how many slices have it.
    let mut pools: Vec<(Id, (i64, i64))> = Vec::new();
    let pool_of = |slice: &ResourceSlice| joint_id(&[&slice.spec.driver, &slice.spec.pool.name]);
    for slice in slices {
        let (Some(newest), generation) = (entry(&mut pools, pool_of(slice)), slice.spec.pool.generation) else {
            continue;
        };
        *newest = if generation == newest.0 { (generation, newest.1 + 1) } else { (generation, 1).max(*newest) };
    }
    let mut nodes: Vec<(Id, Stock)> = Vec::new();
    for slice in slices {
        let (spec, (generation, count)) = (&slice.spec, entry(&mut pools, pool_of(slice)).copied().unwrap_or_default());
        let devices = spec.devices.iter().filter(|device| terms.iter().all(|term| term.holds(&spec.driver, device)));
        for device in devices.filter(|_| spec.pool.generation == generation && count >= spec.pool.slices) {
            let is_tainted = !device.taints.is_empty()
                || rules.iter().any(|it| it.taints(&spec.driver, &spec.pool.name, &device.name));
            if spec.node_name.is_empty() || device.shared || !device.counters.is_empty() || is_tainted {
                return Err(Missing::UncountedDevice("some are shared, partitioned or tainted"));
            }
            let Some(stock) = entry(&mut nodes, id(&spec.node_name)) else { continue };
            stock.all += 1;
            let name = joint_id(&[&spec.driver, &spec.pool.name, &device.name]);
            stock.taken += i64::from(taken.binary_search(&(name, 0)).is_ok());
        }
    }
    Ok(nodes)
}

/// One equality of a class's CEL. Vendors' classes are conjunctions of these.
enum Term<'t> {
    Driver(Value),
    Attribute { domain: &'t str, name: &'t str, value: Value },
}

impl<'t> Term<'t> {
    fn parse(text: &'t str) -> Option<Self> {
        let quoted = |text: &'t str| {
            let inner = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))?;
            (!inner.contains(['"', '\'', '\\'])).then_some(inner)
        };
        let (left, right) = text.split_once("==").map(|(left, right)| (left.trim_ascii(), right.trim_ascii()))?;
        let value = quoted(right).map(Value::from).or_else(|| serde_json::from_str(right).ok())?;
        if left == "device.driver" {
            return Some(Self::Driver(value));
        }
        let (domain, rest) = left.strip_prefix("device.attributes[")?.split_once(']')?;
        let name = rest.strip_prefix('.').or_else(|| quoted(rest.strip_prefix('[')?.strip_suffix(']')?))?;
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        is_name.then_some(Self::Attribute { domain: quoted(domain)?, name, value })
    }

    fn holds(&self, driver: &str, device: &Device) -> bool {
        match self {
            Self::Driver(name) => name == driver,
            // A name without a domain is in the driver's.
            Self::Attribute { domain, name, value } => device.attributes.iter().any(|(key, typed)| {
                key.split_once('/').unwrap_or((driver, key)) == (domain, name)
                    && ["string", "int", "bool"].iter().any(|kind| typed.get(kind) == Some(value))
            }),
        }
    }
}
