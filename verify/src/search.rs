//! Finds the instances of one form of a rule, on each chip and in each scene, and has each judged.
//!
//! The search is a climb. An instance scores by how far it gets, from well formed through each of the
//! rule's tests, and a changed decision is kept unless the score falls. At the top it becomes a random walk.

use crate::choices::Choices;
use crate::proof::Solver;
use crate::shape::Shape;
use crate::trial::{Attempt, Judged, MEANINGLESS, REACHABLE, Subject, Trial};
use crate::types::at_each_width;
use crate::{Effort, Scene, Verdict, Verifier, chips};
use fastrand::Rng;
use std::collections::HashSet;
use tinsel_engine::tables::{Action, Arg, Expr, Rule, RuleSetId, Subtarget, Tables, Test, Traits};
use tinsel_sim::Interpreter;

/// How many changes a climb tries without getting further, before it starts afresh.
const PATIENCE: usize = 80;
/// The searches for a first instance: whether it must be realistic, and how many climbs each makes.
const SEARCHES: [(bool, usize); 4] = [(true, 12), (false, 12), (true, 48), (false, 48)];
/// How many steps a walk may take for each instance that it is to find.
const STEPS: usize = 8;
/// How much work the solver may do on a form for each instance that is asked for. Past that, the search
/// only takes its latest instance to the other chips.
const WORK: u64 = 1_000_000;

/// How many times more instances a form gets whose constants are only sampled.
const SAMPLES: usize = 12;

/// And one that has no proof for any other reason.
const UNPROVED: usize = 2;
/// At full effort, a form gets at least the instances of so many chips.
const LEAST_VENUES: usize = 5;

/// How many sets of values an instance gets in the sweep through all widths.
const SWEEP_RUNS: usize = 3;

/// A rule or an arm as the tables have it, with the rules through which it can be tried.
pub struct Form<'t> {
    pub rule: &'t Rule,
    pub subjects: Vec<Subject<'t>>,
    pub seed: u64,
}

/// What the instances of a form have shown.
#[derive(Clone, Debug)]
pub struct Tally {
    pub verdict: Verdict,
    /// Why an instance was not proved.
    pub doubt: Option<String>,
    pub uses_floats: bool,
    /// Whether any chip has all that the form needs.
    pub is_on_a_chip: bool,
    /// Whether the verdict is only that the engine refused an instance.
    is_refusal: bool,
    work: u64,
}

impl Tally {
    /// Whether further types would cost too many proofs. Tests alone are cheap.
    fn is_spent(&self, effort: Effort) -> bool {
        self.doubt.is_none() && self.work > WORK * effort.instances as u64
    }
}

/// Where a form is tried.
#[derive(Clone, Copy)]
struct Venue<'a> {
    subject: Subject<'a>,
    chip: usize,
    scene: usize,
}

struct Search<'a, 'i> {
    verifier: &'a Verifier<'a>,
    subtargets: &'a [Subtarget],
    interpreters: &'i mut [Interpreter<'a>],
    solver: Option<&'a Solver>,
    rng: Rng,
    tally: Tally,
    /// The instances that are proved, by chip, scene and outline.
    proved: HashSet<(usize, usize, u64)>,
    /// The outlines that the solver has glanced at since a proof failed.
    glanced: HashSet<u64>,
    /// The best score of any instance.
    furthest: usize,
    /// The last instance that was rewritten.
    latest: Option<(Venue<'a>, Shape, Choices)>,
}

/// Tries `form` until it has been found wrong, or enough instances have been judged.
pub fn check<'a>(
    verifier: &'a Verifier<'a>,
    form: &Form<'a>,
    subtargets: &'a [Subtarget],
    interpreters: &mut [Interpreter<'a>],
    solver: Option<&'a Solver>,
) -> Tally {
    let tables = verifier.engine.tables();
    let mut venues = Vec::new();
    for &subject in &form.subjects {
        let chips = chips::distinct(verifier.engine, subtargets, form.rule, subject);
        for scene in scenes_for(tables, verifier.scenes, form.rule, subject) {
            venues.extend(chips.iter().map(|&chip| Venue { subject, chip, scene }));
        }
    }
    let tally = Tally {
        verdict: Verdict::Unmatched,
        doubt: None,
        uses_floats: false,
        is_on_a_chip: !venues.is_empty(),
        is_refusal: false,
        work: 0,
    };
    let rng = Rng::with_seed(form.seed);
    let mut search = Search {
        verifier,
        subtargets,
        interpreters,
        solver,
        rng,
        tally,
        proved: <_>::default(),
        glanced: <_>::default(),
        furthest: 0,
        latest: None,
    };
    if let Some(realistic) = search.find_first(form, &mut venues) {
        search.explore(&venues, realistic);
        if verifier.effort.instances >= Effort::FULL.instances && !search.is_wrong() {
            let venue = search.latest.as_ref().map(|it| it.0);
            search.sweep(realistic);
            venue.into_iter().for_each(|venue| search.try_each_arm(venue, realistic));
        }
    } else if search.tally.verdict == Verdict::Unmatched && search.is_stuck_at_condition(form) {
        search.tally.doubt = Some("no input was found that meets the conditions of one of its forms".into());
    }
    if let ([only], Verdict::Unmatched) = (&form.subjects[..], &search.tally.verdict)
        && tables.semantics.get().meanings[only.opcode.index()].is_opaque()
    {
        search.tally.verdict = Verdict::Unchecked(format!("{} has no semantics", tables[only.opcode].name));
    }
    search.tally
}

fn calls_hook(rule: &Rule) -> bool {
    let calls = |expr: &Expr| expr.any(&|part| matches!(part, Expr::Hook(..)));
    let Action::Rewrite(rewrite) = &rule.action else { return false };
    let mut arguments = rewrite.steps.iter().flat_map(|step| &step.inputs).chain(&rewrite.values);
    rule.tests.iter().any(|test| matches!(test, Test::Holds(condition) if calls(condition)))
        || arguments.any(
            |arg| matches!(arg, Arg::Number(expr) | Arg::Constant(expr, _) | Arg::Reg(expr) if calls(expr)),
        )
}

fn scenes_for(tables: &Tables, scenes: &[Scene], rule: &Rule, host: Subject) -> Vec<usize> {
    let sees_all = calls_hook(rule) || calls_hook(host.rule);
    let sees_registers = tables[host.opcode].traits.contains(Traits::FLOAT);
    let is_new = |index: usize| {
        scenes[..index].iter().all(|it| it.setting.registers != scenes[index].setting.registers)
    };
    (0..scenes.len()).filter(|&index| index == 0 || sees_all || sees_registers && is_new(index)).collect()
}

impl<'a> Search<'a, '_> {
    fn is_wrong(&self) -> bool {
        matches!(self.tally.verdict, Verdict::Wrong(_))
    }

    /// Whether an instance could occur, and failed one of the form's own tests. One that passes may well exist.
    fn is_stuck_at_condition(&self, form: &Form) -> bool {
        let (Some(passed), tests) = (self.furthest.checked_sub(REACHABLE), &form.rule.tests) else {
            return false;
        };
        match form.subjects[0].arm {
            // The score is the host's, and does not tell where the arm failed.
            Some(_) => tests.iter().any(|test| matches!(test, Test::Holds(_))),
            None => passed < tests.len(),
        }
    }

    /// Tests the latest instance with each open type at every width, since a walk seldom comes to the rare ones.
    /// A type stays at its greatest width, which leaves room for the narrower ones after it.
    fn sweep(&mut self, realistic: bool) {
        let Some((Venue { subject, chip, scene }, mut shape, mut choices)) = self.latest.take() else {
            return;
        };
        let Verifier { engine, scenes, effort, edit } = *self.verifier;
        let (subtarget, interpreter) = (&self.subtargets[chip], &mut self.interpreters[chip]);
        let effort = Effort { runs: SWEEP_RUNS, ..effort };
        let mut trial =
            Trial { engine, subtarget, scene: &scenes[scene], subject, realistic, effort, edit, interpreter };
        let Attempt::Rewritten(first) = trial.attempt(&shape, &mut choices) else { return };
        for open in first.open_types() {
            for ty in at_each_width(open, &shape.sizes) {
                shape.retyped.push((open, ty));
                let verdict = match trial.attempt(&shape, &mut choices) {
                    Attempt::Rewritten(both) if self.proved.contains(&(chip, scene, both.outline)) => {
                        continue;
                    }
                    Attempt::Rewritten(both) => {
                        trial.judge(&shape, &both, None, false, &mut self.rng).verdict
                    }
                    Attempt::Failed(verdict, _) => verdict,
                    Attempt::Short(_) => Verdict::Unmatched,
                };
                match verdict {
                    Verdict::Wrong(_) => return self.tally.verdict = verdict,
                    Verdict::Tested => {}
                    _ => drop(shape.retyped.pop()),
                }
            }
        }
    }

    /// Tests a rule that has no proof through each arm of its operand patterns, since a few climbs may all miss one.
    fn try_each_arm(&mut self, venue: Venue<'a>, realistic: bool) {
        let (tables, Subject { opcode, rule, arm, .. }) = (self.verifier.engine.tables(), venue.subject);
        let mut patterns = HashSet::new();
        for test in rule.tests.iter().filter(|_| arm.is_none()) {
            let Test::Pattern { pattern, .. } = *test else { continue };
            if self.tally.doubt.is_none() || !patterns.insert(pattern) {
                continue;
            }
            for index in 0..tables[pattern].matcher.get().rules.len() {
                let shape = Shape::new(tables, opcode, rule, Some((pattern, index)), &mut self.rng);
                let choices = Choices::new(self.rng.u64(..));
                self.climb(venue, realistic, Some((shape, choices)), 1);
            }
        }
    }

    /// Looks for any instance, and says whether the one that it finds is realistic.
    fn find_first(&mut self, form: &Form<'a>, venues: &mut [Venue<'a>]) -> Option<bool> {
        // Only these sets have instances that the other rules would not let through.
        let has_others = |venue: &Venue| {
            !matches!(venue.subject.set, RuleSetId::COMBINE | RuleSetId::LEGALIZE | RuleSetId::BANKS)
        };
        for (realistic, climbs) in SEARCHES {
            if !realistic && !venues.iter().any(has_others) {
                continue;
            }
            // The selector's rules fix their types, so more climbs would not make an instance legal.
            if climbs > SEARCHES[0].1
                && self.furthest < REACHABLE
                && venues.iter().all(|it| it.subject.set == RuleSetId::SELECT)
                && form.subjects.len() == 1
            {
                break;
            }
            self.rng.shuffle(venues);
            let climbs = if form.subjects.len() > 1 { 2 * climbs } else { climbs.max(venues.len()) };
            for &venue in venues.iter().cycle().take(climbs) {
                self.climb(venue, realistic, None, 1);
                if self.tally.verdict >= Verdict::Proved {
                    return Some(realistic);
                }
            }
            if matches!(&self.tally.verdict, Verdict::Unchecked(reason) if reason != MEANINGLESS) {
                break;
            }
        }
        None
    }

    /// Walks on from the latest instance on each chip and in each scene, and climbs afresh for other arms and types.
    fn explore(&mut self, venues: &[Venue<'a>], realistic: bool) {
        let (mut visited, mut chips) =
            (HashSet::new(), Vec::from_iter(self.latest.as_ref().map(|it| it.0.chip)));
        for venue in venues {
            if chips.len() < self.verifier.effort.instances && !chips.contains(&venue.chip) {
                chips.push(venue.chip);
            }
        }
        let is_new =
            |venue: &&Venue| chips.contains(&venue.chip) && visited.insert((venue.chip, venue.scene));
        for first in venues.iter().filter(is_new) {
            let here =
                || venues.iter().filter(|venue| (venue.chip, venue.scene) == (first.chip, first.scene));
            // Where no proof covers the matched numbers, each instance samples them.
            let samples =
                self.tally.doubt.is_some() && self.latest.as_ref().is_some_and(|it| it.1.has_open_constant());
            let times = if samples {
                SAMPLES
            } else if self.tally.doubt.is_some() {
                UNPROVED
            } else {
                1
            };
            // A form that few chips tell apart gets about as many instances as any other.
            let is_full = self.verifier.effort.instances >= Effort::FULL.instances;
            let share = if is_full { LEAST_VENUES.div_ceil(chips.len()) } else { 1 };
            let (wanted, mut found) = (self.verifier.effort.instances * times * share, 0);
            for (round, &other) in here().cycle().take(2 + wanted / 6).enumerate() {
                if self.is_wrong()
                    || found >= wanted
                    || found > 0 && self.tally.is_spent(self.verifier.effort)
                {
                    break;
                }
                let onward = self.latest.clone().filter(|_| round == 0).and_then(|(last, shape, choices)| {
                    let same = here().find(|venue| std::ptr::eq(venue.subject.rule, last.subject.rule))?;
                    Some((*same, (shape, choices)))
                });
                let (venue, start) = onward.map_or((other, None), |(venue, start)| (venue, Some(start)));
                found += self.climb(venue, realistic, start, (wanted - found).min(wanted.div_ceil(3)));
            }
        }
    }

    /// Makes one climb, from `start` or from nothing, and gives how many instances it judged. It stops at `wanted`.
    fn climb(
        &mut self,
        venue: Venue<'a>,
        realistic: bool,
        start: Option<(Shape, Choices)>,
        wanted: usize,
    ) -> usize {
        let (Verifier { engine, scenes, effort, edit }, Venue { subject, chip, scene }) =
            (*self.verifier, venue);
        let (subtarget, interpreter) = (&self.subtargets[chip], &mut self.interpreters[chip]);
        let mut trial =
            Trial { engine, subtarget, scene: &scenes[scene], subject, realistic, effort, edit, interpreter };
        let (mut shape, mut best) = start.unwrap_or_else(|| {
            let shape = Shape::new(engine.tables(), subject.opcode, subject.rule, subject.arm, &mut self.rng);
            (shape, Choices::new(self.rng.u64(..)))
        });
        shape.read_chip(engine.tables(), subtarget);
        let (tally, mut best_score, mut judged, mut steps_left) = (&mut self.tally, 0, 0, PATIENCE);
        let (mut choices, mut has_met) = (best.clone(), false);
        while judged < wanted && steps_left > 0 && !matches!(tally.verdict, Verdict::Wrong(_)) {
            if judged > 0 && tally.is_spent(effort) {
                break;
            }
            steps_left -= 1;
            let mut verdict = Verdict::Unmatched;
            let score = match trial.attempt(&shape, &mut choices) {
                Attempt::Short(score) => score,
                Attempt::Failed(failure, score) => {
                    // That the engine refused one instance is the least telling of reasons.
                    if tally.verdict == Verdict::Unmatched || matches!(failure, Verdict::Wrong(_)) {
                        (verdict, tally.is_refusal) = (failure, true);
                    }
                    score
                }
                Attempt::Rewritten(both) if self.proved.contains(&(chip, scene, both.outline)) => {
                    judged += usize::from(!std::mem::replace(&mut has_met, true));
                    usize::MAX
                }
                Attempt::Rewritten(both) => {
                    // One proof that fails settles the verdict, but other types may yet show a mistake.
                    let is_hopeless = tally.doubt.is_some();
                    let may_glance = is_hopeless
                        && self.glanced.len() < effort.instances
                        && self.glanced.insert(both.outline);
                    let solver = self.solver.filter(|_| !is_hopeless || may_glance);
                    let Judged { verdict: found, doubt, uses_floats, is_opaque, work } =
                        trial.judge(&shape, &both, solver, is_hopeless, &mut self.rng);
                    (verdict, tally.doubt) = (found, tally.doubt.take().or(doubt));
                    tally.work += work;
                    tally.uses_floats |= uses_floats;
                    if std::mem::take(&mut tally.is_refusal) {
                        tally.verdict = Verdict::Unmatched;
                    }
                    if is_opaque {
                        steps_left = 0;
                        best_score = usize::MAX - 1;
                    }
                    if verdict == Verdict::Proved {
                        self.proved.insert((chip, scene, both.outline));
                    }
                    let is_judged = verdict >= Verdict::Proved;
                    (judged, has_met) = (judged + usize::from(is_judged), has_met || is_judged);
                    usize::MAX - usize::from(!is_judged)
                }
            };
            if verdict > tally.verdict {
                tally.verdict = verdict;
            }
            if score > best_score {
                steps_left = if score == usize::MAX { STEPS * wanted } else { PATIENCE };
            }
            if score >= best_score {
                (best, best_score) = (choices, score);
            }
            choices = best.varied(&mut self.rng);
        }
        self.furthest = self.furthest.max(best_score);
        if best_score == usize::MAX {
            self.latest = Some((venue, shape, best));
        }
        judged
    }
}
