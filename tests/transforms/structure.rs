//! `structurizecfg`: the shapes that it gives, and that a wave then does what its lanes would do alone.

use crate::random_graphs::check_programs;
use crate::{after, common};
use tinsel::{Edge, Options, Passes};

fn selected(text: &str, lanes: u32, seed: u64) -> Result<String, tinsel::Error> {
    let options = Options {
        passes: Passes::between(
            Some(Edge::Before("structurizecfg".into())),
            Some(Edge::After("instruction-select".into())),
        ),
        features: format!("+wavefrontsize{lanes}"),
        optimize: !seed.is_multiple_of(3),
        simplify: true,
        ..common::options("gfx1100")
    };
    Ok(tinsel::compile(text, &options)?.mir())
}

#[test]
fn a_wave_does_what_each_lane_would_in_any_graph() {
    check_programs(250, selected);
}

/// The same program, with the end of its first block behind so many divergent branches that no lane takes.
fn nested(text: &str, depth: u64) -> String {
    let (start, rest) = text.split_at(text.find("G_BR").unwrap());
    let mut chain = "%9000:_(s64) = G_PTRTOINT %2(p1)\n%9001:_(s32) = G_TRUNC %9000(s64)\n".to_owned();
    for block in 101..=100 + depth {
        chain += &format!("%90{block}:_(s1) = G_TRUNC %9001(s32)\nG_BRCOND %90{block}(s1), %bb.100\n");
        chain += &format!("G_BR %bb.{block}\n");
        if block == 101 {
            chain += "bb.100:\n$vgpr0 = COPY %9001(s32)\n$vgpr2_vgpr3 = COPY %9000(s64)\n";
            chain += "SI_RETURN implicit $vgpr0, implicit $vgpr2_vgpr3\n";
        }
        chain += &format!("bb.{block}:\n");
    }
    [start, &chain.replace('\n', "\n    "), &rest.replace("%bb.0", &format!("%bb.{}", 100 + depth))].concat()
}

#[test]
fn that_holds_where_regions_nest_no_further() {
    check_programs(40, |text, lanes, seed| selected(&nested(text, 30 + seed % 4), lanes, seed));
}

/// A function from `edges`, which has for each block its successors, after `d` or `u` for a divergent or uniform branch.
fn with_graph(edges: &str) -> String {
    let mut body = String::new();
    for (block, words) in edges.split(',').enumerate() {
        body += &format!("bb.{block}:\n");
        if block == 0 {
            body += "%d:_(s32) = COPY $vgpr0\n%u:_(s32) = COPY $sgpr0\n";
        }
        body += &match words.split_whitespace().collect::<Vec<_>>()[..] {
            [kind, taken, other] => {
                format!(
                    "%c{block}:_(s1) = G_TRUNC %{kind}(s32)\nG_BRCOND %c{block}(s1), %bb.{taken}\nG_BR %bb.{other}\n"
                )
            }
            ["return"] => "SI_RETURN\n".into(),
            ["unreachable"] => "successors:\n".into(),
            ref to => format!("G_BR %bb.{}\n", to[0]),
        };
    }
    common::mir(&body)
}

/// The intrinsics, phis, plain branches and returns, with `|` between blocks.
fn outline(edges: &str) -> String {
    let text = after(&["structurizecfg"], &with_graph(edges), 32);
    let lines: Vec<_> = text.split_once("\nbody:").unwrap().1.lines().collect();
    let word = |pair: &[&str]| match pair[1].split_once("@llvm.amdgcn.") {
        Some((_, rest)) => Some(rest.split(')').next().unwrap().to_owned()),
        None => [("  bb.", "|"), ("(s1) = G_PHI", "flag"), ("G_BRCOND", "branch"), ("SI_RETURN", "return")]
            .into_iter()
            .find(|(part, word)| pair[1].contains(part) && !(*word == "branch" && pair[0].contains("@llvm")))
            .map(|(_, word)| word.into()),
    };
    lines.windows(2).filter_map(word).skip(1).collect::<Vec<_>>().join(" ")
}

#[test]
fn usual_shapes_get_no_needless_blocks_or_flags() {
    for (edges, expected) in [
        ("u 1 2, 2, return", "branch | | return"),
        ("d 1 2, 2, return", "if | | end.cf return"),
        ("d 1 2, 3, 3, return", "if | | else | | end.cf return"),
        ("d 1 2, return, return", "if | | else | | end.cf return"),
        ("d 1 3, d 2 3, 3, return", "if | if | | end.cf | end.cf return"),
        ("d 2 1, d 2 3, 3, return", "if | | flag end.cf if | | end.cf return"),
        ("d 1 4, u 2 3, 4, 4, return", "if | branch | | | end.cf return"),
        ("1, u 1 2, return", "| branch | return"),
        ("1, d 1 2, return", "| if.break loop | end.cf return"),
        ("1, d 2 3, 1, return", "| if | | end.cf if.break loop | end.cf return"),
        ("d 1 2, unreachable, return", "if | | end.cf return"),
        ("2, 2, return", "| return"),
    ] {
        assert_eq!(outline(edges), expected, "{edges}");
    }
}

#[test]
fn deep_nests_need_no_deep_stack() {
    let depth = 20_000;
    let edges: String = (1..=depth).map(|next| format!("d {next} {},", depth + 1)).collect();
    let found = outline(&format!("{edges} {}, return", depth + 1));
    assert_eq!(found.matches("end.cf").count(), depth);
    let mut open = 0;
    for word in found.split(' ') {
        open += i32::from(word == "if") - i32::from(word == "end.cf");
        assert!(open <= 32, "each open region takes a register");
    }
}
