//! Standard output and error, as the system offers them.

use std::io::{self, IsTerminal, stderr, stdout};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;

/// The last signal's number, or 0. The handler itself sets it, for waits outside the runtime.
pub(crate) static SIGNALLED: AtomicU8 = AtomicU8::new(0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stream(usize);

pub(super) const STDOUT: Stream = Stream(0);
pub(super) const STDERR: Stream = Stream(1);

/// What a pipe that reports room takes without blocking.
pub(super) const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

impl Stream {
    pub fn is_terminal(self) -> bool {
        static TERMINAL: LazyLock<[bool; 2]> =
            LazyLock::new(|| [stdout().is_terminal(), stderr().is_terminal()]);
        TERMINAL[self.0]
    }

    /// Whether the cursor can be moved.
    pub fn is_screen(self) -> bool {
        self.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    }

    pub fn has_colour(self) -> bool {
        self.is_screen() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    }
}

/// Whether both streams lead to one reader, who must get them in order.
pub(super) fn have_one_reader() -> bool {
    use same_file::Handle;
    STDOUT.is_terminal() && STDERR.is_terminal()
        || matches!((Handle::stdout(), Handle::stderr()), (Ok(out), Ok(err)) if out == err)
}

#[cfg(unix)]
mod unix {
    use std::os::fd::BorrowedFd;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{FileType, fstat};
    use rustix::io::Errno;

    use super::{PIPE_BUF, STDOUT, Stream, io};

    static STDOUT_WAS_CLOSED: AtomicBool = AtomicBool::new(false);

    /// Runs before Rust's start-up, which reopens a closed stream on `/dev/null`. After that it
    /// looks like output that the user chose to discard.
    #[used]
    #[cfg_attr(
        target_vendor = "apple",
        unsafe(link_section = "__DATA,__mod_init_func")
    )]
    #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
    static BEFORE_MAIN: extern "C" fn() = {
        extern "C" fn check() {
            // SAFETY: `F_GETFD` only reads, and fails on a number that is not open.
            let closed = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } < 0;
            STDOUT_WAS_CLOSED.store(closed, Relaxed);
        }
        check
    };

    impl Stream {
        fn fd(self) -> BorrowedFd<'static> {
            // SAFETY: Rust's start-up opens 1 and 2 if need be, and nothing closes them.
            unsafe { BorrowedFd::borrow_raw(self.0 as i32 + 1) }
        }

        /// Writes as much as is sure not to block, and says how much that was.
        pub fn write_now(self, bytes: &[u8]) -> io::Result<usize> {
            if self == STDOUT && STDOUT_WAS_CLOSED.load(Relaxed) {
                return Err(io::Error::other("it is closed"));
            }
            // A terminal that reports room may have less than a line's worth.
            if self.is_terminal() {
                return Ok(0);
            }
            // A file gets one write, so that lines appended by several processes do not mix.
            let is_file =
                || fstat(self.fd()).map(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
            let whole = bytes.len() > PIPE_BUF && is_file()?;
            let mut written = 0;
            for piece in bytes.chunks(if whole { bytes.len() } else { PIPE_BUF }) {
                if !self.has_room(Some(&Timespec::default())) {
                    break;
                }
                self.write_blocking(piece)?;
                written += piece.len();
            }
            Ok(written)
        }

        pub fn write_blocking(self, mut bytes: &[u8]) -> io::Result<()> {
            while !bytes.is_empty() {
                match rustix::io::write(self.fd(), bytes) {
                    Ok(written) => bytes = &bytes[written..],
                    // Whoever shares the stream, as Node does, may have made it non-blocking.
                    Err(Errno::INTR | Errno::AGAIN) => _ = self.has_room(None),
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(())
        }

        /// A broken stream counts too, so that the write reports what is wrong with it.
        fn has_room(self, timeout: Option<&Timespec>) -> bool {
            let wanted = PollFd::from_borrowed_fd(self.fd(), PollFlags::OUT);
            poll(&mut [wanted], timeout).is_ok_and(|ready| ready > 0)
        }
    }
}

#[cfg(not(unix))]
impl Stream {
    pub fn write_now(self, _: &[u8]) -> io::Result<usize> {
        Ok(0)
    }

    pub fn write_blocking(self, bytes: &[u8]) -> io::Result<()> {
        use std::io::Write;
        match self {
            STDOUT => stdout().write_all(bytes).and_then(|()| stdout().flush()),
            _ => stderr().write_all(bytes),
        }
    }
}
