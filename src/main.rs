fn main() -> std::process::ExitCode {
    crashdive::run()
}
