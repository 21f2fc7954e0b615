//! Makes sure that a list will work. One that RBAC forbids never returns: the host retries for ever, past the
//! policy's timeout. One that it may not watch goes stale with no sign. A get always returns, so gets do the asking.

use rollout_guard_core::{CLUSTER_ROLE, ClusterRole, Found, Kind, ROLE, STOCK_ACCOUNT, Unavailable, shown};

use crate::host::{HostLists, is_forbidden, is_plain, user_in};

/// No object has this name, and no namespace, so only a right in all namespaces reaches it.
const PROBE: &str = "rollout-guard-access-probe";

impl HostLists<'_> {
    pub fn make_sure_list_works(&self, kind: Kind) -> Found<()> {
        match (self.settings.role(), self.settings.service_account()) {
            (Some(role), _) => self.by_role(role, kind),
            (None, Some(account)) => self.by_account(account, kind),
            (None, None) => self.by_refusals(kind),
        }
    }

    /// The server reads the role as itself, and only the role itself allows that. So an answer proves the binding.
    fn by_role(&self, name: &str, kind: Kind) -> Found<()> {
        let unbound = |user: Option<&str>| {
            Unavailable::new(
                format!("the policy server cannot read ClusterRole {}", shown(name)),
                self.grant(user.or(Some(STOCK_ACCOUNT))),
            )
        };
        let role = match self.fetch(CLUSTER_ROLE, None, name, false) {
            Err(error) if is_forbidden(error) => return Err(unbound(user_in(error))),
            reply => reply.map_err(|error| self.explain(CLUSTER_ROLE, "get_resource", error))?,
        };
        let role: ClusterRole =
            serde_json::from_str(role.ok_or_else(|| unbound(None))?).map_err(|_| Unavailable::garbled())?;
        ["list", "watch"].iter().find(|verb| !role.allows(verb, kind)).map_or(Ok(()), |verb| {
            Err(Unavailable::new(
                format!("ClusterRole {} lacks {verb} on {}", shown(name), kind.plural),
                self.grant(None),
            ))
        })
    }

    /// Asks the API server what `account` may do.
    fn by_account(&self, account: &str, kind: Kind) -> Found<()> {
        let may = |verb| match self.may(account, verb, kind) {
            // Under kwctl the host is a person, whom no role of ours lets ask.
            Err(error) if user_in(error).is_some_and(|user| !user.starts_with("system:serviceaccount:")) => Ok(false),
            Err(error) if is_forbidden(error) && self.settings.service_account().is_some() => Err(Unavailable::new(
                "RBAC denies the access check",
                "grant the policy server create on subjectaccessreviews, or set cluster.role",
            )),
            reply => reply.map_err(|error| self.explain(kind, "can_i", error)),
        };
        match may("list")? {
            true if may("watch")? => Ok(()),
            // The host is someone else, or has its rights through a group. Who may get in all namespaces may list.
            false if !may("get")? => self.probe(kind).map_err(|error| self.explain(kind, "get_resource", error)),
            _ => Err(self.denied(kind, Some(account))),
        }
    }

    /// With no setting to go by. A refusal shows that the host may not read just any role, and says who the host is.
    fn by_refusals(&self, kind: Kind) -> Found<()> {
        let refusal = self.probe(CLUSTER_ROLE).err().filter(|error| is_forbidden(error));
        if refusal.is_some() && self.by_role(ROLE, kind).is_ok() {
            return Ok(());
        }
        match refusal.and_then(user_in).or_else(|| user_in(self.probe(kind).err()?)) {
            Some(user) => self.by_account(user, kind),
            None => {
                self.probe(kind).map_err(|error| self.explain(kind, "get_resource", error))?;
                self.by_account(STOCK_ACCOUNT, kind)
            }
        }
    }

    fn probe(&self, kind: Kind) -> Result<(), &str> {
        self.fetch(kind, kind.namespaced.then_some(PROBE), PROBE, true).map(drop)
    }

    pub fn denied(&self, kind: Kind, user: Option<&str>) -> Unavailable {
        let cause = format!("RBAC denies one of {} on {}", kind.verbs.join(", "), kind.plural);
        Unavailable::new(cause, self.grant(user.or(Some(STOCK_ACCOUNT))))
    }

    /// The command that makes the role whole, and binds it to `user`.
    fn grant(&self, user: Option<&str>) -> String {
        let role = self.settings.role().filter(|role| *role != ROLE).map(|role| format!(" --role={role}"));
        if role.is_none() && user == Some(STOCK_ACCOUNT) {
            return "run kubectl apply -f deploy/base/rbac.yaml".into();
        }
        let user = user.map(|user| format!(" {}", if is_plain(user) { user } else { "USER" }));
        format!(
            "run rollout-guard grant{}{} | kubectl auth reconcile -f -",
            user.unwrap_or_default(),
            role.unwrap_or_default()
        )
    }
}
