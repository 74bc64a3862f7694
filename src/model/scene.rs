//! One budget, the pods that it selects, and the other budgets that claim them.

use super::{Budget, Id, Role, Room, Selector, Unit, View, unit::Take};

/// Enough to show the problem, and few enough that a crowd of budgets stays cheap to judge.
const MOST_RIVALS: usize = 8;

/// The part of one workload that a budget selects.
pub struct Share<'a> {
    pub unit: Unit<'a>,
    pub take: Take,
}

impl Share<'_> {
    pub fn is_partial(&self) -> bool {
        self.take.pods > 0 && self.unit.size.is_some_and(|size| self.take.pods < size)
    }

    /// Whether a drain must evict these pods on an ordinary day.
    pub fn stops_a_drain(&self) -> bool {
        self.take.pods > 0 && self.unit.role != Role::Daemon && !self.unit.is_hook()
    }
}

pub struct Rival<'a> {
    pub budget: &'a Budget,
    pub meeting: Meeting<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meeting<'a> {
    /// Both select pods of this workload.
    Pods { of: &'a Id, stop_a_drain: bool },
    /// This budget selects no pod yet, and its selector lies inside the rival's.
    Inside,
    /// The rival selects no pod yet, and its selector lies inside this budget's.
    Around,
}

impl Meeting<'_> {
    /// Whether the shared pods are ones that a drain skips, or that exist only during a release.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::Pods { stop_a_drain: false, .. })
    }
}

pub struct Scene<'a> {
    pub view: &'a View<'a>,
    pub budget: &'a Budget,
    /// In the order of their workloads' ids.
    pub shares: Vec<Share<'a>>,
    pub rivals: Vec<Rival<'a>>,
    pub room: Room,
}

impl<'a> Scene<'a> {
    pub fn new(view: &'a View<'a>, budget: &'a Budget) -> Self {
        let shares = budget.selector.as_ref().map(|selector| shares(view, selector)).unwrap_or_default();
        let room = Room::of(budget.threshold, &shares);
        let mut scene = Self { view, budget, shares, rivals: Vec::new(), room };
        scene.rivals = scene.find_rivals();
        scene
    }

    /// Also looks for budgets that this one would give a finding without getting one itself.
    pub fn with_enclosed_rivals(mut self) -> Self {
        if let Some(selector) = self.budget.selector.as_ref().filter(|_| self.rivals.is_empty()) {
            self.rivals = self.rivals_among(self.view.budgets_within(selector));
        }
        self
    }

    fn find_rivals(&self) -> Vec<Rival<'a>> {
        let Some(selector) = &self.budget.selector else { return Vec::new() };
        if self.running().next().is_none() {
            return self.rivals_among(
                self.view
                    .budgets_around(selector)
                    .into_iter()
                    .filter(|outer| outer.selector.as_ref().is_some_and(|outer| selector.lies_inside(outer))),
            );
        }
        let mut rivals: Vec<Rival> = Vec::new();
        // Pods that stop a drain come first, so that the limit never hides the worse overlap.
        let (worse, milder) =
            (self.running().filter(|s| s.stops_a_drain()), self.running().filter(|s| !s.stops_a_drain()));
        for share in worse.chain(milder) {
            for budget in self.view.budgets_near(&share.unit) {
                if budget.id == self.budget.id || rivals.iter().any(|rival| rival.budget.id == budget.id) {
                    continue;
                }
                rivals.extend(self.meeting_in(share, budget).map(|meeting| Rival { budget, meeting }));
                if rivals.len() == MOST_RIVALS {
                    return rivals;
                }
            }
        }
        rivals
    }

    fn rivals_among(&self, candidates: impl IntoIterator<Item = &'a Budget>) -> Vec<Rival<'a>> {
        let others = candidates.into_iter().filter(|other| other.id != self.budget.id);
        let rivals = others.filter_map(|budget| Some(Rival { budget, meeting: self.meeting(budget)? }));
        rivals.take(MOST_RIVALS).collect()
    }

    fn meeting_in(&self, share: &Share<'a>, other: &Budget) -> Option<Meeting<'a>> {
        let both = [self.budget.selector.as_ref()?, other.selector.as_ref()?];
        (share.unit.take(&both).pods > 0)
            .then(|| Meeting::Pods { of: share.unit.id, stop_a_drain: share.stops_a_drain() })
    }

    /// How this budget and `other` claim the same pods, if they do.
    pub fn meeting(&self, other: &Budget) -> Option<Meeting<'a>> {
        let (own, theirs) = (self.budget.selector.as_ref()?, other.selector.as_ref()?);
        self.running().find_map(|share| self.meeting_in(share, other)).or_else(|| {
            if self.running().next().is_none() && own.lies_inside(theirs) {
                return Some(Meeting::Inside);
            }
            let idle = || shares(self.view, theirs).iter().all(|share| share.take.pods == 0);
            (theirs.lies_inside(own) && idle()).then_some(Meeting::Around)
        })
    }

    /// Whether templates alone would not have led to this scene.
    pub fn rests_on_live_pods(&self) -> bool {
        let rivals = || self.rivals.iter().filter_map(|rival| rival.budget.selector.as_ref());
        self.shares.iter().any(|share| {
            share.take.by_live_pods
                || share.take.pods == 0
                || rivals().any(|theirs| share.unit.take(&[theirs]).by_live_pods)
        })
    }

    /// The shares that have pods in the steady state.
    pub fn running(&self) -> impl Iterator<Item = &Share<'a>> + Clone {
        self.shares.iter().filter(|share| share.take.pods > 0)
    }

    /// Those of them that have a replica count.
    pub fn scaled(&self) -> impl Iterator<Item = &Share<'a>> + Clone {
        self.running().filter(|share| share.unit.role == Role::Scaled)
    }

    pub fn custom_owners(&self) -> impl Iterator<Item = &'a Id> {
        self.shares.iter().map(|share| share.unit.id).filter(|id| id.kind.is_custom())
    }

    /// The shares whose pods a shortage holds: Job pods only where nothing else is there to count.
    pub fn counted(&self) -> impl Iterator<Item = &Share<'a>> + Clone {
        self.running().filter(|share| share.unit.role != Role::Batch || self.room.counts_jobs)
    }

    /// The shares whose owner makes the controller give up on a budget that needs a scale.
    pub fn without_scale(&self) -> impl Iterator<Item = &Share<'a>> + Clone {
        self.shares.iter().filter(|share| Room::lacks_scale(share))
    }
}

fn shares<'a>(view: &View<'a>, selector: &Selector) -> Vec<Share<'a>> {
    let mut shares = Vec::new();
    for unit in view.candidates(selector).iter().filter_map(|id| Unit::of(view, id)) {
        let take = unit.take(&[selector]);
        if take.matched {
            shares.push(Share { unit, take });
        }
    }
    shares
}
