//! The stacks of a command's processes that crashed or hang, with no debugger and no ptrace.
//!
//! The audit library is in every process already. Wherever a signal such as SIGSEGV has its default
//! action, it puts a handler that the program cannot see (`../../c/audit_signals.h`). That copies
//! the registers and the stack of each thread, and the process's mappings, into a folder beside the
//! load log, and lets the signal take its course (`../../c/audit_stacks.h`). It takes no lock and
//! allocates nothing, so it works at exit, inside ld.so and on a damaged heap.
//!
//! All else happens here, and only for a command that failed:
//!
//! | File | Does |
//! |---|---|
//! | `snapshot.rs` | reads such a folder, or takes what `/proc` shows of a live process |
//! | `request.rs` | asks hung processes to write theirs |
//! | `mappings.rs` | finds the file and the function at an address |
//! | `unwind.rs` | walks a stack by the files' `.eh_frame`, which gimli interprets |
//!
//! A stack is an addition to a failure that is reported anyway. So what cannot be read is no error:
//! the stack is marked as incomplete.

mod mappings;
mod recorder;
mod request;
mod snapshot;
mod unwind;

pub use recorder::Recorder;
