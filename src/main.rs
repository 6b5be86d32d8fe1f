// A storm of ranks spends a sixth of its time in glibc's allocator, and far more in musl's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    crashdive::run()
}
