fn main() -> std::process::ExitCode {
    decodewatch::main()
}
