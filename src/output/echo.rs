//! Whether the terminal shows what is typed.

/// Puts back the earlier setting when it is dropped.
pub(crate) struct Echo(#[cfg(unix)] Option<(std::fs::File, rustix::termios::Termios)>);

#[cfg(unix)]
impl Echo {
    pub fn set(on: bool) -> Self {
        use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
        let set = || {
            let tty = std::fs::File::open("/dev/tty").ok()?;
            let before = tcgetattr(&tty).ok()?;
            let mut modes = before.clone();
            modes.local_modes.set(LocalModes::ECHO, on);
            tcsetattr(&tty, OptionalActions::Now, &modes).ok()?;
            Some((tty, before))
        };
        Self(set())
    }
}

#[cfg(unix)]
impl Drop for Echo {
    fn drop(&mut self) {
        if let Some((tty, before)) = &self.0 {
            let _ = rustix::termios::tcsetattr(tty, rustix::termios::OptionalActions::Now, before);
        }
    }
}

#[cfg(not(unix))]
impl Echo {
    pub fn set(_: bool) -> Self {
        Self()
    }
}
