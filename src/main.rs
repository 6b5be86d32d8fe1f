use std::io::Write;
use std::process::ExitCode;

// A storm of ranks spends a sixth of its time in glibc's allocator, and far more in musl's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let code = crashdive::run();
    // At a usual exit the allocator hands its memory back piece by piece, which is a tenth of a report's time.
    if let Some(status) = (0..=u8::MAX).find(|&status| code == status.into()) {
        std::io::stdout().flush().ok();
        // SAFETY: it takes no pointer, and `run` has dropped all that it owned.
        unsafe { libc::_exit(status.into()) }
    }
    code
}
