//! Who writes an object, as its field managers and the marks of release tools show.

use std::num::NonZeroU64;

use smallvec::SmallVec;

use super::stable_hash;

/// The hash of a name that a tool stamps on what it applies.
pub type Mark = NonZeroU64;

pub fn mark(name: &str, scope: Option<&str>) -> Mark {
    NonZeroU64::new(stable_hash((name, scope))).unwrap_or(NonZeroU64::MIN)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The release's name and namespace.
    pub helm: Option<Mark>,
    /// Flux's Kustomization, Argo CD's application, an ApplySet or Tanka's environment.
    pub release: Option<Mark>,
    /// `app.kubernetes.io/instance`, by which Argo CD may track a release too.
    pub instance: Option<Mark>,
    /// Whether a label says that a tool rendered it, as in the output of `helm template`.
    pub is_rendered: bool,
    /// Whether Helm's library installed it from inside another program, such as Flux for a HelmRelease.
    pub is_from_embedded_helm: bool,
    /// `helm.sh/resource-policy: keep`
    pub is_kept_by_helm: bool,
    /// Whether its waiver or pause was added apart from its manifest, so that the next apply keeps it.
    pub is_annotated_by_hand: bool,
    /// The programs that have written its fields, other than its status and scale.
    pub programs: SmallVec<[Program; 4]>,
}

impl Origin {
    pub fn is_marked(&self) -> bool {
        self.helm.is_some() || self.release.is_some() || self.is_rendered
    }

    /// Whether one tool has stamped both objects with one release.
    pub fn same_release(&self, other: &Self) -> bool {
        (self.helm.is_some() && self.helm == other.helm) || (self.release.is_some() && self.release == other.release)
    }
}

/// A program, by the first word of its field manager.
///
/// One program writes under many names: `kubectl-edit` and `kubectl-client-side-apply`, or Pulumi's one for each
/// object. Taking two programs for one can only turn a denial into a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Program(u32);

impl Program {
    pub fn of_manager(manager: &str) -> Self {
        let word = manager.split(|char: char| !char.is_ascii_alphanumeric()).next().unwrap_or_default();
        // Terraform's typed resources write under their maker's name.
        let word = if word == "HashiCorp" { "terraform" } else { word };
        Self(stable_hash(unicase::Ascii::new(word)) as u32)
    }

    pub fn kubectl() -> Self {
        Self::of_manager("kubectl")
    }
}
