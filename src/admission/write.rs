//! What a review would change.

use std::sync::OnceLock;

use super::{Review, review::GroupResource};
use crate::{
    cluster::{Scales, Source},
    model::{Id, Kind, Object, View},
    objects::RawObject,
};

pub struct Write<'a> {
    change: Change,
    /// Most writes are sound whatever came before them, so this is decoded only when it is asked for.
    old_text: &'a [u8],
    old: OnceLock<Option<Change>>,
    /// The version of the stored object that it was made from.
    pub replaces: u64,
    pub being_deleted: bool,
}

enum Change {
    Whole(Object),
    Scale(Id, u32),
}

impl Change {
    fn id(&self) -> &Id {
        match self {
            Self::Whole(object) => object.id(),
            Self::Scale(id, _) => id,
        }
    }

    fn object(&self, view: &View) -> Option<Object> {
        match self {
            Self::Whole(object) => Some(object.clone()),
            Self::Scale(id, replicas) => Some(view.workload(id)?.scaled_to(*replicas).into()),
        }
    }
}

impl<'a> Write<'a> {
    /// `Ok(None)` where it cannot matter to any budget.
    pub fn of(review: &Review<'a>, scales: &Scales) -> Result<Option<Self>, String> {
        let subresource = review.sub_resource.as_str();
        if matches!(&*review.operation, "DELETE" | "CONNECT") || !matches!(subresource, "" | "scale") {
            return Ok(None);
        }
        let is_scale = subresource == "scale";
        let kind = if is_scale {
            let GroupResource { group, resource: plural } = &review.resource();
            // A custom kind becomes known once a budget selects its pods.
            let Some(kind) = Source::kind_of(group, plural).cloned().or_else(|| scales.kind_of(group, plural)) else {
                return Ok(None);
            };
            kind
        } else {
            Kind::in_group(&review.group, &review.kind)
        };
        if !is_scale && !Source::of_objects().any(|known| *known.1 == kind) {
            return Err(format!("it does not know the kind {:?} of the group {:?}", review.kind, review.group));
        }
        let undecodable = |cause: &str| format!("its {} cannot be decoded: {cause}", review.kind);
        let new = RawObject::lean(review.object, &kind).map_err(|error| undecodable(&error.to_string()))?;
        let (replaces, being_deleted) = (new.metadata.version(), new.metadata.is_being_deleted());
        let change = if is_scale {
            Some(Change::Scale(Id::new(kind, &review.name), new.replicas().unwrap_or(0)))
        } else {
            // A ReplicaSet's Deployment or Rollout, or a Job's CronJob, has been reviewed already.
            let is_top_level = |new: &Object| new.as_workload().is_none_or(|workload| workload.parent().is_none());
            new.into_object(kind).map_err(|cause| undecodable(&cause))?.filter(is_top_level).map(Change::Whole)
        };
        Ok(change.map(|change| Self {
            change,
            old_text: review.old_object,
            old: OnceLock::new(),
            replaces,
            being_deleted,
        }))
    }

    pub fn id(&self) -> &Id {
        self.change.id()
    }

    fn old(&self) -> Option<&Change> {
        let decode = || {
            let raw = RawObject::lean(self.old_text, &self.id().kind).ok()?;
            match &self.change {
                Change::Whole(new) => raw.into_object(new.id().kind.clone()).ok()?.map(Change::Whole),
                Change::Scale(id, _) => Some(Change::Scale(id.clone(), raw.replicas().unwrap_or(0))),
            }
        };
        if self.old_text.starts_with(b"{") { self.old.get_or_init(decode).as_ref() } else { None }
    }

    /// The object as it was.
    pub fn previous(&self, view: &View) -> Option<Object> {
        self.old()?.object(view)
    }

    /// The object as it will be; `None` for the scale of a workload that the view lacks.
    pub fn result(&self, view: &View) -> Option<Object> {
        self.change.object(view)
    }

    /// Whether it is to a budget, or changes a count or the labels of pods. A new image hears of nothing.
    pub fn matters(&self) -> bool {
        match (self.old(), &self.change) {
            (Some(Change::Scale(_, old)), Change::Scale(_, new)) => old != new,
            (Some(Change::Whole(Object::Workload(old))), Change::Whole(Object::Workload(new))) => {
                let is_resized =
                    new.id.kind != Kind::DaemonSet && (old.size, old.first_ordinal) != (new.size, new.first_ordinal);
                is_resized || old.template != new.template
            }
            (Some(Change::Whole(Object::Autoscaler(old))), Change::Whole(Object::Autoscaler(new))) => {
                (&old.target, old.floor) != (&new.target, new.floor)
            }
            _ => true,
        }
    }
}
