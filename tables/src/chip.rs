//! Features, chips, and the choice of one chip with its features switched on or off.

use crate::{Expr, Lazy, Tables, Text, table_id};
use serde::{Deserialize, Serialize};
use std::any::{Any, TypeId};
use std::sync::{Arc, PoisonError, RwLock};

table_id!(
    /// A [`Feature`].
    FeatureId(u16) => features: Feature
);
table_id!(
    /// A [`Chip`].
    ChipId(u16) => chips: Chip
);
table_id!(
    /// A condition or a number that depends on the chip alone.
    ConditionId(u16) => conditions: Expr
);

/// Something that a chip has or lacks.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Feature {
    /// The record's name.
    pub name: Text,
    /// Its name in `-mattr` and in the `target-features` attribute, or empty.
    pub flag: Text,
    /// Every feature that comes with it, directly or not.
    pub implies: Vec<FeatureId>,
    /// Features that switching this one on switches off.
    pub excludes: Vec<FeatureId>,
    /// Features without which it cannot be on.
    pub needs: Vec<FeatureId>,
}

/// A processor.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Chip {
    /// Its name in `-mcpu`.
    pub name: String,
    /// Other names for it.
    pub aliases: Vec<String>,
    /// The parts of a triple that choose it when no chip is named. An empty one stands for any other triple.
    pub default_for: Vec<String>,
    /// Every feature that it has, implied ones included.
    pub features: Lazy<Vec<FeatureId>>,
    /// A value for each of [`Tables::chip_fields`].
    pub fields: Lazy<Vec<i64>>,
}

/// A chip with its features settled, and with them every chip condition.
#[derive(Clone, Debug)]
pub struct Subtarget {
    chip: ChipId,
    features: Vec<bool>,
    conditions: Vec<i64>,
    derived: Arc<RwLock<Vec<Derived>>>,
}

type Derived = (TypeId, Arc<dyn Any + Send + Sync>);

impl Tables {
    /// The chip that `-mcpu` calls `name`.
    pub fn chip_named(&self, name: &str) -> Option<ChipId> {
        let is_it = |chip: &Chip| chip.name == name || chip.aliases.iter().any(|alias| alias == name);
        self.chips.iter().position(is_it).map(|i| ChipId(i as u16))
    }

    /// The chip for `triple` when none is named: one that says so, or else the only one.
    pub fn default_chip(&self, triple: &str) -> Option<ChipId> {
        let claiming =
            |part| self.chips.iter().position(|chip| chip.default_for.iter().any(|own| own == part));
        let parts = triple.split('-').filter(|part| !part.is_empty());
        let only = (self.chips.len() == 1).then_some(0);
        parts.chain([""]).find_map(claiming).or(only).map(|i| ChipId(i as u16))
    }

    /// The feature that `-mattr` calls `flag`.
    pub fn feature_flagged(&self, flag: &str) -> Option<FeatureId> {
        let is_it = |feature: &Feature| !flag.is_empty() && feature.flag == flag;
        self.features.iter().position(is_it).map(|i| FeatureId(i as u16))
    }
}

impl Subtarget {
    /// `chip`, with each of `switches` turning a feature on or off, in order.
    pub fn new(tables: &Tables, chip: ChipId, switches: &[(FeatureId, bool)]) -> Subtarget {
        let mut features = vec![false; tables.features.len()];
        let mut set = |ids: &[FeatureId], on| ids.iter().for_each(|id| features[id.index()] = on);
        set(&tables[chip].features, true);
        for &(feature, on) in switches {
            set(&[feature], on);
            if on {
                set(&tables[feature].implies, true);
                set(&tables[feature].excludes, false);
            }
        }
        let mut subtarget = Subtarget { chip, features, conditions: Vec::new(), derived: Arc::default() };
        let value = |condition: &Expr| condition.on_chip(tables, &subtarget).unwrap_or(0);
        subtarget.conditions = tables.conditions.iter().map(value).collect();
        subtarget
    }

    /// Whether `other`, of the same tables, is the same chip with the same features.
    pub fn is_like(&self, other: &Subtarget) -> bool {
        (self.chip, &self.features) == (other.chip, &other.features)
    }

    /// The chip.
    pub fn chip(&self) -> ChipId {
        self.chip
    }

    /// Whether `feature` is on.
    #[inline]
    pub fn has(&self, feature: FeatureId) -> bool {
        self.features[feature.index()]
    }

    /// Whether `condition` holds.
    #[inline]
    pub fn holds(&self, condition: ConditionId) -> bool {
        self.value(condition) != 0
    }

    /// A number that depends on the chip.
    #[inline]
    pub fn value(&self, value: ConditionId) -> i64 {
        self.conditions[value.index()]
    }

    /// What a pass works out once for this chip, and keeps by its type.
    pub fn derived<T: Any + Send + Sync, E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let kept = self
            .derived
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .find(|it| it.0 == TypeId::of::<T>())
            .map(|it| it.1.clone());
        if let Some(kept) = kept.and_then(|kept| kept.downcast().ok()) {
            return Ok(kept);
        }
        let made = Arc::new(make()?);
        self.derived.write().unwrap_or_else(PoisonError::into_inner).push((TypeId::of::<T>(), made.clone()));
        Ok(made)
    }

    /// Whether something with this guard exists here.
    #[inline]
    pub fn allows(&self, guard: Option<ConditionId>) -> bool {
        guard.is_none_or(|condition| self.holds(condition))
    }
}
