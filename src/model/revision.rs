//! What the replacement of a pod is like once its StatefulSet has another template.

use super::{Labels, NodeAffinity, PodDetails, Quantities, Scheduling};

pub struct PodTemplate {
    pub labels: Labels,
    pub scheduling: Scheduling,
}

/// For a pod of an earlier revision.
pub enum Replacement {
    Revised(PodDetails),
    /// The templates could not be read, or do not tell.
    Unknown,
}

impl PodDetails {
    /// Only what differs between the templates changes, since admission adds sidecars, defaults and more to each pod.
    pub fn revised(&self, old: &PodTemplate, new: &PodTemplate) -> Option<Self> {
        Some(Self {
            labels: revised_labels(&self.labels, &old.labels, &new.labels).into(),
            scheduling: self.scheduling.revised(&old.scheduling, &new.scheduling)?.into(),
            ..self.clone()
        })
    }
}

impl Scheduling {
    fn revised(&self, old: &Self, new: &Self) -> Option<Self> {
        let (own_nodes, old_nodes, new_nodes) = (&self.node_affinity, &old.node_affinity, &new.node_affinity);
        let mut tolerations = self.tolerations.clone();
        tolerations.retain(|own| !old.tolerations.contains(own) || new.tolerations.contains(own));
        tolerations.extend(new.tolerations.iter().filter(|own| !old.tolerations.contains(own)).cloned());
        Some(Self {
            requests: revised_requests(&self.requests, &old.requests, &new.requests)?,
            node_affinity: NodeAffinity {
                node_selector: revised_labels(
                    &own_nodes.node_selector,
                    &old_nodes.node_selector,
                    &new_nodes.node_selector,
                ),
                required: revised(&own_nodes.required, &old_nodes.required, &new_nodes.required),
            },
            tolerations,
            pod_affinity: revised(&self.pod_affinity, &old.pod_affinity, &new.pod_affinity),
            pod_anti_affinity: revised(&self.pod_anti_affinity, &old.pod_anti_affinity, &new.pod_anti_affinity),
            spread: revised(&self.spread, &old.spread, &new.spread),
            host_ports: revised(&self.host_ports, &old.host_ports, &new.host_ports),
            scheduler: revised(&self.scheduler, &old.scheduler, &new.scheduler),
            has_resource_claims: new.has_resource_claims,
            has_ephemeral_volume: new.has_ephemeral_volume,
            // A template names only the class.
            priority: self.priority,
            may_preempt: self.may_preempt,
        })
    }
}

fn revised<T: Clone + PartialEq>(own: &T, old: &T, new: &T) -> T {
    if old == new { own.clone() } else { new.clone() }
}

fn revised_labels(own: &Labels, old: &Labels, new: &Labels) -> Labels {
    let has_changed = |key: &str| old.get(key) != new.get(key);
    let kept = own.iter().filter(|(key, _)| !has_changed(key));
    Labels::new(kept.chain(new.iter().filter(|(key, _)| has_changed(key))))
}

/// `None` where admission has changed an amount that the template changes too: it may add to the new one, or replace it.
fn revised_requests(own: &Quantities, old: &Quantities, new: &Quantities) -> Option<Quantities> {
    let mut requests = own.clone();
    for name in old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)) {
        if own.get(name) != old.get(name) {
            return None;
        }
        requests.remove(name);
        requests.extend(new.get(name).map(|&amount| (name.clone(), amount)));
    }
    Some(requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_admission_made_of_a_request_stays_unless_the_template_changes_it() {
        let cpu = |amount: i64| Quantities::from_iter((amount > 0).then(|| ("cpu".into(), amount)));
        let revised = |own, old, new| revised_requests(&cpu(own), &cpu(old), &cpu(new));
        assert_eq!(revised(500, 4000, 4000), Some(cpu(500)));
        assert_eq!(revised(500, 500, 3000), Some(cpu(3000)));
        assert_eq!(revised(500, 500, 0), Some(cpu(0)));
        assert_eq!(revised(1000, 0, 1000), None);
    }
}
