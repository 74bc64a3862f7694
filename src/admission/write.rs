//! What a review would change.

use super::Review;
use crate::{
    cluster::{Scales, Source},
    model::{Id, Kind, Object, View},
};

pub struct Write {
    change: Change,
    /// The version of the stored object that it was made from.
    pub replaces: u64,
    pub being_deleted: bool,
}

enum Change {
    Whole { old: Option<Object>, new: Object },
    Scale { id: Id, old: u32, new: u32 },
}

impl Write {
    /// `Ok(None)` where it cannot matter to any budget.
    pub fn of(review: &mut Review, scales: &Scales) -> Result<Option<Self>, String> {
        let is_scale = review.sub_resource.as_deref() == Some("scale");
        let kind = Kind::in_group(&review.kind.group, &review.kind.kind);
        if matches!(&*review.operation, "DELETE" | "CONNECT")
            || (!is_scale && review.sub_resource.as_ref().is_some_and(|sub| !sub.is_empty()))
        {
            return Ok(None);
        }
        if !is_scale && !Source::of_objects().any(|known| *known.1 == kind) {
            return Err(format!(
                "it does not know the kind {:?} of the group {:?}",
                review.kind.kind, review.kind.group
            ));
        }
        let undecodable = |cause: &str| format!("its {} cannot be decoded: {cause}", review.kind.kind);
        let new = review
            .object
            .take()
            .ok_or_else(|| undecodable(review.flaw.as_deref().unwrap_or("the review has no object")))?;
        let old = review.old_object.take();
        let (replaces, being_deleted) =
            (old.as_ref().map_or(0, |old| old.metadata.version()), new.metadata.is_being_deleted());
        let change = if is_scale {
            let (group, plural) = (&review.resource.group, &review.resource.resource);
            // A custom kind becomes known once a budget selects its pods.
            let Some(kind) = Source::kind_of(group, plural).cloned().or_else(|| scales.kind_of(group, plural)) else {
                return Ok(None);
            };
            let (old, new) = (old.and_then(|old| old.replicas()).unwrap_or(0), new.replicas().unwrap_or(0));
            (old != new).then(|| Change::Scale { id: Id::new(kind, &review.name), old, new })
        } else {
            let old = old.and_then(|old| old.into_object(kind.clone()).ok().flatten());
            let new = new.into_object(kind).map_err(|cause| undecodable(&cause))?;
            new.filter(|new| matters(old.as_ref(), new)).map(|new| Change::Whole { old, new })
        };
        Ok(change.map(|change| Self { change, replaces, being_deleted }))
    }

    pub fn id(&self) -> &Id {
        match &self.change {
            Change::Whole { new, .. } => new.id(),
            Change::Scale { id, .. } => id,
        }
    }

    /// The object as it was.
    pub fn previous(&self, view: &View) -> Option<Object> {
        match &self.change {
            Change::Whole { old, .. } => old.clone(),
            Change::Scale { id, old, .. } => Some(view.workload(id)?.scaled_to(*old).into()),
        }
    }

    /// The object as it will be; `None` for the scale of a workload that the view lacks.
    pub fn result(&self, view: &View) -> Option<Object> {
        match &self.change {
            Change::Whole { new, .. } => Some(new.clone()),
            Change::Scale { id, new, .. } => Some(view.workload(id)?.scaled_to(*new).into()),
        }
    }
}

fn matters(old: Option<&Object>, new: &Object) -> bool {
    match (old, new) {
        // Its Deployment, Rollout or CronJob has been reviewed.
        (_, Object::Workload(new)) if new.parent().is_some() => false,
        (Some(Object::Workload(old)), Object::Workload(new)) => {
            (&old.template, old.size, old.first_ordinal) != (&new.template, new.size, new.first_ordinal)
                && !(new.id.kind == Kind::DaemonSet && old.template == new.template)
        }
        (Some(Object::Autoscaler(old)), Object::Autoscaler(new)) => {
            (&old.target, old.floor) != (&new.target, new.floor)
        }
        _ => true,
    }
}
