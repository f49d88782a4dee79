//! The `stage` command.

fn main() -> std::process::ExitCode {
    rocm_stage::cli_main()
}
