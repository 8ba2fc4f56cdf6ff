//! The command line. `compile` takes llc's flags as llc does: with one dash or two.

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, ValueEnum};
use std::ffi::OsString;
use std::path::PathBuf;

/// A back end for AMD GPUs, and the rule-based instruction selector generator behind it.
#[derive(Parser)]
#[command(name = "tinsel", version, defer = true)]
pub enum Command {
    /// Compile LLVM IR or MIR. Takes llc's flags, with one dash or two.
    Compile(Box<Compile>),
    /// Compile a rule file, and report every mistake in it.
    Check {
        /// The root of the description.
        file: PathBuf,
    },
    /// Test each rule on edge and random values, and prove it if z3 is on PATH.
    Verify(Verify),
    /// Run a kernel of an HSA code object in the simulator.
    Run(crate::run::Run),
    /// Show which rules the instruction on one line meets, and why others do not match.
    Explain(crate::inspect::Explain),
    /// Count how often each rule fires on some inputs.
    Coverage(crate::inspect::Coverage),
    /// Show what is legal on a chip, and what becomes of the rest.
    Legality(crate::inspect::Legality),
    /// Show the features, fields, instructions and rules in which two chips differ.
    Diff(crate::inspect::Diff),
    /// Write the trie that finds an instruction's rules, for Graphviz.
    Matcher(crate::inspect::Matcher),
    /// Format rule files.
    Fmt(crate::editor::Format),
    /// Serve an editor with the Language Server Protocol, over standard input and output.
    Lsp {
        /// Accepted because editors pass it: there is no other transport.
        #[arg(long)]
        stdio: bool,
    },
    /// Write a script that completes this command's words in a shell.
    Completions {
        /// The shell that will read it.
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Verify {
    /// The root of the description.
    pub file: PathBuf,
    /// Check only the rules that have this in their name or place, such as `maths.tin:`.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub only: String,
    /// Try fewer functions, and give the solver less room.
    #[arg(long)]
    pub quick: bool,
    /// Only test, even if z3 is on PATH.
    #[arg(long, conflicts_with = "solver_limit")]
    pub no_proofs: bool,
    /// How many matching functions to try for each form of a rule, on each chip.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub instances: Option<u16>,
    /// How much work z3 may spend on one question, in the units of its `rlimit`.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub solver_limit: Option<u32>,
    /// Decides every random choice.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FileType {
    Asm,
    Obj,
    Hsaco,
    Null,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Compile {
    /// The file to compile, or `-` for standard input.
    #[arg(default_value = "-")]
    pub input: PathBuf,
    /// Where to write, or `-` for standard output.
    #[arg(short, default_value = "-")]
    pub output: PathBuf,
    /// The input's language, if its name does not end in `.mir` or `.ll`.
    #[arg(short = 'x')]
    pub language: Option<tinsel::Language>,
    /// Assembly, or MIR when a pass is named to stop at; a relocatable object; a linked code object; or nothing.
    #[arg(long, default_value = "asm")]
    pub filetype: FileType,

    /// The target triple, in place of the module's.
    #[arg(long)]
    pub mtriple: Option<String>,
    /// The architecture, in place of the triple's.
    #[arg(long)]
    pub march: Option<String>,
    /// The chip, for functions that name none.
    #[arg(long)]
    pub mcpu: Option<String>,
    /// Features to switch, such as `+wavefrontsize64,-xnack`.
    #[arg(long, allow_hyphen_values = true)]
    pub mattr: Vec<String>,
    /// `-O0` runs no `combine` rules and no pass that only improves code. The other levels are alike.
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    pub level: u8,
    /// A description to use in place of the built-in one.
    #[arg(long, value_name = "FILE")]
    pub rules: Option<PathBuf>,
    /// Switch off the rules with this name, or the rule that starts on this line.
    #[arg(long, value_name = "NAME|FILE:LINE")]
    pub disable_rule: Vec<String>,
    /// How many threads to use. The default is one for each core if the input has 2 MB or more, and else one.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,

    /// Run only these passes, or `none`. An unknown name gets the list.
    #[arg(long, value_name = "PASS", value_delimiter = ',', conflicts_with_all = ["start", "stop"])]
    pub run_pass: Vec<String>,
    /// Start with this pass.
    #[arg(long, value_name = "PASS", group = "start")]
    pub start_before: Option<String>,
    /// Start after this pass, which may also be irtranslator.
    #[arg(long, value_name = "PASS", group = "start")]
    pub start_after: Option<String>,
    /// Write MIR before this pass.
    #[arg(long, value_name = "PASS", group = "stop")]
    pub stop_before: Option<String>,
    /// Write MIR after this pass.
    #[arg(long, value_name = "PASS", group = "stop")]
    pub stop_after: Option<String>,

    /// Accepted for llc's sake: there is no other selector.
    #[arg(long)]
    pub global_isel: Option<bool>,
    /// With 0 or 2, mark a function that fails as `failedISel` and go on. 2 also warns.
    #[arg(long, value_name = "0|1|2", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=2))]
    pub global_isel_abort: u8,
    /// Say in llc's words why a marked function failed, if this matches gisel-legalize, gisel-regbankselect or gisel-select.
    #[arg(long, value_name = "PATTERN")]
    pub pass_remarks_missed: Option<regex::Regex>,
    /// Run the verifier after each pass.
    #[arg(long)]
    pub verify_machineinstrs: Option<bool>,
    /// Leave out fields that have their default value.
    #[arg(long)]
    pub simplify_mir: Option<bool>,
    /// Show each instruction's bytes in assembly.
    #[arg(long)]
    pub show_mc_encoding: Option<bool>,
    /// Print each function after each pass.
    #[arg(long)]
    pub print_after_all: Option<bool>,
    /// Print the time of each pass.
    #[arg(long)]
    pub time_passes: Option<bool>,
    /// Print how many instructions went in and came out, and the share that rules built.
    #[arg(long)]
    pub stats: Option<bool>,
}

fn grammar() -> clap::Command {
    // Each other subcommand gets its arguments only if it is chosen.
    let compile = |compile| Compile::augment_args(compile).mut_args(as_llc_switch).defer(|compile| compile);
    Command::command().mut_subcommand("compile", compile)
}

/// The script that completes the command's words in `shell`.
pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "tinsel", &mut script);
    script
}

/// Reads the command line, or ends the process with help or a usage error.
pub fn parse() -> Command {
    let command = grammar();
    let compile = command.find_subcommand("compile").into_iter().flat_map(|compile| compile.get_arguments());
    let long_names: Vec<&str> = compile.filter_map(Arg::get_long).chain(["help"]).collect();
    let with_two_dashes = |word: OsString| {
        let name = word.to_str().and_then(|word| word.strip_prefix('-')?.split('=').next());
        // The flags of one letter have no long form here.
        if matches!(name, Some("-o" | "-x" | "-O" | "-O0" | "-O1" | "-O2" | "-O3")) {
            return word.to_str().map_or(word.clone(), |word| word[1..].into());
        }
        let prefix = if name.is_some_and(|name| long_names.contains(&name)) { "-" } else { "" };
        [prefix.into(), word].into_iter().collect::<OsString>()
    };
    let words: Vec<OsString> = std::env::args_os().map(with_two_dashes).collect();
    Command::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

/// Lets a switch stand alone, or take `=0` or `=1`.
fn as_llc_switch(arg: Arg) -> Arg {
    if arg.get_value_parser().type_id() != std::any::TypeId::of::<bool>()
        || !matches!(arg.get_action(), ArgAction::Set)
    {
        return arg;
    }
    let optional = arg.num_args(0..=1).require_equals(true).default_missing_value("1");
    optional.value_name("0|1").value_parser(BoolishValueParser::new()).hide_possible_values(true)
}
