//! What the review of one object would change.

use serde_json::value::RawValue;

use super::{Review, review::Operation, writer::Signs};
use crate::{
    cluster::{Index, Scales, Source},
    model::{Budget, Id, Kind, Object},
    objects::RawObject,
    store::View,
};

pub struct Write {
    pub id: Id,
    new: State,
    old: Option<State>,
    /// The version of the stored object that it was made from.
    pub replaces: u64,
    pub is_being_deleted: bool,
    pub signs: Signs,
}

enum State {
    Whole(Object),
    Scale { replicas: u32 },
}

impl Write {
    /// `Ok(None)` where it cannot matter to any budget.
    pub fn of(review: &Review, index: &Index, scales: &Scales) -> Result<Option<Self>, String> {
        if matches!(review.operation, Operation::Delete | Operation::Connect) {
            return Ok(None);
        }
        let Some(kind) = kind_of(review, scales)? else { return Ok(None) };
        let undecodable = |cause: String| format!("its {} cannot be decoded: {cause}", review.kind.kind);
        let new = decode(review.object).map_err(undecodable)?;
        let (replaces, is_being_deleted) = (new.metadata.version(), new.metadata.is_being_deleted());
        let decode_old = || decode(review.old_object).ok();
        let signs = Signs::of(review, &new.metadata, || Some(decode_old()?.metadata));
        let state = |raw: RawObject| match review.sub_resource.is_empty() {
            true => raw.into_object(kind.clone()).map(|object| object.map(State::Whole)),
            false => Ok(Some(State::Scale { replicas: raw.replicas().unwrap_or(0) })),
        };
        let Some(new) = state(new).map_err(undecodable)? else { return Ok(None) };
        let id = match &new {
            // A ReplicaSet's Deployment or Rollout, or a Job's CronJob, has been reviewed already.
            State::Whole(Object::Workload(workload)) if workload.parent().is_some() => return Ok(None),
            State::Whole(object) => object.id().clone(),
            State::Scale { .. } => Id::new(kind.clone(), &review.name),
        };
        // The old object is half of the review, and mostly the very version that the index has decoded already.
        let indexed = index.read(&review.namespace, |indexed| indexed.contents.get(&id).cloned());
        let old = match indexed.filter(|indexed| indexed.version == replaces && review.old_object.is_some()) {
            Some(indexed) if matches!(new, State::Whole(_)) => Some(State::Whole(indexed.object)),
            _ => decode_old().and_then(|old| state(old).ok()?),
        };
        Ok(Some(Self { id, new, old, replaces, is_being_deleted, signs }))
    }

    /// `None` for a scale.
    pub fn object(&self) -> Option<&Object> {
        if let State::Whole(object) = &self.new { Some(object) } else { None }
    }

    pub fn is_create(&self) -> bool {
        self.old.is_none()
    }

    /// Whether it creates a budget, or gives one that is not being deleted another spec.
    pub fn changes_spec(&self) -> bool {
        self.changes_budget(|old, new| !old.same_spec(new))
    }

    pub fn changes_selector(&self) -> bool {
        self.changes_budget(|old, new| old.selector != new.selector)
    }

    fn changes_budget(&self, differ: fn(&Budget, &Budget) -> bool) -> bool {
        match (&self.old, &self.new) {
            _ if self.is_being_deleted => false,
            (Some(State::Whole(Object::Budget(old))), State::Whole(Object::Budget(new))) => differ(old, new),
            (_, new) => matches!(new, State::Whole(Object::Budget(_))),
        }
    }

    /// The object as it was.
    pub fn before(&self, view: &View) -> Option<Object> {
        self.resolve(self.old.as_ref()?, view)
    }

    /// The object as it will be; `None` for the scale of a workload that the view lacks.
    pub fn after(&self, view: &View) -> Option<Object> {
        self.resolve(&self.new, view)
    }

    fn resolve(&self, state: &State, view: &View) -> Option<Object> {
        match state {
            State::Whole(object) => Some(object.clone()),
            State::Scale { replicas } => Some(view.workload(&self.id)?.scaled_to(*replicas).into()),
        }
    }

    /// Whether it is to a budget, or changes a count or the labels of pods. A new image draws no warning.
    pub fn matters(&self) -> bool {
        match (&self.old, &self.new) {
            (Some(State::Scale { replicas: old }), State::Scale { replicas: new }) => old != new,
            (Some(State::Whole(Object::Workload(old))), State::Whole(Object::Workload(new))) => {
                let is_resized = old.size != new.size || old.first_ordinal != new.first_ordinal;
                (is_resized && new.id.kind != Kind::DaemonSet)
                    || old.template != new.template
                    || old.old_pods != new.old_pods
            }
            (Some(State::Whole(Object::Autoscaler(old))), State::Whole(Object::Autoscaler(new))) => {
                old.target != new.target || old.floor != new.floor || old.pause != new.pause
            }
            _ => true,
        }
    }
}

fn decode(object: Option<&RawValue>) -> Result<RawObject, String> {
    serde_json::from_str(object.ok_or("there is none")?.get()).map_err(|error| error.to_string())
}

/// The kind of the object, or of the one whose scale it is.
fn kind_of(review: &Review, scales: &Scales) -> Result<Option<Kind>, String> {
    match review.sub_resource.as_str() {
        "" => match Kind::in_group(&review.kind.group, &review.kind.kind) {
            kind if Source::of_kind(&kind).is_some() => Ok(Some(kind)),
            _ => Err(format!("it does not know the kind {:?} of the group {:?}", review.kind.kind, review.kind.group)),
        },
        "scale" => {
            let (group, plural) = (&review.resource.group, &review.resource.resource);
            // A custom kind becomes known once a budget selects its pods.
            Ok(Source::kind_of(group, plural).cloned().or_else(|| scales.kind_of(group, plural)))
        }
        _ => Ok(None),
    }
}
