//! Links the release binary so that a run touches few of its pages, which are most of its memory.
//! `docs/performance.md` has the reasons. The program is the same without any of this.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    let is_native = variable("HOST") == variable("TARGET");
    if !(is_native && variable("TARGET").contains("linux") && variable("PROFILE") == "release") {
        return Ok(());
    }
    let out = variable("OUT_DIR");
    let names = fs::read_to_string("hot-functions.txt")?;
    let section = |name: &str| format!("*(.text.{name}* .text.unlikely.{name}*)\n");
    let sections = String::from_iter(names.lines().map(section));
    let script = format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n");
    fs::write(format!("{out}/hot.ld"), script)?;
    for flag in [&format!("-T{out}/hot.ld"), "-Wl,-z,pack-relative-relocs"] {
        if works(flag, out.as_ref()).unwrap_or(false) {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
    }
    Ok(())
}

/// Not every linker takes a script, and only glibc 2.36 and later loads packed relocations.
fn works(flag: &str, out: &Path) -> io::Result<bool> {
    fs::write(out.join("probe.rs"), "fn main() { println!() }")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .current_dir(out)
        .args(["probe.rs", &format!("-Clink-arg={flag}")])
        .args(env::var("RUSTC_LINKER").map(|it| format!("-Clinker={it}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    let succeeds = |command: &mut Command| command.output().map(|it| it.status.success());
    Ok(succeeds(&mut rustc)? && succeeds(&mut Command::new(out.join("probe")))?)
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
