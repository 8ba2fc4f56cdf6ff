//! Settles which chip, with which features, each function is compiled for.

use crate::{Error, Options};
use std::collections::HashMap;
use tinsel_engine::ir::Module;
use tinsel_engine::tables::{ChipId, FeatureId, Subtarget, Tables};
use tinsel_engine::{Engine, Target};

/// The subtargets of one module. Functions with the same attributes share one.
pub(crate) struct Machines<'a> {
    engine: &'a Engine<'a>,
    module: Option<&'a Module<'a>>,
    default_chip: Option<ChipId>,
    from_triple: Vec<(FeatureId, bool)>,
    from_options: Vec<(FeatureId, bool)>,
    by_attributes: HashMap<(Option<&'a str>, &'a str), usize>,
    pub subtargets: Vec<Subtarget>,
}

impl<'a> Machines<'a> {
    pub fn new(
        target: &'a dyn Target,
        module: Option<&'a Module<'a>>,
        options: &Options,
    ) -> Result<Self, Error> {
        let tables = target.engine().tables();
        let triple = triple_of(module, options);
        if !(triple.is_empty() || has_architecture(tables, triple) && target.takes_triple(triple)) {
            return Err(Error::OtherTarget { triple: triple.into(), target: tables.target.name.clone() });
        }
        let named = options.cpu.clone().filter(|name| !name.is_empty()).or_else(|| target.chip_of(triple));
        let named = named.map(|name| chip_named(tables, &name)).transpose()?;
        Ok(Machines {
            engine: target.engine(),
            module,
            default_chip: named.or_else(|| tables.default_chip(triple)),
            from_triple: target.features_of(triple).into_iter().map(|feature| (feature, true)).collect(),
            from_options: switches(tables, &options.features)?,
            by_attributes: HashMap::new(),
            subtargets: Vec::new(),
        })
    }

    /// The position in `subtargets` of the one for `function`.
    pub fn choose(&mut self, function: &str) -> Result<usize, Error> {
        let attribute =
            |key| self.module?.function(function)?.attributes.get(key).filter(|value| !value.is_empty());
        let (cpu, features) = (attribute("target-cpu"), attribute("target-features").unwrap_or(""));
        if let Some(&known) = self.by_attributes.get(&(cpu, features)) {
            return Ok(known);
        }
        let tables = self.engine.tables();
        let chip = cpu.map(|name| chip_named(tables, name)).transpose()?.or(self.default_chip);
        let chip =
            chip.ok_or_else(|| Error::NoChip { function: function.into(), known: chip_names(tables) })?;
        let all = [&self.from_triple[..], &switches(tables, features)?, &self.from_options].concat();
        let subtarget = self.engine.subtarget(chip, &all);
        let is_impossible =
            |it: FeatureId| subtarget.has(it) && !tables[it].needs.iter().all(|&need| subtarget.has(need));
        if let Some(&(feature, _)) = all.iter().find(|&&(feature, _)| is_impossible(feature)) {
            return Err(Error::ImpossibleFeature {
                name: tables[feature].flag.to_string(),
                chip: tables[chip].name.clone(),
            });
        }
        self.by_attributes.insert((cpu, features), self.subtargets.len());
        self.subtargets.push(subtarget);
        Ok(self.subtargets.len() - 1)
    }
}

/// The triple that `options` or else `module` name, or an empty one.
pub(crate) fn triple_of<'t>(module: Option<&'t Module>, options: &'t Options) -> &'t str {
    options.triple.as_deref().or(module.and_then(|module| module.triple.as_deref())).unwrap_or("")
}

pub(crate) fn has_architecture(tables: &Tables, triple: &str) -> bool {
    tables.target.architectures.iter().any(|architecture| triple.starts_with(architecture.as_str()))
}

fn chip_names(tables: &Tables) -> String {
    tables.chips.iter().map(|chip| chip.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn chip_named(tables: &Tables, name: &str) -> Result<ChipId, Error> {
    tables.chip_named(name).ok_or_else(|| Error::UnknownChip { name: name.into(), known: chip_names(tables) })
}

/// Reads a list such as `+a,-b,`.
fn switches(tables: &Tables, list: &str) -> Result<Vec<(FeatureId, bool)>, Error> {
    let switch = |written: &str| {
        let name = written.strip_prefix(['+', '-']).unwrap_or(written);
        let feature = tables.feature_flagged(name).ok_or_else(|| {
            let flags = tables.features.iter().map(|feature| feature.flag.as_str());
            Error::UnknownFeature {
                name: name.into(),
                suggestion: tinsel_engine::tables::nearest(name, flags),
            }
        })?;
        Ok((feature, !written.starts_with('-')))
    };
    list.split(',').map(str::trim).filter(|written| !written.is_empty()).map(switch).collect()
}
