//! What one review asks of one namespace: a change, and who makes it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Review, write::Write};
use crate::{
    judge::{Request, Writer},
    lint::{DryRun, Linter, Mode, Settings},
    manifest::{Overlay, ReleaseObject},
    model::{Id, Text},
    store::{Change, View},
};

/// It owns all that it holds, so that another thread can judge it.
pub struct Case {
    settings: Arc<Settings>,
    now: Timestamp,
    pub namespace: Text,
    pub subject: Subject,
    pub writer: Writer,
    pub user: Text,
    pub is_dry_run: bool,
    /// Whether the config or the release's label lowers any mode to `warn`.
    pub only_warns: bool,
}

pub enum Subject {
    Write(Write),
    Release(ReleasePart),
}

/// What a Helm release has in one namespace.
pub struct ReleasePart {
    pub overlay: Overlay,
    pub objects: Vec<ReleaseObject>,
    /// Whether this is not the release's own namespace, so that a finding must name it.
    pub is_elsewhere: bool,
}

impl ReleasePart {
    pub fn template_of(&self, id: &Id) -> Option<&str> {
        self.objects.iter().find(|object| object.id == *id)?.template.as_deref()
    }
}

/// A case as two changes to a view.
pub struct Transition {
    /// Sets the view right where the review knows better what was there.
    pub old: Change,
    pub new: Change,
}

impl Case {
    pub fn new(settings: Arc<Settings>, review: &Review, namespace: &str, subject: Subject, writer: Writer) -> Self {
        let only_warns = (review.is_dry_run && settings.dry_run == DryRun::Warn)
            || settings.exempts_user(&review.user.username, &review.user.groups);
        Self {
            settings,
            now: Timestamp::now(),
            namespace: namespace.into(),
            subject,
            writer,
            user: review.user.username.clone(),
            is_dry_run: review.is_dry_run,
            only_warns,
        }
    }

    pub fn linter(&self) -> Linter<'_> {
        Linter::at(&self.settings, self.now)
    }

    /// `label` is the mode that the namespace's label gives.
    pub fn request(&self, label: Option<Mode>) -> Request<'_> {
        let mode = match label.unwrap_or(self.settings.mode) {
            Mode::Enforce | Mode::Strict if self.only_warns => Mode::Warn,
            mode => mode,
        };
        let is_being_deleted = matches!(&self.subject, Subject::Write(write) if write.is_being_deleted);
        Request { mode, writer: &self.writer, is_dry_run: self.is_dry_run, is_being_deleted }
    }

    /// `None` for the scale of a workload that the view lacks.
    pub fn transition(&self, view: &View) -> Option<Transition> {
        Some(match &self.subject {
            Subject::Write(write) => Transition {
                old: Change::setting(&write.id, write.before(view)),
                new: Change::setting(&write.id, Some(write.after(view)?)),
            },
            Subject::Release(part) => Transition {
                old: Change::default(),
                new: part.overlay.change(part.objects.iter().map(|object| &object.content), view),
            },
        })
    }
}
