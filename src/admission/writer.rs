//! Tells from a review who is writing: a person, a program, Helm, a restore or a controller.

use super::{Review, releases::Releases, write::Write};
use crate::{
    cluster::Coverage,
    judge::{Writer, WriterKind, restore_label},
    model::{Kind, Origin, Program},
    objects::{FieldManager, Metadata},
};

/// What the object of a review shows of its writer.
#[derive(Default)]
pub struct Signs {
    /// The field manager, as the client names it or as the API server has derived it from the user agent.
    manager: String,
    is_helm: bool,
    is_hook: bool,
    is_restore: bool,
}

impl Signs {
    pub fn of(review: &Review, new: &Metadata, old: impl Fn() -> Option<Metadata>) -> Self {
        let manager = match review.field_manager() {
            "" => latest_manager(new, old().as_ref()).map_or("", |manager| &manager.name),
            named => named,
        };
        let owns_helm_mark = new.managers().any(|entry| entry.name == manager && entry.owns_helm_mark());
        let is_hook = new.hook().is_some();
        let has_helm_name = manager.contains("helm") && (is_hook || new.has_helm_mark());
        // The label stays, so it tells of a restore only in the write that brings it.
        let restore = restore_label(&new.labels);
        Self {
            is_helm: has_helm_name || (owns_helm_mark && !manager.starts_with("kubectl")),
            is_hook,
            is_restore: restore.is_some() && old().is_none_or(|old| restore_label(&old.labels) != restore),
            manager: manager.into(),
        }
    }
}

/// The entry that this write has added or renewed. Their times have only whole seconds.
fn latest_manager<'a>(new: &'a Metadata, old: Option<&Metadata>) -> Option<&'a FieldManager> {
    let is_new = |entry: &FieldManager| {
        old.iter().flat_map(|old| old.managers()).all(|before| before.name != entry.name || before.time != entry.time)
    };
    new.managers().max_by_key(|entry| (is_new(entry), &entry.time))
}

pub fn identify(review: &Review, write: &Write, coverage: &Coverage, releases: &Releases) -> Writer {
    let signs = &write.signs;
    let program = Program::of_manager(&signs.manager);
    let is_kubectl = program == Program::kubectl();
    let is_kubectl_apply = is_kubectl && matches!(&*signs.manager, "kubectl" | "kubectl-client-side-apply");
    let marks = write.object().map(|object| object.origin().clone()).unwrap_or_default();

    let may_be_helms = coverage.judges_helm_releases && !is_kubectl && (marks.helm.is_some() || signs.is_hook);
    let record = may_be_helms.then(|| releases.judged(&review.user.username, &review.namespace, marks.helm)).flatten();
    let record = record.filter(|record| signs.is_helm || record.program == Some(program));
    // An operator's budget is known by the budget itself, whoever writes it.
    let is_controlled = write.id.kind != Kind::Budget
        && (write.object().is_some_and(|own| own.owner().is_some()) || is_controller(&review.user.username));
    let kind = if signs.is_restore {
        WriterKind::Restore
    } else if record.is_some() {
        WriterKind::HelmAfterItsRecord
    } else if coverage.judges_helm_releases && signs.is_helm {
        WriterKind::HelmWithoutRecord
    } else if is_controlled {
        WriterKind::Controller
    } else if is_kubectl && !marks.is_marked() {
        WriterKind::Person
    } else {
        WriterKind::Program
    };

    // An edit keeps the marks that it finds, and Helm's marks are no other program's.
    let is_edit = matches!(&*signs.manager, "kubectl-edit" | "kubectl-patch");
    let own_marks = if is_edit {
        Origin::default()
    } else {
        Origin { helm: marks.helm.filter(|_| signs.is_helm || record.is_some()), ..marks }
    };
    Writer {
        origin: Origin { programs: [program].into_iter().collect(), ..own_marks },
        is_kubectl_apply,
        follows_clean_record: record.is_some_and(|record| record.is_clean),
        ..Writer::new(kind)
    }
}

fn is_controller(user: &str) -> bool {
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    user == "system:kube-controller-manager"
        || account.is_some_and(|(namespace, name)| {
            (namespace == "kube-system" && (name.ends_with("-controller") || name.contains("autoscaler")))
                || name.ends_with("keda-operator")
                || name.ends_with("argo-rollouts")
        })
}
