//! The `agent` command. It begins in `cli/dispatch.rs`.

fn main() -> std::process::ExitCode {
    agent::main(std::env::args_os().collect())
}
