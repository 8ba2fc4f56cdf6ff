//! Which steps of a target's pipeline run.

use crate::{Error, Stage};
use tinsel_engine::Pass;

/// The name of the point at which LLVM IR has become generic MIR that is ready for the stages.
const TRANSLATED: &str = "irtranslator";
/// That of the point at which only encoding is left, which is what makes long branches here.
const FINISHED: &str = "branch-relaxation";

/// Which passes run. They are named as in llc's `-run-pass`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passes {
    choice: Choice,
    /// Whether [`Output::trace`](crate::Output::trace) gets the uniformity analysis of each function, after the passes.
    pub reports_uniformity: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Choice {
    Only(Vec<String>),
    Between(Option<Edge>, Option<Edge>),
}

/// A point between two passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edge {
    /// Just before the pass of this name.
    Before(String),
    /// Just after it.
    After(String),
}

/// One step of a pipeline.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Stage(Stage),
    /// The target's own pass at this position of its list.
    Own(usize, Pass),
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Step::Stage(stage) => stage.name(),
            Step::Own(_, pass) => pass.names[0],
        }
    }

    fn is_called(self, name: &str) -> bool {
        match self {
            Step::Stage(Stage::Combine) if name.ends_with("-prelegalizer-combiner") => true,
            Step::Stage(Stage::Banks)
                if matches!(name, "amdgpu-regbankselect" | "amdgpu-regbanklegalize") =>
            {
                true
            }
            Step::Stage(stage) => stage.name() == name,
            Step::Own(_, pass) => pass.names.contains(&name),
        }
    }
}

/// The steps that run.
#[derive(Debug)]
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// Whether each does its own job only, and leaves what it builds uncombined.
    pub in_isolation: bool,
}

impl Passes {
    /// Every pass from generic MIR to selected MIR.
    pub fn selection() -> Passes {
        Passes::between(None, Some(Edge::After(Stage::Select.name().into())))
    }

    /// Just the passes of these names, each doing its own job and no other's.
    pub fn only(names: impl IntoIterator<Item = impl Into<String>>) -> Passes {
        Passes {
            choice: Choice::Only(names.into_iter().map(Into::into).collect()),
            reports_uniformity: false,
        }
    }

    /// The passes from `start` to `stop`. With no start, they begin with the first that takes the input.
    pub fn between(start: Option<Edge>, stop: Option<Edge>) -> Passes {
        Passes { choice: Choice::Between(start, stop), reports_uniformity: false }
    }

    /// The same passes, going on to the end.
    pub(crate) fn without_stop(&self) -> Passes {
        match &self.choice {
            Choice::Between(start, _) => Passes::between(start.clone(), None),
            Choice::Only(_) => self.clone(),
        }
    }

    /// The steps for a target that has the passes `own`. MIR has been through the early ones, and IR has not.
    pub(crate) fn plan(&self, own: &[Pass], from_ir: bool) -> Result<Plan, Error> {
        let own_steps =
            |early| (0..).zip(own).filter(move |it| it.1.early == early).map(|it| Step::Own(it.0, *it.1));
        let translated = own_steps(true).count();
        let all: Vec<Step> =
            own_steps(true).chain(Stage::ALL.map(Step::Stage)).chain(own_steps(false)).collect();
        let span = |name: &str| match all.iter().position(|step| step.is_called(name)) {
            Some(position) => Ok(position..position + 1),
            None if name == FINISHED => Ok(all.len()..all.len()),
            None if name == TRANSLATED => Ok(translated..translated),
            None => {
                let known = all.iter().map(|step| step.name()).collect::<Vec<_>>().join(", ");
                Err(Error::UnknownPass { name: name.into(), known })
            }
        };
        let position = |edge: &Option<Edge>, otherwise| match edge {
            Some(Edge::Before(name)) => span(name).map(|span| span.start),
            Some(Edge::After(name)) => span(name).map(|span| span.end),
            None => Ok(otherwise),
        };
        match &self.choice {
            Choice::Only(names) => {
                let mut spans = names.iter().map(|name| span(name)).collect::<Result<Vec<_>, _>>()?;
                // llc has two passes for our one that chooses banks.
                spans.dedup();
                Ok(Plan {
                    steps: spans.into_iter().flat_map(|span| &all[span]).copied().collect(),
                    in_isolation: true,
                })
            }
            Choice::Between(start, stop) => {
                let steps = all
                    .get(position(start, if from_ir { 0 } else { translated })?..position(stop, all.len())?);
                Ok(Plan { steps: steps.ok_or(Error::StopBeforeStart)?.to_vec(), in_isolation: false })
            }
        }
    }
}
