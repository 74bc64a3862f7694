fn main() -> std::process::ExitCode {
    drainguard::cli::main()
}
