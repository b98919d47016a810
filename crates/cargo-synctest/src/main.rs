//! The `cargo synctest` command.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    cargo_synctest::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("error: unsupported target: synctest needs Linux with glibc, on x86_64 or aarch64");
    ExitCode::from(101)
}
