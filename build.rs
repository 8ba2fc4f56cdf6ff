//! Links the command so that it starts soon, on Linux with glibc. Loading libraries, relocating and page faults otherwise
//! take a third of the time of a small job.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The libraries that Rust asks for, each with the archives that stand in for it.
const ARCHIVES: [(&str, &str); 3] = [
    ("libc.so", "GROUP(libc.a libgcc_eh.a libgcc.a)"),
    ("libm.so", "INPUT(libm.a)"),
    ("libgcc_s.so", "INPUT(libgcc_eh.a)"),
];

/// A linker script that puts the functions whose symbols start with `names` together, in that order.
fn gathering(names: &str) -> String {
    let sections = names.lines().map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n"));
    format!("SECTIONS {{ .text.compile : {{\n{}}} }} INSERT BEFORE .text;\n", String::from_iter(sections))
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs\ncargo::rerun-if-changed=src/bin/tinsel/layout.ld");
    println!("cargo::rustc-check-cfg=cfg(tuned_start)");
    let variable = |key| env::var(key).unwrap_or_default();
    // Whoever chooses a linker, or how to link, gets what they chose.
    let is_usual = variable("TARGET").ends_with("-linux-gnu")
        && variable("TARGET") == variable("HOST")
        && variable("RUSTC_LINKER").is_empty()
        && !["link", "crt-static", "sanitizer"]
            .iter()
            .any(|word| variable("CARGO_ENCODED_RUSTFLAGS").contains(word));
    if !is_usual {
        return Ok(());
    }
    let link = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    println!("cargo::rustc-cfg=tuned_start");
    link("-no-pie");
    link(&format!("-T{}/src/bin/tinsel/layout.ld", variable("CARGO_MANIFEST_DIR")));
    let folder = PathBuf::from(variable("OUT_DIR"));
    if variable("PROFILE") == "release" {
        // A compilation runs a quarter of the code. Spread among the rest, that has all of it mapped.
        fs::write(folder.join("order.ld"), gathering(include_str!("src/bin/tinsel/order/functions.txt")))?;
        link(&format!("-T{}/order.ld", folder.display()));
    }

    // Some distributions have the C library's archive in a package of its own.
    let archive = Command::new("cc").arg("-print-file-name=libc.a").output()?.stdout;
    if Path::new(String::from_utf8_lossy(&archive).trim()).is_absolute() {
        // Cargo can give `+crt-static` only to all crates, and a macro cannot take it.
        ARCHIVES.iter().try_for_each(|(library, script)| fs::write(folder.join(library), script))?;
        link(&format!("-L{}", folder.display()));
        link("-static");
    }
    Ok(())
}
