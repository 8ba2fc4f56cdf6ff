//! Proves that a rule's result refines its pattern, at the types of one instance.
//!
//! The interpreter runs both sides on formulas, in which every input and every matched number is a variable.
//! A solver then shows that the rule's conditions leave no values on which the sides differ.

mod algebra;
mod builtins;
mod claim;
mod float;
mod pattern;
mod replacement;
mod smt;
mod solver;
mod term;
#[cfg(test)]
mod tests;
mod trace;
mod witness;
mod word;

pub use claim::Circumstances;
pub use solver::Solver;
pub use witness::Witness;

use crate::Edit;
use crate::instance::Instance;
use claim::Claim;
use pattern::{Frame, Holder, Number, Pattern, Pins};
use solver::{Answer, Patience};
use term::{Kind, Term};
use tinsel_engine::tables::sign_extend;
use tinsel_engine::{Context, Match};
use tinsel_sim::Interpreter;

/// The most cases that one proof goes through, and the work that they may take in all under any limit.
const MOST_CASES: usize = 6000;
const LEAST_WORK: u64 = 12_000_000;
/// A number is gone through value by value if it is no more than this, a power of two, or one of so many others.
const SMALL: i64 = 128;
const MOST_OTHERS: usize = 8;

/// Why there is no claim.
#[derive(Debug)]
pub enum Obstacle {
    /// A type or a meaning depends on a matched number.
    NeedsNumbers,
    Unsupported(String),
}

/// What came of a proof.
pub enum Proof {
    Holds,
    /// The solver found values. Unless running them shows the rule wrong, the text says why that proves nothing.
    Doubted(Box<Witness>, &'static str),
    /// There is none, for this reason.
    Open(String),
}

impl From<Obstacle> for Proof {
    fn from(obstacle: Obstacle) -> Proof {
        Proof::Open(match obstacle {
            Obstacle::NeedsNumbers => {
                "a type or a meaning depends on a number that has too many values".into()
            }
            Obstacle::Unsupported(reason) => reason,
        })
    }
}

/// Makes a fresh copy of the instance, matches the rule on it, and hands over both.
pub type Rematch<'a> = dyn Fn(&mut Visit) + 'a;
pub type Visit<'a> = dyn for<'c> FnMut(&mut Context<'c>, Match<'c>, Option<Edit<'c>>) + 'a;

/// One proof.
pub struct Prover<'a, 't> {
    pub solver: &'a Solver,
    pub interpreter: &'a mut Interpreter<'t>,
    pub instance: &'a Instance,
    pub circumstances: Circumstances<'a>,
    pub rematch: &'a Rematch<'a>,
    /// Whether either side has turned out to use a float primitive.
    pub uses_floats: bool,
    /// How much work its questions have taken.
    pub work: u64,
}

/// The matched numbers, when the rule's tests pass, and the claim that it is wrong then.
struct Statement {
    numbers: Vec<Number>,
    matches: Term,
    claim: Result<Claim, Obstacle>,
}

impl Prover<'_, '_> {
    /// The proof. With `is_hopeless` it only takes a glance, for values that break the rule.
    pub fn prove(&mut self, is_hopeless: bool) -> Proof {
        let Statement { numbers, matches, claim } = match self.state(&Pins::new()) {
            Ok(statement) => statement,
            Err(obstacle) => return obstacle.into(),
        };
        let open: Vec<&Number> = numbers.iter().filter(|number| number.value.value().is_none()).collect();
        match &claim {
            Err(Obstacle::Unsupported(reason)) => return Proof::Open(reason.clone()),
            // A glance settles most claims.
            Ok(claim) if is_hopeless || !open.is_empty() => match self.decide(claim, Patience::Glance) {
                Ok(proof) => return proof,
                Err(reason) if is_hopeless => return Proof::Open(reason.into()),
                Err(_) => {}
            },
            _ => {}
        }
        let splits: Vec<_> =
            open.iter().filter_map(|it| Some((it.holder, self.values_of(it, matches)?))).collect();
        self.prove_cases(&mut Pins::new(), &splits, &mut MOST_CASES.clone())
    }

    fn state(&mut self, pins: &Pins) -> Result<Statement, Obstacle> {
        term::forget_all();
        let lost = || Obstacle::Unsupported("its match cannot be retraced".into());
        let mut statement = Err(lost());
        (self.rematch)(&mut |cx, found, edit| {
            statement = Frame::new(cx, found, (self.instance.root, 0)).ok_or_else(lost).and_then(|frame| {
                let pattern = Pattern::new(cx, &frame, pins)?;
                let (numbers, matches) = (pattern.numbers.clone(), pattern.matches);
                let claim = match matches.value() {
                    Some(0) => Err(Obstacle::NeedsNumbers),
                    _ => Claim::new(pattern, &frame, &self.circumstances, edit, self.interpreter),
                };
                Ok(Statement { numbers, matches, claim })
            });
        });
        self.uses_floats |= matches!(&statement, Ok(Statement { claim: Ok(claim), .. }) if claim.uses_floats);
        statement
    }

    /// The proof for the numbers of `pins`, each choice from `splits`, and all values of the other numbers.
    /// `cases` counts down.
    fn prove_cases(&mut self, pins: &mut Pins, splits: &[(Holder, Vec<i64>)], cases: &mut usize) -> Proof {
        let claim = match self.state(pins) {
            Ok(statement) if statement.matches.value() == Some(0) => return Proof::Holds,
            Ok(statement) => statement.claim,
            Err(obstacle) => return obstacle.into(),
        };
        if *cases == 0 || self.work > LEAST_WORK.max(2 * self.solver.limit) {
            return Proof::Open("its numbers have too many values to go through".into());
        }
        *cases -= 1;
        let Some(((holder, values), rest)) = splits.split_first() else {
            let decide =
                |claim| self.decide(&claim, Patience::Full).unwrap_or_else(|it| Proof::Open(it.into()));
            return claim.map_or_else(Proof::from, decide);
        };
        for &value in values {
            pins.insert(*holder, value);
            match self.prove_cases(pins, rest, cases) {
                Proof::Holds => {}
                other => return other,
            }
        }
        pins.remove(holder);
        Proof::Holds
    }

    fn ask(&mut self, goal: Term, blurs: bool, patience: Patience) -> Answer {
        self.solver.ask(goal, blurs, patience, &mut self.work)
    }

    /// Asks the solver about `claim`. The error says why it is too hard.
    fn decide(&mut self, claim: &Claim, patience: Patience) -> Result<Proof, &'static str> {
        let terms = claim.goal.in_order();
        let multiplies = terms.iter().any(|&term| smt::is_hard(term));
        if multiplies && matches!(self.ask(claim.goal, true, patience), Answer::Never) {
            return Ok(Proof::Holds);
        }
        let has_arithmetic =
            claim.uses_floats && terms.iter().any(|it| matches!(it.node().kind, Kind::Call(_)));
        let rounds = "it rests on how float arithmetic rounds, which the solver is not told";
        // Where products did not cancel, a long search would seldom end.
        match self.ask(claim.goal, false, if multiplies { Patience::Glance } else { patience }) {
            Answer::Never => Ok(Proof::Holds),
            Answer::With(model) => {
                let witness = Box::new(Witness::new(self.instance.clone(), claim, &model));
                let unconfirmed = "the solver found values that break it, but running them does not";
                Ok(Proof::Doubted(witness, if has_arithmetic { rounds } else { unconfirmed }))
            }
            Answer::Failed(how) => Ok(Proof::Open(how)),
            Answer::TooHard if has_arithmetic && multiplies => Ok(Proof::Open(rounds.into())),
            Answer::TooHard if multiplies => Err("its products or quotients are past the solver's limit"),
            Answer::TooHard => Err("it is past the solver's limit"),
        }
    }

    /// Every value that `number` has where `matches` holds, and perhaps more, if they are few.
    fn values_of(&mut self, number: &Number, matches: Term) -> Option<Vec<i64>> {
        let (value, (least, greatest)) = (number.value, number.range);
        if least.abs_diff(greatest) <= SMALL as u64 {
            return Some((least..=greatest).collect());
        }
        let is_its_variable =
            |term: &Term| matches!(term.node().kind, Kind::Variable(_)) && value.in_order().contains(term);
        if number.bits > SMALL.ilog2() && !matches.in_order().iter().any(is_its_variable) {
            return None;
        }
        let (mut values, mut others) = (Vec::new(), matches);
        let powers: Vec<i64> = (0..number.bits).map(|at| sign_extend(1 << at, number.bits)).collect();
        let is_power = value.zext(number.bits).count_ones().zext(8).equals(Term::constant(1, 8));
        for _ in 0..MOST_OTHERS {
            let found = match self.ask(others, true, Patience::Full) {
                Answer::Never => {
                    // Only values that the type has are cases.
                    values.retain(|&value| sign_extend(value, number.bits) == value);
                    values.sort_unstable();
                    values.dedup();
                    return Some(values);
                }
                Answer::With(model) => value.under(&model) as i64,
                _ => break,
            };
            let (class, is_in_class) = match found {
                0..=SMALL => ((0..=SMALL).collect(), pattern::is_within(value, (0, SMALL))),
                _ if powers.contains(&found) => (powers.clone(), is_power),
                _ => (vec![found], value.equals(pattern::number(found))),
            };
            values.extend(class);
            others = others & !is_in_class;
        }
        None
    }
}
