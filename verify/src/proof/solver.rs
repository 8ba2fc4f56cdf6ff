//! Asks z3, over pipes, and remembers its answers.

use super::smt::Question;
use super::term::{Model, Term};
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

/// The solver's name on `PATH`.
const PROGRAM: &str = "z3";
/// Straight to gates and a SAT solver. z3's own choice of steps costs more than most questions do.
const TACTIC: &str = "(then simplify propagate-values bit-blast sat)";
/// Ends a question in some step that counts no work. The limit on work comes long before.
const BACKSTOP_MILLISECONDS: u64 = 600_000;
/// The work that a glance may take.
const GLANCE: u64 = 200_000;
/// What it costs to put any question, as work.
const OVERHEAD: u64 = 20_000;
/// What follows each answer.
const END: &str = "end of answer";
const SILENT: &str = "it ended without an answer";

/// Two questions that a solver must get right before it is trusted, and their answers.
const EXAM: (&str, [&str; 2]) = (
    "(set-logic QF_BV)(declare-const x (_ BitVec 2))(assert (= x #b01))\n(check-sat)\n(assert (= x #b10))\n(check-sat)\n",
    ["sat", "unsat"],
);
/// How long that may take, even on a busy machine, and how much of what is said is read.
const EXAM_TIME: Duration = Duration::from_secs(10);
const EXAM_BYTES: u64 = 80;

/// Whether a formula can be true.
#[derive(Clone, Debug)]
pub enum Answer<M = Model> {
    Never,
    With(M),
    /// The limit on work was reached.
    TooHard,
    /// The solver went wrong, as the text says.
    Failed(String),
}

/// How much of the limit a question gets.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Patience {
    Glance,
    Full,
}

/// An answer that one thread is finding, or has found, and the work that it took.
type Pending = Arc<OnceLock<(Answer<Vec<u128>>, u64)>>;

/// As many running solvers as threads need.
pub struct Solver {
    /// The most work for one question, in z3's own units.
    pub limit: u64,
    idle: Mutex<Vec<Process>>,
    answers: Mutex<HashMap<(String, Patience), Pending>>,
}

struct Process {
    child: Child,
    /// Only the exam takes it away.
    output: Option<BufReader<ChildStdout>>,
}

impl Process {
    fn start() -> io::Result<Process> {
        let mut command = Command::new(PROGRAM);
        command.arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // Or else glibc hands all memory back after each question, which doubles the time of an easy one.
        command.envs(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"].map(|name| (name, "268435456")));
        let mut child = command.spawn()?;
        let output = child.stdout.take().map(BufReader::new);
        Ok(Process { child, output })
    }

    /// The process, if it passes the [`EXAM`]. Whatever else has the solver's name might never end an answer.
    fn examined(mut self) -> io::Result<Process> {
        let (mut output, (sender, receiver)) =
            (self.output.take().ok_or(io::ErrorKind::BrokenPipe)?, mpsc::channel());
        std::thread::spawn(move || {
            let lines = (&mut output).take(EXAM_BYTES).lines().map_while(Result::ok);
            let said: Vec<String> = lines.take(EXAM.1.len()).collect();
            sender.send((said, output))
        });
        // If it has ended, what it said tells more than the broken pipe.
        let _ = self.child.stdin.as_mut().map(|input| input.write_all(EXAM.0.as_bytes()));
        let (said, output) =
            receiver.recv_timeout(EXAM_TIME).map_err(|_| io::Error::other("it gives no answer"))?;
        self.output = Some(output);
        match &said[..] {
            _ if said == EXAM.1 => Ok(self),
            [] => Err(io::Error::other(SILENT)),
            _ => Err(io::Error::other(format!("it answers {said:?} where {:?} is right", EXAM.1))),
        }
    }

    /// All that the solver says to `commands`.
    fn talk(&mut self, commands: &str) -> io::Result<String> {
        let input = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(format!("{commands}\n(echo \"{END}\")\n").as_bytes())?;
        let (output, mut said) = (self.output.as_mut().ok_or(io::ErrorKind::BrokenPipe)?, String::new());
        loop {
            let start = said.len();
            if output.read_line(&mut said)? == 0 {
                return Err(io::Error::other(SILENT));
            } else if said[start..].contains(END) {
                return Ok(said[..start].trim().into());
            }
        }
    }

    fn decide(&mut self, question: &Question, limit: u64) -> io::Result<Answer<Vec<u128>>> {
        // Nothing is left of earlier questions, so the answer does not depend on their order.
        let said = self.talk(&format!(
            "(reset)(set-option :rlimit 0)(set-logic QF_BV){}(set-option :rlimit {limit})\
             (check-sat-using (try-for {TACTIC} {BACKSTOP_MILLISECONDS}))(set-option :rlimit 0)",
            question.text
        ))?;
        match said.as_str() {
            "unsat" => Ok(Answer::Never),
            "unknown" => Ok(Answer::TooHard),
            "sat" if question.unknowns.is_empty() => Ok(Answer::With(Vec::new())),
            "sat" => {
                let names: String = (0..question.unknowns.len()).map(|index| format!(" v{index}")).collect();
                let said = self.talk(&format!("(get-value ({names}))"))?;
                let number = |text: &str| {
                    let (radix, digits) = text.split_once(')')?.0.split_at_checked(1)?;
                    u128::from_str_radix(digits, if radix == "x" { 16 } else { 2 }).ok()
                };
                let values: Option<Vec<u128>> = said.split('#').skip(1).map(number).collect();
                let values = values.filter(|values| values.len() == question.unknowns.len());
                values.map(Answer::With).ok_or_else(|| io::Error::other(said))
            }
            _ => Err(io::Error::other(said)),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Solver {
    /// Starts one solver, to see that there is one. The error says why there is not.
    pub fn start(limit: u64) -> Result<Solver, String> {
        match Process::start().and_then(Process::examined) {
            Ok(process) => Ok(Solver { limit, idle: vec![process].into(), answers: Mutex::default() }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(format!("{PROGRAM} is not on PATH")),
            Err(error) => Err(format!("{PROGRAM} does not work: {error}")),
        }
    }

    /// Whether `goal` can hold. See [`Question::new`] for `blurs`. It adds to `work` what the answer took,
    /// even if that was found earlier, so that the sum does not depend on which thread came first.
    pub fn ask(&self, goal: Term, blurs: bool, patience: Patience, work: &mut u64) -> Answer {
        if goal.value() == Some(0) {
            return Answer::Never;
        }
        let Some(question) = Question::new(goal, blurs) else { return Answer::TooHard };
        let pending = unpoisoned(&self.answers).entry((question.text.clone(), patience)).or_default().clone();
        let limit = if patience == Patience::Glance { self.limit.min(GLANCE) } else { self.limit };
        let (answer, taken) = pending.get_or_init(|| self.decide(&question, limit));
        *work += OVERHEAD + taken;
        match answer {
            Answer::Never => Answer::Never,
            Answer::With(values) => Answer::With(question.unknowns.into_iter().zip(values.clone()).collect()),
            Answer::TooHard => Answer::TooHard,
            Answer::Failed(how) => Answer::Failed(how.clone()),
        }
    }

    fn decide(&self, question: &Question, limit: u64) -> (Answer<Vec<u128>>, u64) {
        let idle = unpoisoned(&self.idle).pop();
        let decided = idle.map_or_else(Process::start, Ok).and_then(|mut process| {
            let answer = process.decide(question, limit)?;
            let said = process.talk("(get-info :rlimit)")?;
            let work = said.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap_or(limit);
            unpoisoned(&self.idle).push(process);
            Ok((answer, work))
        });
        decided.unwrap_or_else(|error| (Answer::Failed(format!("{PROGRAM} failed: {error}")), limit))
    }
}

fn unpoisoned<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it holds the lock")
}
